"""A RayJob that may have reached Ray. From here on it goes to no other head, and its result in Ray beats all else."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kinds.cluster.pods.make import delete_workers
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import delete_stray_clusters, reconcile_cluster, reconcile_service
from rayop.kinds.job.deletion_policy import end_frees_workers
from rayop.kinds.job.ray.follow import copy_reply_to_status, finish_after_submitter, follow_job
from rayop.kinds.job.ray.ownership import current_run
from rayop.kinds.job.ray.requests import last_reply, poll_ray
from rayop.kinds.job.record import sent_to
from rayop.kinds.job.render import submitter_job
from rayop.kinds.job.report.messages import report_wait
from rayop.kinds.job.spec import Mode, State
from rayop.kinds.job.states.interruptions import (
    deadlines,
    evict_if_preempted,
    is_overdue,
    record_placement,
    track_deadline,
)
from rayop.kinds.job.submitter.render import with_script
from rayop.kinds.job.submitter.waits import why_not_submitted
from rayop.kube.kinds import controller, deleting
from rayop.plugin.answers import Verdict
from rayop.plugin.plugin import PluginError
from rayop.reconcile.plan import Event, Ref, create, delete
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_edits import edited_child, edited_template
from rayop.workload.waits import WaitReason, why_waiting

RUNNING_DELAY_SECONDS = 0.3
"""How long `Running` may wait for Ray's first reply, to be stored in one write with it."""
RAY_WAIT_DELAY_SECONDS = 5
"""How long a wait for Ray may go unreported, in case it passes."""
SUBMITTER_POD_END_SECONDS = 30
"""How long a submitter's pod may take to end after its main container has failed."""


def reconcile_running(job: Attempt) -> None:
    """Running, or recorded as sent and about to be."""
    entering = job.state != State.RUNNING
    job.hold_finalizer()
    _update_from_ray(job, entering)
    gang = plugin_calls.submit(job.chain, keep_existing=_cannot_size_gang(job))
    record_placement(job, gang)
    if not job.status.ended_in_ray:
        gang = evict_if_preempted(job, gang)

    interrupted = job.spec.suspend or gang.verdict is Verdict.EVICT
    for _, seconds, _ in deadlines(job):
        track_deadline(job, seconds)
        interrupted = interrupted or is_overdue(job, seconds)
    if job.status.ended_in_ray:
        finish_after_submitter(job, gang, interrupted)
    else:
        follow_job(job, gang, interrupted)
    if not job.live:
        return

    why = None
    # The result is stored first. Else an operator that restarts would take the job for running, and make new workers.
    if job.stored.ended_in_ray and end_frees_workers(job, job.status.job_status):
        _free_workers(job)
    else:
        why = _reconcile_children(job, gang)
    if not _lacks_submitter(job):
        job.state = State.RUNNING
        if entering or job.status.job_status != job.stored.job_status:
            job.max_delay = min(job.max_delay, RUNNING_DELAY_SECONDS)
    report_wait(job, why or _wait_for_ray(job) or why_not_submitted(job), otherwise=_ray_message(job, entering))


def _update_from_ray(job: Attempt, entering: bool) -> None:
    interactive = job.mode == Mode.INTERACTIVE
    if entering and interactive:
        job.status.job_id = job.spec.job_id
    if job.cluster and not job.status.dashboard_url:
        job.status.dashboard_url = job.cluster.dashboard
    copy_reply_to_status(job)
    if interactive and not job.status.job_status and job.head:
        job.record = sent_to(job.record, job.head)  # the user submits, to whichever head is there


def _cannot_size_gang(job: Attempt) -> bool:
    """The job's own cluster is gone or invalid."""
    if job.shared:
        return False
    return job.own is None or bool(job.own.problems)


def _lacks_submitter(job: Attempt) -> bool:
    """Ray does not have the job, and the Job that would submit it does not exist."""
    return job.mode == Mode.JOB and job.submitter is None and not job.status.job_status


