"""Applies plugins' edits to templates and children, and keeps the labels that Ray and the operator go by."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rayop.api import names
from rayop.kube.kinds import Obj
from rayop.scheduling.answers import ChildEdit, PodEdit

PROTECTED = frozenset(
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
        names.RECORD,
    }
)


def _metadata(metadata: Mapping[str, Any], edit: PodEdit | ChildEdit, strip: str = "") -> Obj:
    edited = dict(metadata)
    for key, changes in (("labels", edit.labels), ("annotations", edit.annotations)):
        old = metadata.get(key) or {}
        if protected := [name for name in changes if name in PROTECTED and changes[name] != old.get(name)]:
            raise ValueError(f"it may not set {', '.join(protected)}")
        kept = {k: v for k, v in old.items() if not strip or k in PROTECTED or not k.startswith(strip)}
        edited[key] = {**kept, **changes}
    return edited


def edit_template(template: Mapping[str, Any], edit: PodEdit) -> Obj:
    """Raises ValueError for an edit that is not allowed."""
    pod = dict(template["spec"])
    if edit.scheduler_name:
        pod["schedulerName"] = edit.scheduler_name
    if edit.priority_class and not pod.get("priorityClassName"):
        pod["priorityClassName"] = edit.priority_class
    if edit.node_selector:
        pod["nodeSelector"] = {**pod.get("nodeSelector", {}), **edit.node_selector}
    for key, items in (("tolerations", edit.tolerations), ("schedulingGates", [{"name": gate} for gate in edit.gates])):
        for item in items:
            if item not in pod.get(key, ()):
                pod[key] = [*pod.get(key, ()), item]
    return {"metadata": _metadata(template["metadata"], edit), "spec": pod}


def edit_child(obj: Obj, edit: ChildEdit) -> Obj:
    """Raises ValueError for an edit that is not allowed."""
    edited = {**obj, "metadata": _metadata(obj["metadata"], edit, edit.strip)}
    if edit.strip and (template := obj["spec"].get("template")):
        gates = [
            gate for gate in template["spec"].get("schedulingGates", ()) if not gate["name"].startswith(edit.strip)
        ]
        pod = {**template["spec"], "schedulingGates": gates}
        edited["spec"] = {
            **obj["spec"],
            "template": {"metadata": _metadata(template["metadata"], ChildEdit(), edit.strip), "spec": pod},
        }
    return edited
