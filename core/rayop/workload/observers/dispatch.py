"""Hands an outbox's events to the observers, and stores what they have yet to take. It is the same for every kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rayop.api import names
from rayop.kube.kinds import Kind, Obj, deleting
from rayop.kube.quantity import Resources
from rayop.plugin.events import WorkloadEvent
from rayop.plugin.workload import Workload
from rayop.reconcile.plan import Planner, Write, patch
from rayop.reconcile.signer import Signer
from rayop.reconcile.world import World
from rayop.workload.observers.outbox import Entry, Outbox, annotation, read_outbox
from rayop.workload.room import spare_room
from rayop.workload.usage.ledger import added

MAX_ENTRIES = 100
"""So that a write stays small. Older events are then only in the operator's memory."""
DELETION_WAIT_SECONDS = 10
"""How long a deleted object stays for an observer that has not failed. Its pods and its share do not wait."""


class Subject(NamedTuple):
    """The object that observers are told of."""

    world: World
    kind: Kind
    obj: Obj
    describe: Callable[[], Workload]
    finalizer: str = ""
    """The one under which its deletion is seen."""


class News(NamedTuple):
    events: Mapping[str, Sequence[WorkloadEvent]] = {}
    """By observer: all that it is owed, oldest first."""
    write: Write | None = None
    """Stores the outbox. None if it is stored already."""
    is_refused: bool = False
    """The write has failed. Nothing waits for it then."""
    awaited_until: float = 0
    """A deleted object stays until then, so that a restart cannot lose its last events."""

    @property
    def goes_first(self) -> Write | None:
        """The write that must be stored before the workload moves on, and what it tells of can no longer be seen."""
        return None if self.is_refused else self.write


NO_NEWS = News()


def gather(subject: Subject, add_events: Callable[[Outbox | None], Outbox | None]) -> News:
    """`add_events` is given the outbox, if there is one, and returns it with an entry for all that is new."""
    world = subject.world
    if not world.plugins.observers or world.signer is None:
        return NO_NEWS
    before, is_stored = read_outbox(world, world.signer, subject.obj)
    outbox = add_events(before)
    if outbox is None:
        return NO_NEWS
    events = _events(subject, outbox.entries)
    outbox = outbox.replace(entries=_untaken(subject, outbox.entries)[-MAX_ENTRIES:])
    write = None if is_stored and outbox == before else _write(subject, world.signer, outbox)
    is_refused = write is not None and any(failure.write.slot == write.slot for failure in world.failures)
    return News(events, write, is_refused, _awaited_until(subject, outbox))


def dispatch(plan: Planner, news: News) -> None:
    """The caller plans `news.goes_first`."""
    plan.deliver(news.events)
    if news.write and news.is_refused:
        plan.send(news.write)
    if news.awaited_until:
        plan.wake(news.awaited_until)


def _events(subject: Subject, entries: Sequence[Entry]) -> dict[str, list[WorkloadEvent]]:
    """An observer that failed to load gets none, and they stay in the outbox for it."""
    plugins = subject.world.plugins
    return {
        observer: [_event(subject, entry) for entry in entries if observer in entry.to]
        for observer in plugins.observers
        if observer in plugins.loaded
    }


def _event(subject: Subject, entry: Entry) -> WorkloadEvent:
    facts = entry.facts
    return WorkloadEvent(
        id=entry.id(subject.obj["metadata"]["uid"]),
        type=entry.type,
        workload=subject.describe(),
        time=entry.time,
        attempt=facts.attempt,
        queued=facts.queued,
        admitted=facts.admitted,
        started=facts.started,
        ended=facts.ended,
        cause=facts.cause,
        message=entry.message,
        resources=Resources(facts.resources),
        resource_seconds=added([entry.held]),  # a copy, which the observer cannot edit the outbox through
        queued_seconds=entry.waited,
    )


def _untaken(subject: Subject, entries: Sequence[Entry]) -> tuple[Entry, ...]:
    world, uid = subject.world, subject.obj["metadata"]["uid"]

    def is_owed(observer: str, entry: Entry) -> bool:
        receipt = world.receipts.get(observer)
        return observer in world.plugins.observers and not (receipt and entry.id(uid) in receipt.taken)

    revised = (entry.replace(to=tuple(name for name in entry.to if is_owed(name, entry))) for entry in entries)
    return tuple(entry for entry in revised if entry.to)


def _write(subject: Subject, signer: Signer, outbox: Outbox) -> Write | None:
    """With as many of the latest entries as there is room for. None if there is no room for any outbox."""
    obj, finalizer, room = subject.obj, subject.finalizer, spare_room(subject.obj, names.OUTBOX)
    outbox = outbox.replace(serial=outbox.serial + 1)
    while len((text := annotation(signer, obj, outbox)).encode()) > room:
        if not outbox.entries:
            return None
        outbox = outbox.replace(entries=outbox.entries[1:])
    meta: Obj = {"annotations": {names.OUTBOX: text}}
    finalizers = obj["metadata"].get("finalizers") or []
    if finalizer and finalizer not in finalizers and not deleting(obj):
        meta["finalizers"] = [*finalizers, finalizer]
    return patch(subject.kind, obj, {"metadata": meta}, obj, batch=names.OUTBOX)


def _awaited_until(subject: Subject, outbox: Outbox) -> float:
    world = subject.world
    owed = {observer for entry in outbox.entries for observer in entry.to} & world.plugins.loaded.keys()
    failing = {observer for observer, receipt in world.receipts.items() if receipt.failing}
    if not deleting(subject.obj) or owed <= failing:
        return 0
    deadline = world.deadline("observers", DELETION_WAIT_SECONDS)
    return deadline if world.now < deadline else 0
