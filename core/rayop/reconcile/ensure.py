"""Brings one owned object to its desired state, and leaves alone the fields that others set.

An annotation holds a digest of what was last applied and the names of its fields. So a field that is no longer wanted
is removed, and one that a default or a webhook set is not. A list is one field: all its items are ours."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from rayop.api import names
from rayop.cache.tables import LAST_APPLIED
from rayop.kube.kinds import Kind, Obj, deleting
from rayop.kube.quantity import Quantity
from rayop.reconcile.plan import Write, create, patch, remove

NEVER_COPIED = {names.APPLIED, LAST_APPLIED, names.SERVICE_RECORD}
"""Annotations that say what was applied to one object, and so would be false on any other."""


@dataclass(frozen=True)
class Desired:
    """An object as it should be, with its digest. A field that was given as None is not set."""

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
        # The digest is a stored format, and covers the nulls.
        return Desired(kind, _without_nulls(obj), names.digest(obj))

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
    """The write that is needed, if any. `existing` must be the owner's.

    With `replace`, an object that was made for another desired state is deleted, and not patched."""
    if existing is None:
        return create(desired.kind, desired.annotated(), owner, **options)
    if deleting(existing):
        return None
    applied_digest, _, applied_fields = applied(existing).partition(" ")
    if applied_digest == desired.digest:
        # Lists that are as admission left them have not drifted, though it may have pruned or added to their items.
        spec_is_as_admitted = "spec" in desired.obj and existing["metadata"].get("generation") == 1
        drift = _drift(existing, desired.obj, compare_lists=not spec_is_as_admitted and not replace)
        return patch(desired.kind, existing, drift, owner, repair=True, **options) if drift else None
    if not applied_digest and _satisfies(existing, desired.obj):
        return None
    if replace:
        return remove(desired.kind, existing, owner, **options)
    try:
        previous_fields = orjson.loads(applied_fields)
    except orjson.JSONDecodeError:  # rayop has not written the object, or the annotation was edited
        previous_fields = {}
    return patch(desired.kind, existing, _with_removals(desired.annotated(), previous_fields), owner, **options)


def _drift(actual: Obj, desired: Obj, compare_lists: bool) -> Obj:
    """The merge patch that restores just those of the desired fields that differ."""
    changes: Obj = {}
    for key, wanted in desired.items():
        found = actual.get(key)
        if found == wanted or (isinstance(wanted, list) and not compare_lists):
            continue
        if isinstance(wanted, dict) and isinstance(found, dict | None):
            if nested := _drift(found or {}, wanted, compare_lists):
                changes[key] = nested
        elif not _satisfies(found, wanted):
            changes[key] = wanted
    return changes


def _field_names(value: Any) -> Any:
    """The tree of keys under `value`, with 0 at each leaf. It is a stored format."""
    if not isinstance(value, dict):
        return 0
    return {key: _field_names(item) for key, item in value.items()}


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


def _without_nulls(value: Any) -> Any:
    if isinstance(value, str):  # most are, and the test for a Mapping is slow
        return value
    if isinstance(value, Mapping):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_without_nulls(item) for item in value]
    return value


def _satisfies(actual: Any, desired: Any) -> bool:
    """Whether `actual` has all that `desired` has. The server drops empty values and respells quantities."""
    if actual == desired or (actual is None and not desired):
        return True
    if isinstance(desired, dict):
        return isinstance(actual, dict) and all(_satisfies(actual.get(key), item) for key, item in desired.items())
    if isinstance(desired, list):
        return isinstance(actual, list) and len(actual) == len(desired) and all(map(_satisfies, actual, desired))
    try:
        return Quantity.parse(actual) == Quantity.parse(desired)
    except ValueError:
        return False
