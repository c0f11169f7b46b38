"""The time limits in a RayJob's spec, and the moment from which they count."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.job.attempt import Attempt
from rayop.kube.clock import epoch
from rayop.workload.admit.gang import Gang
from rayop.workload.endings import Cause, End
from rayop.workload.life import Deadline


def deadlines(job: Attempt) -> list[Deadline]:
    """Those that apply now, and whose clock has started."""
    if not (limits := _limits(job)):
        return []
    start = job.record.placed if _excludes_queue_time(job) else epoch(job.stored.start_time)
    if start is None:
        return []
    return [Deadline(start + seconds, End(cause, _message(job, field, seconds))) for field, seconds, cause in limits]


def counts_from_placement(job: Attempt) -> bool:
    """Then only the record has the time that a deadline counts from."""
    return _excludes_queue_time(job) and bool(_limits(job))


def placed_at(job: Attempt, gang: Gang) -> float | None:
    """When the gang got its nodes. The pods know it, even if the operator was away."""
    if job.own and job.own.gang_is_placed(gang.workload.pod_sets):
        return max(job.own.pods.last_placed, epoch(job.stored.start_time) if job.record.reuses else 0)
    if job.record.sent:
        return epoch(job.stored.start_time)
    return int(job.now) if job.shared and gang.proceeds else None


def _limits(job: Attempt) -> list[tuple[str, int, Cause]]:
    limits = [("activeDeadlineSeconds", job.spec.active_deadline_seconds, Cause.DEADLINE)]
    # Once the job is sent, only Ray's word shows that it has not started: a silent Ray may be running it.
    ray_lacks_job = not job.status.job_status and job.reply is not None and job.reply.known is False
    if not job.record.sent or ray_lacks_job:
        limits.append(("preRunningDeadlineSeconds", job.spec.pre_running_deadline_seconds, Cause.NOT_STARTED_IN_TIME))
    return [(field, seconds, cause) for field, seconds, cause in limits if seconds is not None and seconds > 0]


def _excludes_queue_time(job: Attempt) -> bool:
    return names.is_true(job.identity["annotations"].get(names.EXCLUDE_QUEUE))


def _message(job: Attempt, field: str, seconds: int) -> str:
    message = f"The attempt passed its {field} of {seconds}"
    if job.stored.message and not job.status.job_status:
        message += f". It was waiting: {job.stored.message}"
    return message
