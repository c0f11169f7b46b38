"""What a RayJob asks about its driver's log, and what it learns. `operator.polling.pollers` makes the calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from urllib.parse import urlencode

from rayop.kube.kinds import Obj
from rayop.reconcile.polls import PollReply, PollRequest

TAIL_POLL = "tail"
STALL_POLL = "stall"
"""The polls' keys in a plan."""
WHOLE = -1
"""As a number of lines."""
FOLLOW_INTERVAL_SECONDS = 0.2


def log_path(job_id: str, lines: int, follow: bool = False) -> str:
    """In Ray's State API, since the Jobs API gives a log only whole. Unless told `text`, an older Ray adds framing."""
    # Ray refuses a request that names no node, and then takes the job's own in its place.
    query = urlencode({"submission_id": job_id, "node_id": "driver", "lines": lines, "format": "text"})
    if follow:
        return f"/api/v0/logs/stream?{query}&interval={FOLLOW_INTERVAL_SECONDS}"
    return f"/api/v0/logs/file?{query}"


@dataclass(frozen=True, kw_only=True)
class TailRequest(PollRequest):
    """Its subject is one attempt."""

    job_id: str
    secret: Obj = field(compare=False)
    """All of the Secret but its data."""
    every: float | None = None
    """Seconds between copies, while the log may vanish with its node. None: take a last one, and store the latest."""
    head_is_lost: bool = False
    """Only an earlier copy can be stored. A call to its address would hang."""


@dataclass(frozen=True, kw_only=True)
class TailReply(PollReply):
    request: TailRequest = field(kw_only=False)


@dataclass(frozen=True, kw_only=True)
class StallRequest(PollRequest):
    """Its subject is one attempt."""

    job_id: str
    seconds: int


@dataclass(frozen=True, kw_only=True)
class StallReply(PollReply):
    """It stays the same while the log grows, so a healthy job costs no pass."""

    request: StallRequest = field(kw_only=False)
    stalled: bool = False
    """Ray has shown the same log twice, at least `seconds` apart."""
    last_lines: str = ""
    """Only if it has stalled."""
