"""What the Recreate upgrade compares. It is a stored format.

It covers what the user wrote that reaches a pod, and nothing that the operator adds: so a later rayop that renders
pods differently restarts none. Should the recipe change, change HASHED_BY too, and heads are stamped afresh."""

from __future__ import annotations

from typing import Any

from rayop.api import names
from rayop.kube.kinds import Obj
from rayop.kube.quantity import Quantity

HASHED_BY = "rayop-1"
GROUP_FIELDS = ("template", "rayStartParams", "resources", "labels")
CLUSTER_FIELDS = (
    "rayVersion",
    "enableInTreeAutoscaling",
    "authOptions",
    "gcsFaultToleranceOptions",
    "historyServerOptions",
)
AUTOSCALER_FIELDS_NOT_IN_PODS = ("idleTimeoutSeconds", "upscalingMode")
DIGEST_CHARS = 8


def fingerprints(spec: Obj) -> dict[str, str]:
    """One for each group. The head's also covers the fields that all groups share."""
    head = {key: spec["headGroupSpec"].get(key) for key in GROUP_FIELDS}
    head |= {key: spec.get(key) or None for key in CLUSTER_FIELDS}
    if spec.get("enableInTreeAutoscaling"):
        options = spec.get("autoscalerOptions", {})
        head["autoscalerOptions"] = {key: options[key] for key in options if key not in AUTOSCALER_FIELDS_NOT_IN_PODS}
    parts = {names.HEAD_GROUP: head}
    for group in spec.get("workerGroupSpecs", ()):
        worker = {key: group.get(key) for key in GROUP_FIELDS}
        worker["hosts"] = group.get("numOfHosts", 1)
        parts[group["groupName"]] = worker
    return {name: names.digest(_normalized(part), DIGEST_CHARS) for name, part in parts.items()}


def _normalized(value: Any, key: str = "") -> Any:
    """Without what a CRD's defaults or a Go client's round trip add or respell, nor gates, which Kueue toggles."""
    if isinstance(value, list):
        return [_normalized(item) for item in value]
    if not isinstance(value, dict):
        return value
    if key in ("requests", "limits"):
        return {name: _amount(amount) for name, amount in value.items()}
    kept = {}
    for name, item in value.items():
        if name == "schedulingGates":
            continue
        normal = _normalized(item, name)
        is_empty = normal in (None, "", [], {})
        is_default = (name, normal) in (("protocol", "TCP"), ("divisor", "0"))
        if not is_empty and not is_default:
            kept[name] = normal
    return kept


def _amount(value: Any) -> str:
    try:
        return str(Quantity.parse(value).milli)
    except ValueError:
        return str(value)


def stamp(by_group: dict[str, str]) -> dict[str, str]:
    """The head's annotations. KubeRay restamps a head that another version hashed, and restarts nothing."""
    return {
        names.SPEC_HASH: ",".join(f"{name}={text}" for name, text in sorted(by_group.items())),
        names.HASHED_BY: HASHED_BY,
    }


def stamped(annotations: Any) -> dict[str, str]:
    """The fingerprints on a head; none if another operator, or another recipe, made them."""
    if annotations.get(names.HASHED_BY) != HASHED_BY:
        return {}
    by_group = {}
    for part in annotations.get(names.SPEC_HASH, "").split(","):
        group, _, digest = part.partition("=")
        by_group[group] = digest
    return by_group
