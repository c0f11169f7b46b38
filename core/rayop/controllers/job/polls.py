"""What a RayJob asks of Ray's Jobs API, and what it learns. `operator.pollers.job` makes the calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from rayop.kube.kinds import Obj
from rayop.reconcile.polls import PollReply, PollRequest

JOB_POLL = "job"
"""The poll's key in a plan."""

JobAction = Literal["preflight", "submit", "follow", "stop"]
"""A preflight checks that the dashboard answers, and learns Ray's session name, before anything is submitted."""


@dataclass(frozen=True, kw_only=True)
class JobRequest(PollRequest):
    """Its subject is one attempt."""

    action: JobAction
    job_id: str
    trigger: str = ""
    """Changes when something has happened that calls for a fresh reply."""
    session: str = ""
    """Submit only to the Ray that has this session name."""
    body: Obj | None = field(default=None, compare=False)
    has_submitter: bool = field(default=False, compare=False)
    """A submitter's exit will tell of the job's end, so polls can be rare."""
    started: float = field(default=0, compare=False)
    """When the job started in Ray, if the status says. An older job is polled less often."""

    @property
    def needs_record(self) -> bool:
        return self.action == "submit"


@dataclass(frozen=True, kw_only=True)
class JobReply(PollReply):
    request: JobRequest = field(kw_only=False)
    known: bool | None = None
    """Whether Ray knows the job; None if it did not say."""
    status: str = ""
    """From here to `ended`: Ray's last record of the job, even if it has none now."""
    message: str = ""
    started: float = 0
    ended: float = 0
    session: str = ""
    refused: str = ""
    """Why Ray will never take the submission."""
