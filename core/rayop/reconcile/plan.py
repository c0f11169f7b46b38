"""What a pass decides: writes, events, polls of Ray, calls to plugins, and when to look again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from rayop.kube.kinds import Kind, Obj, owner_reference
from rayop.kube.quantity import Resources
from rayop.plugin.events import WorkloadEvent
from rayop.reconcile.polls import PollRequest
from rayop.sharing.lines import Standing


@dataclass(frozen=True)
class Ref:
    """The Ray object that a write is made for, or an event is about."""

    kind: str
    namespace: str
    name: str
    uid: str

    @staticmethod
    def to(obj: Obj) -> Ref:
        meta = obj["metadata"]
        return Ref(obj["kind"], meta["namespace"], meta["name"], meta["uid"])


@dataclass(frozen=True)
class Event:
    """A Kubernetes Event on a Ray object."""

    about: Ref
    reason: str
    message: str
    warning: bool = False
    log_only: bool = False
    """It is a line in the operator's log, and is not sent to the API server."""
    logged: str = ""
    """What the operator's log says instead, if the message quotes a tenant's program or its Ray."""


@dataclass(frozen=True)
class Write:
    """One request. Its namespace is always its owner's, so no spec and no plugin can reach into another."""

    verb: Literal["create", "patch", "status", "delete"]
    kind: Kind
    name: str
    body: Obj
    owner: Ref
    what: str = ""
    """Names the thing in events: `HeadPod` gives `FailedToCreateHeadPod`."""
    batch: str = ""
    """Writes of one batch fail alike, and back off together. Without one, the name is the batch."""
    done: Event | None = None
    """The event to emit once it has succeeded."""
    plugin: str = ""
    """The plugin that asked for it, if one did."""
    may_exist: bool = False
    """For a create: it is no failure if the object exists already, unless its owner was an earlier one of this name."""
    copy_of: str = ""
    """For a Secret's create: it gets the `data` of the Secret of this name, if there is one. No pass sees a Secret."""
    max_delay: float = 0
    """It may wait this many seconds, in case a later change makes it unnecessary."""
    repair: bool = False
    """It restores fields that someone else changed. That may never hold, so nothing waits for it."""
    adopts: bool = False
    """It makes the owner an object's controller, and is sent only if the server shows that the owner stays."""

    def __str__(self) -> str:
        action = "update the status of" if self.verb == "status" else self.verb
        return f"{action} {self.kind.name} {self.name}"

    @property
    def slot(self) -> tuple[str, ...]:
        """What identifies the write from one pass to the next, for its delay, backoff and failure."""
        return "repair" if self.repair else self.verb, self.kind.name, self.batch or self.name

    @property
    def failure_reason(self) -> str:
        action = {"create": "Create", "delete": "Delete"}.get(self.verb, "Update")
        return f"FailedTo{action}{self.what or self.kind.name}"


def create(kind: Kind, obj: Obj, owner: Obj, controlled: bool = True, **options: Any) -> Write:
    """Create `obj` in its owner's namespace, with an owner reference. `options` are fields of Write."""
    reference = owner_reference(owner)
    if not controlled:
        reference = {**reference, "controller": False}
    meta = {**obj["metadata"], "namespace": owner["metadata"]["namespace"], "ownerReferences": [reference]}
    return Write("create", kind, meta["name"], {**obj, "metadata": meta}, Ref.to(owner), **options)


def delete(kind: Kind, name: str, uid: str, owner: Obj, foreground: bool = False, **options: Any) -> Write:
    """Delete the object with this UID, and no later one of the same name."""
    body = {"preconditions": {"uid": uid}, "propagationPolicy": "Foreground" if foreground else "Background"}
    return Write("delete", kind, name, body, Ref.to(owner), **options)


