"""The job may have reached Ray. From here on it goes to no other head, and its result in Ray beats all else."""

from __future__ import annotations

from rayop.kinds.cluster.pods.make import delete_workers
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import delete_stray_clusters, reconcile_cluster, reconcile_service
from rayop.kinds.job.deletion_policy import end_frees_workers
from rayop.kinds.job.ray.follow import after_its_end, follow
from rayop.kinds.job.ray.requests import poll_ray
from rayop.kinds.job.report.messages import STATUS_DELAY_SECONDS, Shown, with_cluster_status, with_wait
from rayop.kinds.job.spec import State
from rayop.kinds.job.submitter.end import stop_pods
from rayop.kube.kinds import deleting
from rayop.plugin.plugin import PluginError
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang
from rayop.workload.life import Acted, Progress, Remains, Step
from rayop.workload.waits import WaitReason, why_waiting

RUNNING_DELAY_SECONDS = 0.3
"""How long `Running` may wait for Ray's first reply, to be stored in one write with it."""
RAY_WAIT_DELAY_SECONDS = 5
"""How long a wait for Ray may go unreported, in case it passes."""


def remains(job: Attempt) -> Remains:
    return Remains()


def progress(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    if job.status.ended_in_ray:
        return after_its_end(job, gang, interrupted)
    return follow(job, gang, interrupted)


def act(job: Attempt, step: Step) -> Acted:
    if step.progress.winding_up:
        stop_pods(job)
    # The result is stored first. Else an operator that restarts would take the job for running, and make new workers.
    if job.stored.ended_in_ray and end_frees_workers(job, job.stored.job_status):
        _free_workers(job)
        return Acted(step.gang)
    acted = _reconcile_children(job, step.gang)
    return acted if acted.why else acted._replace(why=_why_ray_lacks_job(job))


def _free_workers(job: Attempt) -> None:
    """Only the submitter's copy of the log is still awaited, and that comes from the node that ran the driver."""
    poll_ray(job, "follow")
    if job.own and job.head and job.reply and job.reply.status and job.reply.driver_host in ("", job.head.address):
        delete_workers(job.own, "the job has ended")


def _reconcile_children(job: Attempt, gang: Gang) -> Acted:
    """Keep the submitter, the cluster and the Service as they should be."""
    delete_stray_clusters(job, gang)
    try:
        job.mode.keep_submitter(job, gang)
    except PluginError as error:
        gang = plugin_calls.hold(gang, error)
    if job.own and not deleting(job.own.obj):
        reconcile_service(job, job.own)
        return reconcile_cluster(job, job.own, gang)
    why = why_waiting(gang, [] if job.status.job_status else job.pod_indexes)
    return Acted(gang, why, job.cluster.obj.get("status") or {} if job.cluster else None)


def _why_ray_lacks_job(job: Attempt) -> WaitReason | None:
    """Or why that cannot be known."""
    if job.reply and job.reply.error and not job.status.ended_in_ray:
        return WaitReason("Blocked", f"Ray's dashboard does not answer: {job.reply.error}", RAY_WAIT_DELAY_SECONDS)
    return None if job.status.job_status else job.mode.why_not_submitted(job)


def show(job: Attempt, step: Step, acted: Acted) -> Shown:
    entering = job.state != State.RUNNING
    status, max_delay = with_cluster_status(job.status, acted.for_status), float(STATUS_DELAY_SECONDS)
    if (entering or status.job_status != job.stored.job_status) and not job.mode.submitter(job).is_due:
        status, max_delay = status.in_state(State.RUNNING), RUNNING_DELAY_SECONDS
    if status.ended_in_ray:  # the message is the only copy of Ray's last words, so no wait may take its place
        return Shown(status._replace(message=job.status.message, reason=""), max_delay)
    # Before Running, the stored message is about a wait that is now over.
    stored_message = "" if entering else job.stored.message
    return with_wait(job, status, acted.why, job.reply.message if job.reply else stored_message, max_delay)
