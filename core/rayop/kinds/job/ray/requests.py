"""An attempt's requests to Ray's Jobs API, before the job is sent and while it runs."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.deletion_policy import end_frees_workers
from rayop.kinds.job.ray.polls import JOB_POLL, JobAction, JobReply, JobRequest, Ownership
from rayop.kinds.job.submitter.render import Run
from rayop.kube.kinds import Obj
from rayop.workload.endings import Cause, End
from rayop.workload.life import Progress, Stage
from rayop.workload.waits import WaitReason, has_lasted

PREFLIGHT_TIMEOUT_SECONDS = 15
"""How long a job waits for a dashboard that does not answer, before it is sent all the same."""


def current_run(job: Attempt) -> Run:
    return Run.of(job.spec, job.uid, job.cluster_name, job.job_id, job.record.attempt)


def can_ask_ray(job: Attempt) -> bool:
    return job.cluster is not None and job.cluster.dashboard_address is not None


def poll_ray(job: Attempt, action: JobAction, trigger: str = "", body: Obj | None = None) -> JobReply | None:
    """Add a poll to the plan, if there is a head to ask. Return the reply once there is one to this very request."""
    address = job.cluster.dashboard_address if job.cluster else None
    if address is None:
        return None
    # An id that the operator drew cannot be taken already, so a preflight need not look it up.
    looks_up_job = action != "preflight" or bool(job.spec.job_id)
    request = JobRequest(
        subject=job.subject,
        dashboard=address,
        action=action,
        job_id=job.job_id if looks_up_job else "",
        trigger=trigger,
        session=job.record.session,
        body=body,
        ownership=Ownership() if action == "preflight" else _ownership(job),
        has_submitter=not job.mode.submitter(job).ended,
        frees_workers=end_frees_workers(job, "SUCCEEDED"),
        under_notice=job.own is not None and job.record.sent and not job.running,
        started=job.stored.ray_start,
    )
    job.plan.poll(JOB_POLL, request)
    reply = job.world.poll_reply(JOB_POLL, JobReply)
    return reply if reply and reply.request == request else None


def _ownership(job: Attempt) -> Ownership:
    """How to tell the attempt's job from someone else's that has the same `jobId`."""
    mark = current_run(job).mark
    if not mark or job.status.job_status:  # the job that Ray has was found to be the attempt's
        return Ownership(mark, takes_unmarked=True)
    return job.mode.ownership(job, mark)


def preflight(job: Attempt) -> Progress:
    """The job is sent once its dashboard has answered, and does not know its id."""
    reply = poll_ray(job, "preflight", trigger=job.head.uid if job.head else "")
    if reply is None:
        return Progress()
    if reply.error and not reply.unauthorized:
        # Sent unchecked, such a job could take the result of an earlier one with its id.
        id_may_be_taken = job.shared and bool(job.spec.job_id)
        if not has_lasted(job.plan, job.now, reply.failing_since, PREFLIGHT_TIMEOUT_SECONDS) or id_may_be_taken:
            return Progress(why=WaitReason("Blocked", f"waiting for Ray's dashboard: {reply.error}"))
    return Progress(failure=id_is_taken(job)) if reply.known else Progress(reached=Stage.RUNNING)


def preflight_session(job: Attempt) -> str:
    """The name of the Ray session that answered the preflight, if one did."""
    reply = job.world.poll_reply(JOB_POLL, JobReply)
    return reply.session if reply and reply.request.action == "preflight" else ""


def id_is_taken(job: Attempt) -> End:
    return End(Cause.NOT_SUBMITTED, f"Ray already has a job with the id {job.job_id!r}: set another jobId")
