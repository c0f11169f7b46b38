"""What the Recreate upgrade compares. It is a stored format.

It covers what the user wrote that reaches a pod, and nothing that the operator adds: so a later rayop that renders
pods differently restarts none. Should the recipe change, change HASHED_BY too, and heads are stamped afresh."""

from __future__ import annotations

from typing import Any

from rayop.api import names
from rayop.kube.kinds import Obj
from rayop.kube.quantity import Quantity

HASHED_BY = "rayop-1"
OF_GROUP = ("template", "rayStartParams", "resources", "labels")
OF_CLUSTER = ("rayVersion", "enableInTreeAutoscaling", "authOptions", "gcsFaultToleranceOptions")
NOT_IN_PODS = ("idleTimeoutSeconds", "upscalingMode")


def fingerprints(spec: Obj) -> dict[str, str]:
    """One for each group. The head's also covers the fields that all groups share."""
    head = {key: spec["headGroupSpec"].get(key) for key in OF_GROUP} | {
        key: spec.get(key) or None for key in OF_CLUSTER
    }
    if spec.get("enableInTreeAutoscaling"):
        head["autoscalerOptions"] = {k: v for k, v in spec.get("autoscalerOptions", {}).items() if k not in NOT_IN_PODS}
    parts = {names.HEAD_GROUP: head}
    for group in spec.get("workerGroupSpecs", ()):
        parts[group["groupName"]] = {key: group.get(key) for key in OF_GROUP} | {"hosts": group.get("numOfHosts", 1)}
    return {name: names.digest(_essence(part), 8) for name, part in parts.items()}


def _essence(value: Any, key: str = "") -> Any:
    """Without what a CRD's defaults or a Go client's round trip add or respell, nor gates, which Kueue toggles."""
    if isinstance(value, list):
        return [_essence(item) for item in value]
    if not isinstance(value, dict):
        return value
    if key in ("requests", "limits"):
        return {name: _amount(amount) for name, amount in value.items()}
    kept = {k: _essence(v, k) for k, v in value.items() if k != "schedulingGates" and (k, v) != ("protocol", "TCP")}
    return {k: v for k, v in kept.items() if v not in (None, "", [], {}) and (k, v) != ("divisor", "0")}


def _amount(value: Any) -> str:
    try:
        return str(Quantity.parse(value).milli)
    except ValueError:
        return str(value)


def stamp(prints: dict[str, str]) -> dict[str, str]:
    """The head's annotations. KubeRay restamps a head that another version hashed, and restarts nothing."""
    return {
        names.SPEC_HASH: ",".join(f"{name}={text}" for name, text in sorted(prints.items())),
        names.HASHED_BY: HASHED_BY,
    }


def stamped(annotations: Any) -> dict[str, str]:
    """The fingerprints on a head; none if another operator, or another recipe, made them."""
    if annotations.get(names.HASHED_BY) != HASHED_BY:
        return {}
    return dict(part.partition("=")[::2] for part in annotations.get(names.SPEC_HASH, "").split(","))
