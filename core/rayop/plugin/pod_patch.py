"""Applies `PodEdit.spec`: a merge patch that adds to the lists of a pod, so that it loses nothing of the user's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from rayop.api import shapes
from rayop.api.kubernetes_fields import unknown_kubernetes_fields
from rayop.config.settings import complaint
from rayop.kube.kinds import Obj
from rayop.wording import field_name

MERGE_KEYS = {
    "containers": ("name",),
    "initContainers": ("name",),
    "env": ("name",),
    "volumes": ("name",),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "ports": ("containerPort",),
    "claims": ("name",),
    "resourceClaims": ("name",),
    "imagePullSecrets": ("name",),
    "schedulingGates": ("name",),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
}
"""The lists whose items merge, and the fields that tell their items apart."""
ONE_SOURCE = ("env", "volumes", "resourceClaims")
"""An item of these has one source, such as `value` or `valueFrom`. The patch's takes the place of any other."""
APPENDED = (
    "tolerations",
    "envFrom",
    "readinessGates",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
)
NEVER_REMOVED = ("containers", "schedulingGates")


def patched_spec(spec: Mapping[str, Any], patch: Mapping[str, Any]) -> Obj:
    """Changes neither argument. Raises ValueError, naming the field, for a patch that is a mistake."""
    for unknown in unknown_kubernetes_fields(patch, "PodSpec", ("spec",)):
        if unknown.correction:
            raise ValueError(f"its PodEdit sets {field_name(unknown.path)}, which a pod lacks: {unknown.correction}")
    for key in NEVER_REMOVED:
        if key in patch and patch[key] is None:
            raise ValueError(f"it may not remove spec.{key}")
    merged: Obj = _merge(spec, patch)
    try:
        shapes.PodSpec.model_validate(merged)
    except ValidationError as errors:
        fault = complaint(errors.errors()[0], shapes.PodSpec, quote=False)
        raise ValueError(f"its PodEdit has an invalid spec.{fault}") from None
    _check_added_containers(spec, merged)
    return merged


def container_names(spec: Mapping[str, Any]) -> list[str]:
    return [container["name"] for key in ("initContainers", "containers") for container in spec.get(key) or ()]


def _check_added_containers(spec: Mapping[str, Any], merged: Obj) -> None:
    for key in ("initContainers", "containers"):
        present = [container["name"] for container in spec.get(key) or ()]
        for container in merged.get(key, ()):
            if container["name"] not in present and not container.get("image"):
                fix = f"to change one of the pod's {key}, use its name ({', '.join(present) or 'it has none'})"
                raise ValueError(f"its PodEdit adds the container {container['name']} with no image: {fix}")


def _merge(old: Any, patch: Any, field: str = "") -> Any:
    if isinstance(patch, list):
        return _merge_list(old if isinstance(old, list) else [], patch, field)
    if not isinstance(patch, dict):
        return patch
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value, key)
    return merged


def _merge_list(old: list[Any], patch: list[Any], field: str) -> list[Any]:
    if field in MERGE_KEYS:
        return _merge_by_key(old, patch, field)
    if field in APPENDED:
        return _union(old, patch)
    if field == "nodeSelectorTerms" and old and patch:
        # A node need match only one term. So for both lists to hold, each term is paired with each of the other's.
        return _union([], [_both_terms(ours, theirs) for theirs in old for ours in patch])
    return patch


def _merge_by_key(old: list[Obj], patch: list[Any], field: str) -> list[Obj]:
    """New items go last, so Ray's container stays the first."""
    keys, merged = MERGE_KEYS[field], list(old)
    for item in patch:
        if not isinstance(item, dict) or not all(item.get(key) for key in keys):
            raise ValueError(f"its PodEdit has an item of {field} with no {' or no '.join(keys)}")
        matches = [index for index, other in enumerate(merged) if all(other.get(key) == item[key] for key in keys)]
        for index in matches:
            kept = {key: value for key, value in merged[index].items() if key in item or field not in ONE_SOURCE}
            merged[index] = _merge(kept, item)
        if not matches:
            merged.append(_merge({}, item))
    return merged


def _both_terms(ours: Any, theirs: Obj) -> Obj:
    if not isinstance(ours, dict) or not all(isinstance(rules, list) for rules in ours.values()):
        raise ValueError("its PodEdit has an item of nodeSelectorTerms that is not a dict of lists")
    if not any(ours.values()) or not any(theirs.values()):
        return {}  # an empty term matches no node
    return {key: _union(theirs.get(key) or (), ours.get(key, ())) for key in {**theirs, **ours}}


def _union(old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
    merged = list(old)
    for item in new:
        if item not in merged:
            merged.append(item)
    return merged
