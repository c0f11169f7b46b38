"""When each of a RayJob's attempts was queued, started and ended, and why."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.deletion_policy import cluster_ttl
from rayop.kinds.job.report import history
from rayop.kinds.job.spec import State
from rayop.kube.clock import epoch
from rayop.workload.endings import RULES
from rayop.workload.life import Timeline
from rayop.workload.record import EndedAttempt

UNKNOWN = "unknown"
"""The cause of an attempt that ended under the first release."""


def timelines(job: Attempt) -> list[Timeline]:
    """Oldest first. The last is the current attempt, or between two attempts the next."""
    ended = [_timeline(each) for each in history.attempts(job)]
    if job.state in (State.COMPLETE, State.FAILED):
        return [*ended[:-1], ended[-1]._replace(is_last=True, kept_until=_kept_until(job))]
    if job.state in history.ENDINGS:
        return ended
    ended = [each for each in ended if each.attempt < job.record.attempt]
    if not job.key:
        return [*ended, Timeline(job.record.attempt)]
    current = Timeline(job.record.attempt, epoch(job.stored.start_time), job.stored.ray_start, job.status.ray_end)
    return [*ended, current._replace(running_since=job.status.ray_start)]


def _kept_until(job: Attempt) -> float:
    ttl = 0 if job.shared else cluster_ttl(job)
    return epoch(job.stored.end_time) + ttl if ttl > 0 else 0


def _timeline(ended: EndedAttempt) -> Timeline:
    """A tenant can edit the history, so its texts are held to what the operator could have stored."""
    cause = ended.cause if ended.cause in RULES else UNKNOWN
    message = ended.message[-(history.MAX_MESSAGE_BYTES + len("...")) :]
    return Timeline(ended.attempt, ended.queued, ended.started, ended.ended, cause, message)