def remove(kind: Kind, obj: Mapping[str, Any], owner: Obj, **options: Any) -> Write:
    """As `delete`, for a caller that has the whole object."""
    return delete(kind, obj["metadata"]["name"], obj["metadata"]["uid"], owner, **options)


def patch(kind: Kind, obj: Mapping[str, Any], changes: Obj, owner: Obj, **options: Any) -> Write:
    """A merge patch that applies only to the very state that was decided from."""
    meta = {**changes.get("metadata", {}), "resourceVersion": obj["metadata"].get("resourceVersion")}
    verb: Literal["status", "patch"] = "status" if "status" in changes else "patch"
    return Write(verb, kind, obj["metadata"]["name"], {**changes, "metadata": meta}, Ref.to(owner), **options)


def adopt(kind: Kind, name: str, version: int, owner: Obj, annotations: Obj | None = None, **options: Any) -> Write:
    """Make `owner` the controller of an object that had no owner at that resourceVersion."""
    meta: Obj = {"resourceVersion": str(version), "ownerReferences": [owner_reference(owner)]}
    if annotations:
        meta["annotations"] = annotations
    return Write("patch", kind, name, {"metadata": meta}, Ref.to(owner), adopts=True, **options)


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> Obj:
    """The merge patch that turns `old` into `new`."""
    changes: Obj = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if before == value:
            continue
        if isinstance(before, dict) and isinstance(value, dict):
            changes[key] = difference(before, value)
        else:
            changes[key] = value
    return changes


@dataclass(frozen=True)
class Failure:
    """A write that failed, for as long as it is still wanted and has not succeeded."""

    write: Write
    message: str
    """For people to read. Code goes by `causes`."""
    causes: tuple[str, ...] = ()
    """The API server's own codes for the refusal: see `ApiError.causes`."""
    undone: bool = False
    """The API server refused nothing. The write is put off because someone keeps deleting what it makes."""

    @property
    def namespace_terminating(self) -> bool:
        """The namespace is being deleted, so nothing more can be created in it."""
        return "NamespaceTerminating" in self.causes


@dataclass(frozen=True)
class Call:
    """A standing request to a plugin's `call_scheduler`."""

    request: Mapping[str, Any]
    every: float | None = None
    """Seconds after which it is sent again, even if it has not changed."""


@dataclass(frozen=True)
class DryRun:
    """A pod to show the API server without making it, to learn what webhooks will add."""

    digest: str
    pod: Obj


@dataclass(frozen=True)
class DryRunReply:
    digest: str
    """Of the pod that was sent."""
    spec: Obj
    """What sizes the pod, as the API server would have made it. Empty if that is not known."""
    refused: bool = False
    """Then `spec` is at best that of a similar pod."""


class Summary(NamedTuple):
    """Where a workload stands, for metrics and for the command line."""

    plugin: str = ""
    queue: str = ""
    waiting: str = ""
    """Why it waits, in one word; empty if it does not."""
    held: Resources | None = None
    """What its gang requests, while any of its pods is on a node."""
    has_nodes: bool = False
    below_minimum: bool = False
    """It has nodes, but not all the pods that it needs."""
    hopeless: bool = False
    """No amount of waiting will start it."""
    failed_plugin: str = ""


class Planner(Protocol):
    """A plan as the code that decides sees it: write-only. So no step can undo another, or learn from its writes."""

    def stage(self, *writes: Write) -> None:
        """Add writes that are sent only once all earlier stages have succeeded. A repair is never part of a stage."""

    def send(self, *writes: Write) -> None:
        """Add writes that stand alone, whatever becomes of the others."""

    def record(self, *writes: Write) -> None:
        """Add what must be stored before anything else is done. Polls and calls go on as they were."""

    def poll(self, key: str, request: PollRequest) -> None: ...

    def call(self, plugin: str, call: Call) -> None: ...

    def deliver(self, events: Mapping[str, Sequence[WorkloadEvent]]) -> None: ...

    def rely_on(self, dry_runs: Mapping[str, DryRun]) -> None: ...

    def watch(self, kinds: Iterable[Kind]) -> None: ...

    def wake(self, at: float) -> None:
        """Requeue the workload no later than `at`."""

    def announce(self, event: Event) -> None: ...

    def warn(self, about: Obj, reason: str, message: str, logged: str = "") -> None: ...

    def conclude(
        self,
        summary: Summary,
        standings: Mapping[str, Standing] = ...,
        steady: bool = ...,
        dormant: bool = ...,
        finished: bool = ...,
    ) -> None: ...


