"""The outbox: the events that an observer has yet to take, and how far the workload has been told of.

It is a stored format, in an annotation. All of it is signed, so that a tenant can neither add an event nor edit one."""

from __future__ import annotations

import json

from pydantic import Field, ValidationError

from rayop.api import names
from rayop.api.stored import Stored
from rayop.kube.kinds import Obj
from rayop.plugin.events import EventType
from rayop.reconcile.signer import Signer
from rayop.reconcile.world import World
from rayop.workload.usage.ledger import Held


class Facts(Stored):
    """What is known of one attempt or upgrade. See `WorkloadEvent`."""

    attempt: int = 0
    cluster: str = ""
    """The cluster that an upgrade brings in."""
    queued: int = 0
    admitted: int = 0
    started: int = 0
    ended: int = 0
    cause: str = ""
    resources: dict[str, str] = Field(default_factory=dict)
    accounted: bool = False


class Entry(Stored):
    type: EventType
    time: int
    facts: Facts
    message: str = ""
    held: Held = Field(default_factory=dict)
    waited: int = 0
    """With `held`: the attempt's account."""
    to: tuple[str, ...] = ()
    """The observers that have yet to take it."""

    def id(self, uid: str) -> str:
        """The UID is the object's own and is never stored, so no outbox can speak for another workload."""
        parts = [uid] if self.type == "Finished" else [uid, self.facts.cluster or str(self.facts.attempt)]
        return ".".join([*parts, self.type])


class Outbox(Stored):
    serial: int = 0
    """Counts the writes, so that an older outbox that is put back shows."""
    told: Facts = Facts()
    """What has been told of the latest attempt, or of the upgrade that is under way."""
    finished: bool = False
    active: str = ""
    """The cluster that last served a RayService."""
    entries: tuple[Entry, ...] = ()
    """Oldest first."""

    def with_entry(self, entry: Entry) -> Outbox:
        return self.replace(told=entry.facts, entries=(*self.entries, entry))


def read_outbox(world: World, signer: Signer, obj: Obj) -> tuple[Outbox | None, bool]:
    """The outbox to go by, and whether the object holds it.

    If someone has removed, forged or rolled back the annotation, that is the last good one seen."""
    uid = obj["metadata"]["uid"]
    last_uid, last = world.last_trusted.get(names.OUTBOX, ("", None))
    found = _verified(signer, obj)
    if last_uid == uid and (found is None or found.serial < last.serial):
        return last, False
    if found:
        world.last_trusted[names.OUTBOX] = uid, found
    return found, found is not None


def annotation(signer: Signer, obj: Obj, outbox: Outbox) -> str:
    """The signature, a space, and the outbox as JSON, without the fields that are at their defaults."""
    text = outbox.model_dump_json(by_alias=True, exclude_defaults=True)
    return f"{signer.sign(_message(obj, text))} {text}"


def _verified(signer: Signer, obj: Obj) -> Outbox | None:
    signature, _, text = (obj["metadata"].get("annotations") or {}).get(names.OUTBOX, "").partition(" ")
    if not text or not signer.accepts(_message(obj, text), signature):
        return None
    try:
        return Outbox.model_validate_json(text)
    except ValidationError:  # a later release wrote it
        return None


def _message(obj: Obj, text: str) -> str:
    return json.dumps([names.OUTBOX, obj["metadata"]["uid"], text])
