"""What a RayJob asks about its driver's log, and what it learns. `operator.polling.pollers.log` makes the calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from urllib.parse import urlencode

from rayop.kube.kinds import Obj
from rayop.reconcile.polls import PollReply, PollRequest

TAIL_POLL = "tail"
"""The poll's key in a plan."""
WHOLE = -1
"""As a number of lines."""
FOLLOW_INTERVAL_SECONDS = 0.2


def log_path(job_id: str, lines: int, follow: bool = False) -> str:
    """In Ray's State API, since the Jobs API gives a log only whole. Unless told `text`, an older Ray adds framing."""
    query = urlencode({"submission_id": job_id, "lines": lines, "format": "text"})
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


@dataclass(frozen=True, kw_only=True)
class TailReply(PollReply):
    request: TailRequest = field(kw_only=False)