@dataclass
class Plan:
    stages: list[list[Write]] = field(default_factory=list)
    """One after another, and none after a failure. The writes of a stage go together."""
    independent: list[Write] = field(default_factory=list)
    """Each on its own, whatever becomes of the others."""
    events: list[Event] = field(default_factory=list)
    """What holds now. Each is announced when it first appears."""
    polls: dict[str, PollRequest] = field(default_factory=dict)
    """Under keys of the kind's own choosing. A poll, and its reply, lasts for as long as each plan holds its key."""
    calls: dict[str, Call] = field(default_factory=dict)
    """By plugin."""
    deliveries: Mapping[str, Sequence[WorkloadEvent]] = field(default_factory=dict)
    """By observer: all that the workload's outbox holds for it."""
    dry_runs: Mapping[str, DryRun] = field(default_factory=dict)
    """By pod set. The plan is carried out only if it was decided with a reply to each."""
    watches: set[Kind] = field(default_factory=set)
    """The kinds that it needs, of those that are watched only on demand."""
    standings: Mapping[str, Standing] = field(default_factory=dict)
    """For each plugin that shares something out: the workload's place in its line, if it has one."""
    recording: bool = False
    """The pass only stores its record. Polls and calls go on as they were, and none starts that needs the record."""
    steady: bool = False
    """The workload has had all that it waited for, and no other waits for its next pass. So that pass can come late."""
    dormant: bool = False
    """The workload has no cluster and waits for nothing, so its next pass may be far off."""
    finished: bool = False
    """It is dormant for good."""
    wake_at: float | None = None
    """When to requeue the workload even if nothing changes, in seconds since the epoch."""
    summary: Summary = field(default_factory=Summary)

    def stage(self, *writes: Write) -> None:
        self.independent += [write for write in writes if write.repair]
        if staged := [write for write in writes if not write.repair]:
            self.stages.append(staged)

    def send(self, *writes: Write) -> None:
        self.independent += writes

    def record(self, *writes: Write) -> None:
        self.stage(*writes)
        self.recording = True

    def poll(self, key: str, request: PollRequest) -> None:
        self.polls[key] = request

    def call(self, plugin: str, call: Call) -> None:
        self.calls[plugin] = call

    def deliver(self, events: Mapping[str, Sequence[WorkloadEvent]]) -> None:
        self.deliveries = events

    def rely_on(self, dry_runs: Mapping[str, DryRun]) -> None:
        self.dry_runs = dry_runs

    def watch(self, kinds: Iterable[Kind]) -> None:
        self.watches.update(kinds)

    def wake(self, at: float) -> None:
        self.wake_at = at if self.wake_at is None else min(self.wake_at, at)

    def announce(self, event: Event) -> None:
        self.events.append(event)

    def warn(self, about: Obj, reason: str, message: str, logged: str = "") -> None:
        self.announce(Event(Ref.to(about), reason, message, warning=True, logged=logged))

    def conclude(
        self,
        summary: Summary,
        standings: Mapping[str, Standing] = {},
        steady: bool = False,
        dormant: bool = False,
        finished: bool = False,
    ) -> None:
        self.summary, self.standings = summary, standings
        self.steady, self.dormant, self.finished = steady, dormant, finished

    @property
    def writes(self) -> list[Write]:
        return [*(write for stage in self.stages for write in stage), *self.independent]
