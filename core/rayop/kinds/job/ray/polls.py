"""What a RayJob asks of Ray's Jobs API, and what it learns. `operator.polling.pollers.job` makes the calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from rayop.api import names
from rayop.kube.kinds import Obj
from rayop.reconcile.polls import PollReply, PollRequest

JOB_POLL = "job"
"""The poll's key in a plan."""

BY_HEAD_NODE = "node-"
"""Ray 2.9 tells no session name. This and the id of its head's node, which a restarted Ray has forgotten, stand in."""
NODES_WHERE = "/api/v0/nodes?filter_predicates=%3D&filter_keys="

JobAction = Literal["preflight", "submit", "follow", "stop"]
"""A preflight checks that the dashboard answers, and learns Ray's session name, before anything is submitted."""


@dataclass(frozen=True)
class Ownership:
    """How to tell the attempt's job in Ray from someone else's of the same id."""

    mark: str = ""
    """Empty if any job of that id is the attempt's."""
    takes_unmarked: bool = False
    """The attempt's own job may have no mark."""
    entrypoint: str | None = None
    """If so, and this is given, it has this entrypoint."""

    def owns(self, record: Obj) -> bool:
        if not self.mark:
            return True
        metadata = record.get("metadata")
        if isinstance(metadata, dict) and names.MARK_KEY in metadata:
            return bool(metadata[names.MARK_KEY] == self.mark)
        return self.takes_unmarked and self.entrypoint in (None, record.get("entrypoint"))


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
    ownership: Ownership = field(default=Ownership(), compare=False)
    has_submitter: bool = field(default=False, compare=False)
    """A submitter's exit will tell of the job's end, so polls can be rare."""
    frees_workers: bool = field(default=False, compare=False)
    """Workers go as soon as the job's end is known, and a submitter takes seconds longer to tell of it."""
    under_notice: bool = field(default=False, compare=False)
    """Its pods go as soon as it has ended, and others may be waiting for them."""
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
    taken: bool = False
    """It does not, but it has someone else's job of that id."""
    status: str = ""
    """From here to `driver_host`: Ray's last record of the job, even if it has none now."""
    message: str = ""
    started: float = 0
    ended: float = 0
    exit_code: int | None = None
    driver_host: str = ""
    """The address of the node that ran the job's driver, and so has its log. Empty if none did."""
    session: str = ""
    refused: str = ""
    """Why Ray will never take the submission."""
