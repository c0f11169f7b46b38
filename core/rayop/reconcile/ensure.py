"""Brings one owned object to what is wanted, and leaves alone the fields that others set.

An annotation holds a digest of what was last applied and the names of its fields. So the server's defaults are never
taken for a difference, and a field that is no longer wanted is removed."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from rayop.api import names
from rayop.cache.store import LAST_APPLIED
from rayop.kube.kinds import Kind, Obj, deleting
from rayop.kube.quantity import Quantity
from rayop.reconcile.plan import Write, create, patch, remove

NEVER_COPIED = {names.APPLIED, LAST_APPLIED}


@dataclass(frozen=True)
class Wanted:
    kind: Kind
    obj: Obj
    digest: str

    @staticmethod
    def of(kind: Kind, obj: Mapping[str, Any]) -> Wanted:
        meta = obj["metadata"]
        if (given := meta.get("annotations") or {}).keys() & NEVER_COPIED:
            obj = {
                **obj,
                "metadata": {**meta, "annotations": {k: v for k, v in given.items() if k not in NEVER_COPIED}},
            }
        return Wanted(kind, dict(obj), names.digest(obj))

    @property
    def name(self) -> str:
        return str(self.obj["metadata"]["name"])

    def stamped(self) -> Obj:
        fields = {key: _names(value) for key, value in self.obj.items() if isinstance(value, dict)}
        meta = self.obj["metadata"]
        annotations = {**meta.get("annotations", {}), names.APPLIED: f"{self.digest} {orjson.dumps(fields).decode()}"}
        return {**self.obj, "metadata": {**meta, "annotations": annotations}}


def applied(obj: Mapping[str, Any]) -> str:
    """Empty for an object that rayop has not written."""
    return str((obj["metadata"].get("annotations") or {}).get(names.APPLIED, ""))


def ensure(wanted: Wanted, existing: Obj | None, owner: Obj, replace: bool = False, **options: Any) -> Write | None:
    """The write that is needed, if any. `existing` must be the owner's."""
    if existing is None:
        return create(wanted.kind, _without_nulls(wanted.stamped()), owner, **options)
    digest, _, fields = applied(existing).partition(" ")
    # Admission and pruning may alter the items of a list for good, so where there is a digest, it speaks for lists.
    if deleting(existing) or (digest in ("", wanted.digest) and _holds(existing, wanted.obj, lists=not digest)):
        return None
    if replace:
        return remove(wanted.kind, existing, owner, **options)
    before = {}
    with contextlib.suppress(orjson.JSONDecodeError):
        before = orjson.loads(fields)
    return patch(wanted.kind, existing, _nulling(wanted.stamped(), before), owner, **options)


def _names(value: Any) -> Any:
    return {key: _names(item) for key, item in value.items() if item is not None} if isinstance(value, dict) else 0


def _nulling(wanted: Obj, before: Any) -> Obj:
    if not isinstance(before, dict):
        return wanted
    gone = {key: _nulling({}, names) if key in ("labels", "annotations") else None for key, names in before.items()}
    return gone | {key: _nulling(v, before.get(key)) if isinstance(v, dict) else v for key, v in wanted.items()}


def _without_nulls(value: Obj) -> Obj:
    return {
        key: _without_nulls(item) if isinstance(item, dict) else item for key, item in value.items() if item is not None
    }


def _holds(actual: Any, wanted: Any, lists: bool) -> bool:
    if actual == wanted or (actual is None and not wanted):
        return True
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(_holds(actual.get(key), item, lists) for key, item in wanted.items())
    if isinstance(wanted, list | tuple):
        alike = isinstance(actual, list) and len(actual) == len(wanted)
        return not lists or (alike and all(_holds(*pair, lists) for pair in zip(actual, wanted, strict=True)))
    try:
        return Quantity.parse(actual) == Quantity.parse(wanted)
    except ValueError:
        return False
