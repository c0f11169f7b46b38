"""Stops a job in Ray. On its own cluster it gets notice, in the steps that `workload.notice` describes."""

from __future__ import annotations

from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.pods.make import delete_pods, delete_workers
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.head import how_head_was_lost
from rayop.kinds.job.ray.requests import can_ask_ray, poll_ray
from rayop.kinds.job.spec import RAY_ENDED
from rayop.plugin.workload import Workload
from rayop.workload import notice
from rayop.workload.admit.gang import Gang
from rayop.workload.life import WINDING_UP, Progress
from rayop.workload.waits import has_lasted

SILENCE_SECONDS = 5
"""How long a dashboard may fail to answer before a head with no worker left is deleted all the same."""
LAST_LINES_SECONDS = 0.7
"""How long the head stays after the job's end, for a submitter that copies the log. The kept tail has the rest."""


def may_run_in_ray(job: Attempt) -> bool:
    """As far as is stored."""
    return job.record.sent and not (job.record.stopped or job.stored.ended_in_ray or how_head_was_lost(job))


def stop_in_ray(job: Attempt) -> bool:
    """Ask Ray to stop the job. True when it cannot be running."""
    if not may_run_in_ray(job):
        return True
    may_still_submit = job.submitters.holds_resources
    reply = poll_ray(job, "stop", trigger=str(may_still_submit))
    if reply is None:
        return False
    if reply.known is False:
        return not may_still_submit
    if reply.error:
        return has_lasted(job.plan, job.now, reply.failing_since, job.world.config.status_check_timeout_seconds)
    return reply.status in RAY_ENDED


def give_notice(job: Attempt, gang: Gang, head_stays: bool = False) -> Progress:
    """Awaited until the job has ended, or its notice is over. While it is `winding_up`, call `drain`."""
    if job.own is None:
        return Progress(awaited=job.shared and not stop_in_ray(job))
    if not may_run_in_ray(job) or not can_ask_ray(job):
        return Progress()
    workload = gang.chain.workload
    began = job.world.deadline(f"notice {job.key}", 0)
    if has_lasted(job.plan, job.now, began, notice.notice_seconds(workload)):
        return Progress()
    signals = _is_signal_due(job, job.own, workload, began, head_stays)
    poll_ray(job, "stop" if signals else "follow", trigger="notice")
    reply = job.reply if job.reply and job.reply.request.trigger == "notice" else None
    if reply and reply.status in RAY_ENDED:
        return Progress(awaited=_is_copying_last_lines(job))
    if reply and reply.error:  # no signal gets through, and the head stays only for the workers' sake
        is_over = not notice.has_workers(job.own.pods) and has_lasted(
            job.plan, job.now, reply.failing_since, SILENCE_SECONDS
        )
        return Progress() if is_over else WINDING_UP
    return Progress() if reply and reply.known is False else WINDING_UP


def _is_signal_due(job: Attempt, cluster: Cluster, workload: Workload, began: float, head_stays: bool) -> bool:
    if not notice.has_workers(cluster.pods) and (head_stays or not _runs_on_head_alone(workload)):
        return True
    is_half_drained = notice.is_half_drained(cluster.pods, job.plan, job.now)
    return is_half_drained or has_lasted(job.plan, job.now, began, notice.signal_after(workload))


def _runs_on_head_alone(workload: Workload) -> bool:
    return len(notice.graces(workload)) == 1


def _is_copying_last_lines(job: Attempt) -> bool:
    since = job.world.deadline(f"last lines {job.key}", 0)
    return job.mode.submitter(job).follows and not has_lasted(job.plan, job.now, since, LAST_LINES_SECONDS)


def drain(job: Attempt, gang: Gang, head_stays: bool = False) -> None:
    """With no worker, it is the head's drain that tells Ray Train."""
    if job.own is None:
        return
    why = "the job is being stopped"
    if _runs_on_head_alone(gang.chain.workload) and not head_stays:
        delete_pods(job.own, why)
    else:
        delete_workers(job.own, why)
