"""When each of a RayJob's attempts was queued, started and ended, and why."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.report import history
from rayop.kinds.job.spec import State
from rayop.kube.clock import epoch
from rayop.workload.life import Timeline

UNKNOWN = "unknown"
"""The cause of an attempt that ended under the first release."""


def timelines(job: Attempt) -> list[Timeline]:
    """Oldest first. The last is the current attempt, or between two attempts the next."""
    ended = [
        Timeline(each.attempt, each.queued, each.started, each.ended, each.cause or UNKNOWN, each.message)
        for each in history.attempts(job)
    ]
    if job.state in history.ENDINGS:
        return [*ended[:-1], ended[-1]._replace(is_last=job.state in (State.COMPLETE, State.FAILED))]
    if not job.key:
        return [*ended, Timeline(job.record.attempt)]
    return [*ended, Timeline(job.record.attempt, epoch(job.stored.start_time), job.stored.ray_start)]
