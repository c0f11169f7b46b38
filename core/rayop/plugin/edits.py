"""Applies plugins' edits to templates and children, and keeps the labels that Ray and the operator go by."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rayop.api import names
from rayop.kube.kinds import Obj
from rayop.plugin.answers import ChildEdit, PodEdit
from rayop.plugin.labels import EACH_REPLICA
from rayop.plugin.pod_patch import patched_spec

PROTECTED_KEYS = frozenset(
    {
        names.CLUSTER,
        names.NODE_TYPE,
        names.GROUP,
        names.IDENTIFIER,
        names.IS_RAY_NODE,
        names.REPLICA_INDEX,
        names.REPLICA_NAME,
        names.HOST_INDEX,
        names.ORIGIN_NAME,
        names.ORIGIN_KIND,
        names.SUBMISSION_MODE,
        names.APP,
        names.CREATED_BY,
        *names.OF_ONE_OBJECT,
    }
)
"""The labels and annotations that no plugin may change or strip."""


def edit_template(template: Mapping[str, Any], edit: PodEdit) -> Obj:
    """An edited copy. Raises ValueError for an edit that is not allowed."""
    spec = patched_spec(template["spec"], edit.spec) if edit.spec else dict(template["spec"])
    if edit.scheduler_name:
        spec["schedulerName"] = edit.scheduler_name
    if edit.priority_class and not spec.get("priorityClassName"):
        spec["priorityClassName"] = edit.priority_class
    if edit.node_selector:
        spec["nodeSelector"] = {**spec.get("nodeSelector", {}), **edit.node_selector}
    if edit.without_gates and (gates := spec.get("schedulingGates")):
        spec["schedulingGates"] = [gate for gate in gates if gate["name"] not in edit.without_gates]
    _add_missing(spec, "tolerations", edit.tolerations)
    _add_missing(spec, "schedulingGates", [{"name": gate} for gate in edit.gates])
    return {"metadata": _edit_metadata(template["metadata"], edit), "spec": spec}


def varies_by_replica(edit: PodEdit) -> bool:
    return any(EACH_REPLICA in value for value in (*edit.labels.values(), *edit.annotations.values()))


def for_replica(metadata: Mapping[str, Any], index: str) -> Obj:
    """A template's metadata, with the replica's index in place of `EACH_REPLICA`."""
    filled = dict(metadata)
    for field in ("labels", "annotations"):
        if pairs := metadata.get(field):
            filled[field] = {key: value.replace(EACH_REPLICA, index) for key, value in pairs.items()}
    return filled


def edit_child(obj: Obj, edit: ChildEdit) -> Obj:
    """An edited copy. Raises ValueError for an edit that is not allowed."""
    edited = {**obj, "metadata": _edit_metadata(obj["metadata"], edit, edit.strip)}
    if edit.strip and (template := obj["spec"].get("template")):
        edited["spec"] = {**obj["spec"], "template": _strip_template(template, edit.strip)}
    return edited


def _add_missing(spec: Obj, key: str, items: Sequence[Mapping[str, Any]]) -> None:
    for item in items:
        if item not in spec.get(key, ()):
            spec[key] = [*spec.get(key, ()), item]  # a new list, since the old one is shared with the template


def _strip_template(template: Obj, prefix: str) -> Obj:
    spec = template["spec"]
    gates = [gate for gate in spec.get("schedulingGates", ()) if not gate["name"].startswith(prefix)]
    metadata = _edit_metadata(template["metadata"], ChildEdit(), prefix)
    return {"metadata": metadata, "spec": {**spec, "schedulingGates": gates}}


def _edit_metadata(metadata: Mapping[str, Any], edit: PodEdit | ChildEdit, strip_prefix: str = "") -> Obj:
    return {
        **metadata,
        "labels": _edit_map(metadata.get("labels") or {}, edit.labels, strip_prefix),
        "annotations": _edit_map(metadata.get("annotations") or {}, edit.annotations, strip_prefix),
    }


def _edit_map(old: Mapping[str, str], changes: Mapping[str, str], strip_prefix: str) -> dict[str, str]:
    if forbidden := [key for key in changes if key in PROTECTED_KEYS and changes[key] != old.get(key)]:
        raise ValueError(f"it may not set {', '.join(forbidden)}")
    if strip_prefix:
        old = {key: value for key, value in old.items() if key in PROTECTED_KEYS or not key.startswith(strip_prefix)}
    return {**old, **changes}
