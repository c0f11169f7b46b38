"""Stops a job in Ray."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.head import how_head_was_lost
from rayop.kinds.job.ray.requests import can_ask_ray, poll_ray
from rayop.kinds.job.spec import RAY_ENDED
from rayop.workload.waits import has_lasted


def may_run_in_ray(job: Attempt) -> bool:
    """As far as is stored."""
    return job.record.sent and not (job.record.stopped or job.stored.ended_in_ray or how_head_was_lost(job))


def stop_in_ray(job: Attempt, once: bool = False) -> bool:
    """Ask Ray to stop the job. True when it cannot be running, or when `once` is set and Ray has been asked."""
    if not may_run_in_ray(job):
        return True
    may_still_submit = job.submitters.holds_resources
    reply = poll_ray(job, "stop", trigger=str(may_still_submit))
    if reply is None:
        return once and not can_ask_ray(job)
    if reply.known is False:
        return not may_still_submit
    if reply.error:
        return once or has_lasted(job.plan, job.now, reply.failing_since, job.world.config.status_check_timeout_seconds)
    return once or reply.status in RAY_ENDED
