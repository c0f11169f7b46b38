"""The attempt record: what must survive a restart and has no field in KubeRay's CRDs. It is a stored format.

A later version may add fields. They are kept as they are, so that rolling back loses nothing."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from pydantic import Field, ValidationError

from rayop.api import names
from rayop.api.stored import Stored
from rayop.cache.pod import Pod
from rayop.kube.kinds import Obj
from rayop.sharing.grants import Grant

MAX_ATTEMPTS_KEPT = 10


class Crashes(Stored):
    """How often in a row a group's pods died soon after they started."""

    count: int
    at: float
    """When the last one died, in seconds since the epoch."""
    pod: str
    """The last one's UID, so that it is counted once."""
    why: str = ""


class DeadContainer(Stored):
    """The container whose death most likely ended an attempt."""

    pod: str
    name: str
    code: int
    reason: str = ""

    def __str__(self) -> str:
        return f"container {self.name} of pod {self.pod} exited with code {self.code} ({self.reason or 'Error'})"


class EndedAttempt(Stored):
    """One entry of a RayJob's history. Times are seconds since the epoch."""

    attempt: int
    queued: int
    started: int = 0
    """When Ray started the job; 0 if it never said so."""
    ended: int
    failed: bool = False
    """It counted against `backoffLimit`."""
    reason: str
    cause: str = ""
    """The name of an `endings.Cause`, in lower case. The first release stored none."""
    message: str = ""
    """The end of the job's last message."""
    died: DeadContainer | None = None
    suspect_nodes: tuple[str, ...] = ()
    """Those on which a pod crashed or was lost."""


class Preemption(Stored):
    """The pod whose preemption took the gang below its minimum."""

    pod: str
    uid: str
    group: str
    at: float


class Disruption(Stored):
    """A pod that something outside the workload took."""

    pod: str
    reason: str
    """That of its condition `DisruptionTarget`."""
    node: str = ""
    at: float
    grace: int = 0


class FallBack(Stored):
    """A worker group whose spare replicas quota refuses. Times are in seconds since the epoch."""

    since: float
    """When the refusal began, or once there is a `cap`, when that was set."""
    cap: int | None = None
    """What `maxReplicas` has been lowered to."""
    max_replicas: int | None = None
    """What the user wrote."""
    withdrawn: float | None = None
    """When the pods above the cap had gone."""


class Result(Stored):
    """How a RayJob finished, for a restore from backup, which drops its status."""

    name: str
    """The job's. A copy under another name is another job."""
    restore: str = ""
    """The Velero restore that made the job, if one did."""
    status: dict[str, str | int]


class Record(Stored):
    """Its fields' names are stored, so they cannot change."""

    v: int = 1
    """The format's version."""
    of: str = ""
    """The workload's UID. A record that was copied to another object does not count there."""
    attempt: int = 1
    key: str = ""
    """Ties the record to one attempt in a RayJob's status."""
    edit: tuple[str, ...] = ()
    earlier_admission: tuple[str, ...] = ()
    admission: str = ""
    """The last admission plugin. It is stored apart from those before it, since the first release reads one name."""
    placement: str = ""
    """With the three fields above: the plugins that made the attempt's pods."""
    grants: dict[str, Grant] = Field(default_factory=dict)
    """By plugin."""
    placed: float | None = None
    """When the wait for admission and for the gang ended."""
    sent: bool = False
    """The job may have reached Ray, so it must never go to any other head."""
    head: str = ""
    restarts: int = 0
    session: str = ""
    """With `head` and `restarts`: which Ray got the job, by its pod's UID, its restart count and its session name."""
    stopped: bool = False
    """Ray has confirmed that a failed job runs no more."""
    crashes: dict[str, Crashes] = Field(default_factory=dict)
    """By group."""
    preemption: Preemption | None = None
    preempted_head: str = ""
    """The UID of the last head whose preemption evicted the cluster. The jobs that it ran are evicted too."""
    below_minimum: float | None = None
    """Since when a gang that was whole has had fewer placed pods than its minimum."""
    fall_backs: dict[str, FallBack] = Field(default_factory=dict)
    """By group."""
    history: list[EndedAttempt] = Field(default_factory=list)
    """A RayJob's latest attempts that have ended, oldest first."""
    result: Result | None = None
    disruption: Disruption | None = None
    """The latest of a RayJob's attempt."""
    cause: str = ""
    """Why a RayJob's attempt ends, where its status cannot say that."""
    reuses: int = 0
    """How many earlier attempts ran on this attempt's cluster."""
    released: tuple[str, ...] = ()
    """The plugins whose `call_scheduler` has nothing more to do for a finished job."""
    serial: int = 0
    signature: str = ""
    """With `serial`, which counts the signatures: see `signing`."""

    @property
    def admissions(self) -> tuple[str, ...]:
        """All the admission plugins, in order."""
        if not self.admission:
            return ()
        return (*(name for name in self.earlier_admission if name != self.admission), self.admission)

    @property
    def plugins(self) -> tuple[str, ...]:
        """All the plugins in calling order: edit, admission, placement."""
        return (*self.edit, *self.admissions, *filter(None, [self.placement]))

    def with_plugins(self, edit: Sequence[str], admissions: Sequence[str], placement: str) -> Record:
        earlier, last = tuple(admissions[:-1]), admissions[-1] if admissions else ""
        if (self.edit, self.admissions, self.placement) == (tuple(edit), tuple(admissions), placement):
            return self
        return self.replace(edit=tuple(edit), earlier_admission=earlier, admission=last, placement=placement)

    def next_attempt(self, number: int, key: str) -> Record:
        """What outlives an attempt: the history, and whatever a later release has added."""
        kept = {"v": self.v, "of": self.of, "history": self.history, "serial": self.serial}
        return Record.model_validate({**(self.model_extra or {}), **kept, "attempt": number, "key": key})

    def next_attempt_in_place(self, number: int, key: str) -> Record:
        """The gang stays, and so do its plugins and its grants."""
        record = self.next_attempt(number, key).with_plugins_of(self)
        return record.replace(grants=self.grants, reuses=self.reuses + 1)

    def sent_to(self, head: Pod | None) -> Record:
        if head is None:
            return self.replace(sent=True, head="", restarts=0)
        return self.replace(sent=True, head=head.uid, restarts=head.restarts)

    def with_plugins_of(self, other: Record) -> Record:
        return self.with_plugins(other.edit, other.admissions, other.placement)

    def dump(self) -> str:
        """JSON with the version first. Any other field at its default is left out."""
        other_fields = self.model_dump_json(by_alias=True, exclude_defaults=True, exclude={"v"})
        return f'{{"v":{self.v},' + other_fields.removeprefix("{")


def stored_record(obj: Obj, uid: str) -> Record | None:
    """The record on `obj`, if there is a readable one about the workload with that UID."""
    text = (obj["metadata"].get("annotations") or {}).get(names.RECORD)
    record = _load(text) if text else None
    return record if record and record.of == uid else None


def recorded_workload(obj: Obj) -> str:
    """The UID of the workload that the record on `obj` is about, whichever that is. Empty if there is no record."""
    text = (obj["metadata"].get("annotations") or {}).get(names.RECORD)
    record = _load(text) if text else None
    return record.of if record else ""


@functools.lru_cache(maxsize=64)  # for the workloads that have passes now: each entry takes 3 kB
def _load(text: str) -> Record | None:
    try:
        return Record.model_validate_json(text)
    except ValidationError:
        return None
