"""Signs what a record says of quota, since whoever may edit a workload may also edit its annotations.

A signature covers the plugins and the grants, and ties them to one object and one attempt. An edit of the other fields
costs only the workload's owner."""

from __future__ import annotations

import hmac
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rayop.kube.kinds import Obj
from rayop.reconcile.record import Record, recorded_workload, stored_record

SIGNATURE_CHARS = 32


@dataclass(frozen=True)
class Signer:
    key: bytes
    inherited: frozenset[str] = frozenset()
    """The signatures that are due to the records that existed when the key was made."""

    @staticmethod
    def with_new_key(key: bytes, existing: Iterable[Obj]) -> Signer:
        """No earlier record can have been signed with this key, so those are taken as they are."""
        signer = Signer(key)
        records = ((obj, stored_record(obj, recorded_workload(obj))) for obj in existing)
        return Signer(key, frozenset(signer.signature(obj, record) for obj, record in records if record))

    def signature(self, obj: Obj, record: Record) -> str:
        grants = {name: [grant.line, grant.requests] for name, grant in record.grants.items()}
        subject = [obj["kind"], obj["metadata"]["name"], record.of, record.key, record.serial]
        message = json.dumps([*subject, record.edit, record.admissions, record.placement, grants], sort_keys=True)
        return hmac.digest(self.key, message.encode(), "sha256").hex()[:SIGNATURE_CHARS]

    def trusts(self, obj: Obj, record: Record) -> bool:
        due = self.signature(obj, record)
        return hmac.compare_digest(due.encode(), record.signature.encode()) or due in self.inherited

    def sign(self, obj: Obj, record: Record) -> Record:
        """The record, with a new serial number and signature if what they cover has changed."""
        if record.signature == self.signature(obj, record):
            return record
        record = record.replace(serial=record.serial + 1)
        return record.replace(signature=self.signature(obj, record))


class StoredRecord(NamedTuple):
    found: Record | None
    """What the object's annotation holds."""
    record: Record | None
    """What to go by. If someone has removed, forged or rolled back the annotation, it is the last good one seen."""
    trusted: bool
    """If not, the record has no grants, and its plugins must be worked out again."""


class Records:
    """Reads and signs one workload's records. With no signer, as in `rayop explain`, each is taken as it is."""

    def __init__(self, signer: Signer | None = None) -> None:
        self._signer = signer
        self._last_trusted: dict[str, tuple[str, Record]] = {}
        """By kind, with the object's UID."""

    def __bool__(self) -> bool:
        return bool(self._last_trusted)

    def read(self, obj: Obj, workload_uid: str) -> StoredRecord:
        found = stored_record(obj, workload_uid)
        if self._signer is None:
            return StoredRecord(found, found, trusted=found is not None)
        uid, last = self._last_trusted.get(obj["kind"], ("", None))
        if last and (uid != obj["metadata"]["uid"] or last.of != workload_uid):
            last = None
        if found and (found is last or self._is_genuine(obj, found, last)):
            self._last_trusted[obj["kind"]] = obj["metadata"]["uid"], found
            return StoredRecord(found, found, trusted=True)
        if last:
            return StoredRecord(found, last, trusted=True)
        return StoredRecord(found, found and found.replace(grants={}), trusted=False)

    def _is_genuine(self, obj: Obj, found: Record, last: Record | None) -> bool:
        assert self._signer is not None
        return self._signer.trusts(obj, found) and (last is None or found.serial >= last.serial)

    def sign(self, obj: Obj, record: Record) -> Record:
        return self._signer.sign(obj, record) if self._signer else record
