"""Asking whether anything runs in a Ray cluster. `operator.polling.pollers.activity` makes the calls."""

from __future__ import annotations

from dataclasses import dataclass, field

from rayop.reconcile.polls import PollReply, PollRequest

ACTIVITY_POLL = "activity"
"""The poll's key in a plan."""


@dataclass(frozen=True, kw_only=True)
class ActivityRequest(PollRequest):
    """Its subject is one life of one head."""

    limit: int
    """After how many idle seconds the cluster is suspended. A longer limit is polled less often."""
    confirms: float = 0
    """The start of the idle period that has reached the limit, if one has. It calls for a fresh reply."""
    stored_since: float = field(default=0, compare=False)
    """Since when the status calls the cluster idle, so that the operator's restart does not reset the clock."""


@dataclass(frozen=True, kw_only=True)
class ActivityReply(PollReply):
    request: ActivityRequest = field(kw_only=False)
    busy: str = ""
    """What runs, such as `a job`. Empty if nothing does, or if Ray did not answer."""
    idle_since: float = 0
    """When the cluster was first seen idle; 0 while it is busy."""
    jobs: int = 0
    """How many jobs Ray has had. A change shows a job that came and went between two polls."""
    last_driver: float | None = None
    """When the last Ray program ended; 0 if there was none, and None if Ray does not say."""
