"""What a kind tells the lifecycle of one workload in one pass, and the values that the phases hand on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from rayop.kube.kinds import Obj
from rayop.plugin.workload import How
from rayop.reconcile.plan import Summary, Write
from rayop.sharing.lines import Standing
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.endings import End
from rayop.workload.record import Record
from rayop.workload.waits import WaitReason


class Stage(Enum):
    IDLE = auto()
    """No attempt is under way: it is new, suspended or invalid."""
    STARTING = auto()
    """It wants pods, and its program has not been sent."""
    READY = auto()
    """As STARTING, once its cluster is up and only its owner can send the program."""
    RUNNING = auto()
    RESETTING = auto()
    """The attempt has ended, and the next will have its pods and its share."""
    STOPPING = auto()
    """The attempt has ended, and another may follow once nothing of it is left."""
    FINISHED = auto()
    """No attempt will follow."""
    DELETING = auto()
    """Our finalizer keeps it until its program has stopped and its share is free."""
    RELEASED = auto()
    """It is being deleted, and holds nothing that we must release."""


LIVE = (Stage.STARTING, Stage.READY, Stage.RUNNING)


class Remains(NamedTuple):
    """What is left of the last attempt. It says nothing of one that is live."""

    how: How = "suspended"
    """How that attempt ended. Only STOPPING and FINISHED need it."""
    pods: int = 0
    is_clear: bool = True
    """No pod or child of it is left."""
    cluster_stays: bool = False


class Observed(NamedTuple):
    stage: Stage
    chain: PluginChain
    """The object, its record, its pods and its plugins."""
    suspended: bool
    invalid: bool
    remains: Remains
    can_be_sized: bool = True
    """If not, the plugins' objects stay as they are."""
    retries_left: bool = False
    counts_interruptions: bool = False
    """An interruption is a failure, since its program must not run twice."""


class Timeline(NamedTuple):
    """One attempt. A time is 0 if that has not happened."""

    attempt: int
    queued: float = 0
    started: float = 0
    ended: float = 0
    """A job that has ended in Ray has this before it has a `cause`."""
    cause: str = ""
    """Why it ended. Empty if it has not."""
    message: str = ""
    is_last: bool = False
    """It has ended, and none will follow."""
    running_since: float = 0
    """As `started`, but it need not be stored yet, and it stays while a cluster's head is replaced."""
    idle_since: float = 0
    """Since when Ray is known to have run nothing in a cluster."""
    kept_until: float = 0
    """Until when a finished job's cluster is kept. Infinite if nothing will delete it."""


class Deadline(NamedTuple):
    at: float
    end: End


class Progress(NamedTuple):
    """What the workload's program has done."""

    verdict: End | None = None
    """It has ended by itself. That beats any other cause."""
    awaited: bool = False
    """It has yet to have its say, or to stop. Nothing ends until it has."""
    winding_up: bool = False
    """It is awaited only so that it can be stopped with no loss: its pods are to be drained, or its log kept."""
    failure: End | None = None
    """It can give no result any more."""
    reached: Stage | None = None
    """It goes on to this stage, even if it is interrupted."""
    why: WaitReason | None = None
    """Why it cannot be sent, though its cluster is up."""


AWAITED = Progress(awaited=True)
WINDING_UP = Progress(awaited=True, winding_up=True)


class Transition(NamedTuple):
    to: Stage
    end: End | None = None
    """Why a live attempt ends."""


class Step(NamedTuple):
    """What a pass has decided."""

    gang: Gang
    progress: Progress
    transition: Transition | None
    record: Record
    """The observed record, with the grants as they should be."""
    standings: Mapping[str, Standing]


class Acted(NamedTuple):
    gang: Gang
    """Held, if a plugin failed to edit what was to be made."""
    why: WaitReason | None = None
    for_status: Obj | None = None
    """A part of the status that acting has shown: a job's cluster's status, or a cluster's idleness."""


class Life(Protocol):
    """One workload in one pass. Only `act` and `report` plan writes. Any method may warn, poll or set a timer."""

    def observe(self) -> Observed: ...

    def timelines(self) -> Sequence[Timeline]:
        """The attempts that what is stored tells of, oldest first. The last is the current one, or the next."""

    def why_broken(self, gang: Gang) -> str:
        """Why a live gang has lost so much that it must start again. Empty if it has not."""

    def deadlines(self) -> Sequence[Deadline]:
        """Those of a live attempt."""

    def progress(self, gang: Gang, interrupted: bool) -> Progress:
        """With `interrupted`, the attempt is to end as soon as the program is no longer awaited."""

    def metadata_write(self, step: Step) -> Write | None:
        """The patch that stores the record and the finalizers. None if they are stored already."""

    def act(self, step: Step) -> Acted:
        """Plan the writes that start, keep or remove its pods and children."""

    def report(self, step: Step, acted: Acted, summary: Summary) -> None:
        """Plan the status write."""

    def report_refusal(self, step: Step, why: WaitReason) -> None:
        """Plan a status write that says only why the record cannot be stored."""
