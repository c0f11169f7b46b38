"""Tells the edits that need a new cluster from those that do not. The digests are a stored format.

Specs are compared by meaning, since KubeRay and Kueue write them back in Go's form: quantities are respelt, zero
values dropped and empty structs added. Applying the manifest again brings the user's form back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rayop.api import names
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Quantity

DIGEST_CHARS = 8
SIZE_FIELDS = ("replicas", "minReplicas", "maxReplicas", "scaleStrategy")
POD_FIELDS = ("tolerations", "schedulingGates")
"""With SIZE_FIELDS: what is applied to a running cluster."""
IGNORED_FIELDS = ("suspend", "upgradeStrategy", "managedBy", "workerGroupSpecs")
POD_ANNOTATIONS = (names.FT_ENABLED, names.STORAGE_NAMESPACE, names.OWN_COMMAND)
"""A cluster's annotations that shape its pods, as its spec does."""

TEXT_MAPS = ("labels", "annotations", "nodeSelector", "rayStartParams", "matchLabels", "headServiceAnnotations")
"""Their keys are the user's, and an empty value means something."""
QUANTITIES = ("requests", "limits", "overhead", "sizeLimit")
MEANINGFUL_FALSE = (
    "allocateLoadBalancerNodePorts",
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "enableServiceLinks",
    "hostUsers",
    "runAsNonRoot",
)
"""Any other false means the same as an absent field."""
DEFAULTS = {
    "backend": "redis",
    "divisor": "0",
    "numOfHosts": 1,
    "protocol": "TCP",
    **dict.fromkeys(("hostPort", "nodePort", "targetPort", "priority", "initialDelaySeconds", "periodSeconds"), 0),
    **dict.fromkeys(("timeoutSeconds", "successThreshold", "failureThreshold"), 0),
}


def fingerprint(spec: Obj, annotations: Mapping[str, str]) -> tuple[str, ...]:
    """A digest of the head and what all groups share, then one for each worker group in order."""
    shared = {key: value for key, value in spec.items() if key not in IGNORED_FIELDS}
    shared["headGroupSpec"] = _without_in_place_fields(spec.get("headGroupSpec") or {})
    shared["annotations"] = {key: annotations[key] for key in POD_ANNOTATIONS if key in annotations}
    shared["hasAuthOptions"] = spec.get("authOptions") is not None  # even empty, they turn auth on
    groups = map(_without_in_place_fields, spec.get("workerGroupSpecs") or ())
    return tuple(_digest(part) for part in (shared, *groups))


def groups_of(spec: Obj) -> dict[str, Obj]:
    """The head and the worker groups, by the names of their pod sets."""
    workers = {group["groupName"]: group for group in spec.get("workerGroupSpecs") or ()}
    return {names.HEAD_GROUP: spec.get("headGroupSpec") or {}, **workers}


def in_place_digests(spec: Obj) -> dict[str, dict[str, str]]:
    """For each group, a digest of each of SIZE_FIELDS and POD_FIELDS that it sets."""
    digests = {}
    for name, group in groups_of(spec).items():
        values = {field: group.get(field) for field in SIZE_FIELDS}
        values |= {field: dig(group, f"template.spec.{field}") for field in POD_FIELDS}
        digests[name] = {field: _digest(value) for field, value in _normalized(values).items()}
    return digests


def _digest(value: Any) -> str:
    return names.digest(_normalized(value), DIGEST_CHARS)


def _without_in_place_fields(group: Obj) -> Obj:
    pod = {key: value for key, value in dig(group, "template.spec", {}).items() if key not in POD_FIELDS}
    kept = {key: value for key, value in group.items() if key not in SIZE_FIELDS}
    return kept | {"template": {**dig(group, "template", {}), "spec": pod}}


def _normalized(value: Any, key: str = "") -> Any:
    if key in TEXT_MAPS:
        return value
    if key in QUANTITIES:
        return _amounts(value)
    if isinstance(value, list):
        return [_normalized(item) for item in value]
    if not isinstance(value, dict):
        return value
    normal = {name: _normalized(item, name) for name, item in value.items()}
    return {name: item for name, item in normal.items() if not _means_absent(name, item)}


def _means_absent(key: str, value: Any) -> bool:
    if value is False:
        return key not in MEANINGFUL_FALSE
    return value in (None, "", [], {}) or value == DEFAULTS.get(key)


def _amounts(value: Any) -> Any:
    """A quantity, or a map of them, in one spelling."""
    if isinstance(value, dict):
        return {name: _amounts(amount) for name, amount in value.items()}
    try:
        return str(Quantity.parse(value).milli)
    except ValueError:
        return value
