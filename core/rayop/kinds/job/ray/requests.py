"""An attempt's polls of Ray's Jobs API, and whether the Ray that had the job is still there."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.deletion_policy import end_frees_workers
from rayop.kinds.job.ray.ownership import ownership
from rayop.kinds.job.ray.polls import JOB_POLL, JobAction, JobReply, JobRequest, Ownership
from rayop.kinds.job.spec import RAY_ENDED, Mode, State
from rayop.kube.kinds import Obj, deleting


def poll_ray(job: Attempt, action: JobAction, trigger: str = "", body: Obj | None = None) -> JobReply | None:
    """Add a poll to the plan, if there is a head to ask. Return the reply once there is one to this very request."""
    address = job.cluster.dashboard_address if job.cluster else None
    if address is None:
        return None
    # An id that the operator drew cannot be taken already, so a preflight need not look it up.
    looks_up_job = action != "preflight" or bool(job.spec.job_id)
    request = JobRequest(
        subject=_subject(job),
        dashboard=address,
        action=action,
        job_id=job.status.job_id if looks_up_job else "",
        trigger=trigger,
        session=job.record.session,
        body=body,
        ownership=Ownership() if action == "preflight" else ownership(job),
        has_submitter=not job.submitter_ended,
        frees_workers=end_frees_workers(job, "SUCCEEDED"),
        started=job.stored.ray_start,
    )
    job.plan.polls[JOB_POLL] = request
    reply = job.world.poll_reply(JOB_POLL, JobReply)
    return reply if reply and reply.request == request else None


def is_polling(job: Attempt) -> bool:
    """This pass has asked something of Ray."""
    return JOB_POLL in job.plan.polls


def last_reply(job: Attempt) -> JobReply | None:
    """Ray's latest reply about this attempt's job, to whichever request."""
    reply = job.world.poll_reply(JOB_POLL, JobReply)
    if reply is None or reply.request.action == "preflight":
        return None
    if reply.request.subject != _subject(job) or reply.request.job_id != job.status.job_id:
        return None
    return reply


def _subject(job: Attempt) -> str:
    return f"{job.uid} {job.key}"


def how_head_was_lost(job: Attempt) -> str:
    """Empty if the Ray that had the job is still there. With fault tolerance, a new head may still know the job."""
    cluster, head = job.cluster, job.head
    gone = head is None or head.gone or head.is_lost(job.now)
    if cluster is None or (deleting(cluster.obj) and gone):
        return f"RayCluster {job.cluster_name} was deleted"
    if cluster.wants_no_pods and gone:
        return f"RayCluster {job.cluster_name} was suspended"
    if job.same_head:
        return ""
    if cluster.blueprint.fault_tolerant and job.mode != Mode.SIDECAR:
        return ""
    if job.mode == Mode.INTERACTIVE and not job.status.job_status:
        return ""  # the user has yet to submit, to whichever head is there
    if head is None or head.uid != job.record.head or (head.gone and not head.reason):
        return "The head pod was lost"
    if head.is_lost(job.now):
        return f"The head pod {head.name} was lost"
    if head.dead and not head.reason:  # it was told to stop, and Ray exited cleanly
        return f"The head pod {head.name} was stopped"
    if head.dead:
        return f"The head pod {head.name} died ({head.reason}: {head.message})"
    return f"The head pod {head.name} restarted"


def stop_in_ray(job: Attempt, once: bool = False) -> bool:
    """Ask Ray to stop the job. True when it cannot be running, or when `once` is set and Ray has been asked."""
    if not job.record.sent or job.record.stopped or job.status.ended_in_ray or how_head_was_lost(job):
        return True
    may_still_submit = job.submitter_holds_resources
    reply = poll_ray(job, "stop", trigger=str(may_still_submit))
    if reply is None:
        return once and not is_polling(job)  # there is no dashboard to ask
    if reply.known is False:
        return not may_still_submit
    if reply.error:
        deadline = reply.failing_since + job.world.config.status_check_timeout_seconds
        job.plan.wake(deadline)
        return once or job.now >= deadline
    if reply.status == "STOPPED" and job.state == State.FAILED:
        job.status.job_status = reply.status
    return once or reply.status in RAY_ENDED