def _wait_for_ray(job: Attempt) -> WaitReason | None:
    reply = last_reply(job)
    if reply is None:
        return None
    if reply.error and not job.status.ended_in_ray:
        message = f"Ray's dashboard does not answer: {reply.error}"
    elif reply.known is False and job.mode == Mode.INTERACTIVE:
        message = f"waiting for job {job.status.job_id!r} to be submitted to Ray"
    else:
        return None
    return WaitReason("Blocked", message, max_delay=RAY_WAIT_DELAY_SECONDS)


def _ray_message(job: Attempt, entering: bool) -> str:
    if reply := last_reply(job):
        return reply.message
    # Before Running, the stored message is about a wait that is now over.
    return "" if entering else job.stored.message


def _free_workers(job: Attempt) -> None:
    """Only the submitter's copy of the log is still awaited, and that comes from the node that ran the driver."""
    poll_ray(job, "follow")
    reply = last_reply(job)
    if job.own and job.head and reply and reply.status and reply.driver_host in ("", job.head.address):
        delete_workers(job.own, "the job has ended")


def _reconcile_children(job: Attempt, gang: Gang) -> WaitReason | None:
    """Keep the submitter, the cluster and the Service as they should be. Returns why the job waits for them."""
    delete_stray_clusters(job, gang)
    _delete_stuck_submitter_pods(job)
    if job.state != State.RUNNING and _lacks_submitter(job):
        try:
            _create_submitter(job, gang)
        except PluginError as error:
            gang = plugin_calls.hold(gang, error)
    if job.own is None or deleting(job.own.obj):
        if job.cluster:
            job.copy_cluster_status(job.cluster.obj.get("status") or {})
        return why_waiting(gang, [] if job.status.job_status else job.pod_indexes)
    job.own.head_is_final = job.mode == Mode.SIDECAR
    outcome = reconcile_cluster(job, job.own, gang)
    job.copy_cluster_status(outcome.status)
    reconcile_service(job, job.own)
    return outcome.why


def _delete_stuck_submitter_pods(job: Attempt) -> None:
    """An injected proxy keeps a failed submitter's pod running. Its Job tries again only once that pod has ended."""
    for pod in job.current_submitter_pods:
        if pod.exit is None or pod.death is None or not pod.exit.code or pod.finished or pod.terminating:
            continue
        deadline = pod.death.at + SUBMITTER_POD_END_SECONDS
        if job.now < deadline:
            job.plan.wake(deadline)
            continue
        message = f"Deleted pod {pod.name}, which ran on after its submitter exited with code {pod.exit.code}"
        done = Event(Ref.to(job.obj), "DeletedSubmitterPod", message, warning=True)
        job.plan.independent.append(delete(kinds.SUBMITTER_POD, pod.name, pod.uid, job.obj, done=done))


def _create_submitter(job: Attempt, gang: Gang) -> None:
    """Raises PluginError."""
    head, status, record = job.head, job.status, job.record
    if job.problems or not gang.proceeds:
        return
    if head is None or not job.same_head or not status.dashboard_url:
        return
    pod_set = next((each for each in gang.workload.pod_sets if each.role == "submitter" and each.count), None)
    if pod_set is None or any(job.submitter_pods):  # a plugin allows no submitter yet, or an earlier one's pods remain
        return
    template = edited_template(gang, pod_set)
    run = current_run(job)
    template = with_script(template, job.spec, job.world.config, run, status.dashboard_url, record.session, head.auth)
    submitter = submitter_job(job.obj, job.spec, _submitter_name(job), template)
    submitter = edited_child(job.chain, "submitter", submitter, gang.workload).obj
    job.plan.stage(create(kinds.JOB, submitter, job.obj, what="RayJobSubmitter"))


def _submitter_name(job: Attempt) -> str:
    existing = job.world.read.get(kinds.JOB, job.namespace, job.name)
    if existing and controller(existing).get("uid") != job.uid:
        return job.spare_submitter_name
    return job.name
