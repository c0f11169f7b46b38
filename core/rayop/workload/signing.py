"""Signs what a record says of quota, since whoever may edit a workload may also edit its annotations.

A signature covers the plugins, the grants and the releases, and ties them to one object and one attempt. An edit of the
other fields costs only the workload's owner."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import NamedTuple

from rayop.kube.kinds import Obj
from rayop.reconcile.signer import Signer
from rayop.reconcile.world import World
from rayop.workload.record import Record, recorded_workload, stored_record


class StoredRecord(NamedTuple):
    found: Record | None
    """What the object's annotation holds."""
    record: Record | None
    """What to go by. If someone has removed, forged or rolled back the annotation, it is the last good one seen."""
    trusted: bool
    """If not, the record has no grants or releases, and its plugins must be worked out again."""


def read_record(world: World, obj: Obj, workload_uid: str) -> StoredRecord:
    """With no signer, as in `rayop explain`, the record is taken as it is."""
    found = stored_record(obj, workload_uid)
    if world.signer is None:
        return StoredRecord(found, found, trusted=found is not None)
    uid, last = world.last_trusted.get(obj["kind"], ("", None))
    if last and (uid != obj["metadata"]["uid"] or last.of != workload_uid):
        last = None
    if found and (found is last or _is_genuine(world.signer, obj, found, last)):
        world.last_trusted[obj["kind"]] = obj["metadata"]["uid"], found
        return StoredRecord(found, found, trusted=True)
    if last:
        return StoredRecord(found, last, trusted=True)
    return StoredRecord(found, found and found.replace(grants={}, released=()), trusted=False)


def _is_genuine(signer: Signer, obj: Obj, found: Record, last: Record | None) -> bool:
    return signer.accepts(_message(obj, found), found.signature) and (last is None or found.serial >= last.serial)


def signed(world: World, obj: Obj, record: Record) -> Record:
    """The record, with a new serial number and signature if what they cover has changed."""
    if (signer := world.signer) is None:
        return record
    return world.memo(
        ("signed", obj["kind"]), (obj["metadata"]["name"], record), lambda: signed_by(signer, obj, record)
    )


def signed_by(signer: Signer, obj: Obj, record: Record) -> Record:
    if record.signature == signer.sign(_message(obj, record)):
        return record
    record = record.replace(serial=record.serial + 1)
    return record.replace(signature=signer.sign(_message(obj, record)))


def signer_with_new_key(key: bytes, existing: Iterable[Obj]) -> Signer:
    """No earlier record can have been signed with this key, so those are taken as they are."""
    signer = Signer(key)
    records = ((obj, stored_record(obj, recorded_workload(obj))) for obj in existing)
    return Signer(key, frozenset(signer.sign(_message(obj, record)) for obj, record in records if record))


def _message(obj: Obj, record: Record) -> str:
    grants = {name: [grant.line, grant.requests] for name, grant in record.grants.items()}
    subject = [obj["kind"], obj["metadata"]["name"], record.of, record.key, record.serial]
    released = [record.released] if record.released else []  # so that a record with none keeps its signature
    return json.dumps([*subject, record.edit, record.admissions, record.placement, grants, *released], sort_keys=True)
