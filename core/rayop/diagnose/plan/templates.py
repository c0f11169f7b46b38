"""Mistakes inside pod templates that neither the CRDs nor the operator refuse, so they would show only in a pod."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rayop.api.kubernetes_fields import FIELDS
from rayop.config.settings import near
from rayop.diagnose.findings import Level
from rayop.kinds.cluster.validation.misspellings import NO_SUCH_FIELD
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Resources
from rayop.reconcile.problems import Path, Problem

MIN_LIKELY_MEMORY_BYTES = 2**20
STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")
GPU = "nvidia.com/gpu"

Mistakes = Iterator[tuple[Level, Problem]]


def template_mistakes(value: Any, path: Path = ("spec",)) -> Mistakes:
    """In every template under a spec that is otherwise valid."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from template_mistakes(item, (*path, index))
    elif isinstance(value, dict) and path[-1] in ("template", "submitterPodTemplate"):
        yield from _check(value, "PodTemplateSpec", path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from template_mistakes(item, (*path, key))


def _check(value: Any, shape: str, path: Path) -> Mistakes:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _check(item, shape, (*path, index))
    elif isinstance(value, dict):
        known = FIELDS[shape]
        for key, item in value.items():
            if key not in known:
                fix = near(key, known) or "; check its indentation"
                yield "warning", Problem((*path, key), f"{NO_SUCH_FIELD}{fix}")
            elif known[key]:
                yield from _check(item, known[key], (*path, key))
        if shape == "ResourceRequirements":
            yield from _amounts(value, path)
        if shape == "Container" and not value.get("image"):
            yield "warning", Problem(path, "it has no image, so its pod is refused unless a webhook adds one")


def _amounts(resources: Obj, path: Path) -> Mistakes:
    requests, limits = Resources(dig(resources, "requests")), Resources(dig(resources, "limits"))
    for section, amounts in (("requests", requests), ("limits", limits)):
        for name in amounts:
            if mistake := _name_mistake(name) or _amount_mistake(section, name, requests, limits):
                level, text = mistake
                yield level, Problem((*path, section, name), text)


def _name_mistake(name: str) -> tuple[Level, str] | None:
    if "/" not in name and name not in STANDARD_RESOURCES and not name.startswith("hugepages-"):
        fix = f"; did you mean {GPU}?" if "gpu" in name.lower() else near(name, STANDARD_RESOURCES)
        return "error", "Kubernetes has no such resource" + (fix or "; give it a domain and a slash")
    if name.lower() in (GPU, GPU + "s") and name != GPU:
        return "warning", f"no node is likely to have this; did you mean {GPU}?"
    return None


def _amount_mistake(section: str, name: str, requests: Resources, limits: Resources) -> tuple[Level, str] | None:
    amount = requests[name] if section == "requests" else limits[name]
    if section == "requests":
        is_extended_resource = "/" in name and "kubernetes.io/" not in name
        if is_extended_resource and limits.get(name) != amount:
            return "error", f"this resource needs an equal limit: set limits to {amount}"
        if name in limits and amount > limits[name]:
            return "error", f"{amount} is more than its limit of {limits[name]}: raise the limit"
    if name == "memory" and 0 < amount.milli < MIN_LIKELY_MEMORY_BYTES * 1000:
        return "warning", f"{amount} is less than a megabyte: add a unit such as Mi or Gi"
    return None
