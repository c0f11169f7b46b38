"""Brings one owned object to its desired state, and leaves alone the fields that others set.

An annotation holds a digest of what was last applied and the names of its fields. So the server's defaults are never
taken for a difference, and a field that is no longer wanted is removed."""

from __future__ import annotations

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
"""Annotations that say what was applied to one object, and so would be false on any other."""


@dataclass(frozen=True)
class Desired:
    """An object as it should be, with its digest. A field set to None should be absent."""

    kind: Kind
    obj: Obj
    digest: str

    @staticmethod
    def of(kind: Kind, obj: Mapping[str, Any]) -> Desired:
        meta = obj["metadata"]
        annotations = meta.get("annotations") or {}
        if annotations.keys() & NEVER_COPIED:
            copied = {key: text for key, text in annotations.items() if key not in NEVER_COPIED}
            obj = {**obj, "metadata": {**meta, "annotations": copied}}
        return Desired(kind, dict(obj), names.digest(obj))

    @property
    def name(self) -> str:
        return str(self.obj["metadata"]["name"])

    def annotated(self) -> Obj:
        """The object with the annotation that says what was applied."""
        fields = {key: _field_names(value) for key, value in self.obj.items() if isinstance(value, dict)}
        meta = self.obj["metadata"]
        annotations = {**meta.get("annotations", {}), names.APPLIED: f"{self.digest} {orjson.dumps(fields).decode()}"}
        return {**self.obj, "metadata": {**meta, "annotations": annotations}}


def applied(obj: Mapping[str, Any]) -> str:
    """The annotation that says what was last applied. Empty for an object that rayop has not written."""
    return str((obj["metadata"].get("annotations") or {}).get(names.APPLIED, ""))


def ensure(desired: Desired, existing: Obj | None, owner: Obj, replace: bool = False, **options: Any) -> Write | None:
    """The write that is needed, if any. `existing` must be the owner's. With `replace`, one that differs is deleted."""
    if existing is None:
        return create(desired.kind, _without_nulls(desired.annotated()), owner, **options)
    applied_digest, _, applied_fields = applied(existing).partition(" ")
    if deleting(existing) or _is_up_to_date(existing, desired, applied_digest):
        return None
    if replace:
        return remove(desired.kind, existing, owner, **options)
    try:
        previous_fields = orjson.loads(applied_fields)
    except orjson.JSONDecodeError:  # rayop has not written the object, or the annotation was edited
        previous_fields = {}
    return patch(desired.kind, existing, _with_removals(desired.annotated(), previous_fields), owner, **options)


def _is_up_to_date(existing: Obj, desired: Desired, applied_digest: str) -> bool:
    if not applied_digest:
        return _satisfies(existing, desired.obj, compare_lists=True)
    # Admission and pruning may alter the items of a list for good, so the digest stands in for comparing lists.
    return applied_digest == desired.digest and _satisfies(existing, desired.obj, compare_lists=False)


def _field_names(value: Any) -> Any:
    """The tree of keys under `value`, with 0 at each leaf. It is a stored format."""
    if not isinstance(value, dict):
        return 0
    return {key: _field_names(item) for key, item in value.items() if item is not None}


def _with_removals(desired: Obj, previous_fields: Any) -> Obj:
    """A merge patch that sets `desired`, and removes the fields that were applied before and are not in it."""
    if not isinstance(previous_fields, dict):
        return desired
    changes: Obj = {}
    for key, subfields in previous_fields.items():
        # Others add labels and annotations too, so ours are removed one by one.
        changes[key] = _with_removals({}, subfields) if key in ("labels", "annotations") else None
    for key, value in desired.items():
        changes[key] = _with_removals(value, previous_fields.get(key)) if isinstance(value, dict) else value
    return changes


def _without_nulls(value: Obj) -> Obj:
    return {
        key: _without_nulls(item) if isinstance(item, dict) else item for key, item in value.items() if item is not None
    }


def _satisfies(actual: Any, desired: Any, compare_lists: bool) -> bool:
    """Whether `actual` has all that `desired` has. The server drops empty values and respells quantities."""
    if actual == desired or (actual is None and not desired):
        return True
    if isinstance(desired, dict):
        if not isinstance(actual, dict):
            return False
        return all(_satisfies(actual.get(key), item, compare_lists) for key, item in desired.items())
    if isinstance(desired, list | tuple):
        if not compare_lists:
            return True
        if not isinstance(actual, list) or len(actual) != len(desired):
            return False
        return all(_satisfies(*pair, compare_lists) for pair in zip(actual, desired, strict=True))
    try:
        return Quantity.parse(actual) == Quantity.parse(desired)
    except ValueError:
        return False
