"""Room for the record among a workload's annotations, whose total size the API server limits.

A workload starts only if it leaves enough. If that is taken later, the record gives way, so that it can still end."""

from __future__ import annotations

from collections.abc import Iterator

from rayop.api import names
from rayop.cache.tables import DROPPED_BYTES
from rayop.kube.kinds import MAX_ANNOTATION_BYTES, Obj, annotation_bytes
from rayop.reconcile.problems import Problem
from rayop.workload.record import Record

RESERVED_BYTES = 4096


def _room(obj: Obj) -> int:
    meta = obj["metadata"]
    others = {**(meta.get("annotations") or {}), names.RECORD: ""}
    return MAX_ANNOTATION_BYTES - annotation_bytes(others) - int(meta.get(DROPPED_BYTES, 0))


def spare_room(obj: Obj, key: str) -> int:
    """How long that annotation may be. It takes none of the room that is reserved, and none that the record now has."""
    annotations = obj["metadata"].get("annotations") or {}
    own = annotation_bytes({key: annotations[key]}) if key in annotations else 0
    record = len(annotations.get(names.RECORD, "").encode())
    return _room(obj) + own - len(key) - record - RESERVED_BYTES


def room_problems(obj: Obj) -> Iterator[Problem]:
    if (missing := RESERVED_BYTES - _room(obj)) > 0:
        text = (
            f"they leave too little of the API server's 256 KiB for {names.RECORD}: shorten them by {missing:,} bytes, "
            "or use `kubectl apply --server-side` if the largest is kubectl's"
        )
        yield Problem(("metadata", "annotations"), text, unused=True)


def fitted(obj: Obj, record: Record, before: Record) -> Record | None:
    """The record to store, with as much of its history as fits. None if the pass must do without storing it.

    One that is too large is still returned if it sends the job or takes a grant: neither may happen unrecorded."""
    room = _room(obj)
    while len(record.dump().encode()) > room:
        if not record.history:
            takes_grant = bool(record.grants) and record.grants != before.grants
            return record if takes_grant or (record.sent and not before.sent) else None
        record = record.replace(history=record.history[1:])
    return record
