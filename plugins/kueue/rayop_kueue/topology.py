"""Turns the topology annotations on a pod template into a pod set's `topologyRequest`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from rayop import HOST_INDEX_LABEL, REPLICA_INDEX_LABEL, PodSet, Workload
from rayop_kueue import api

REQUIRED = api.PREFIX + "podset-required-topology"
PREFERRED = api.PREFIX + "podset-preferred-topology"
UNCONSTRAINED = api.PREFIX + "podset-unconstrained-topology"
GROUP_NAME = api.PREFIX + "podset-group-name"
SLICE_LEVEL = api.PREFIX + "podset-slice-required-topology"
SLICE_SIZE = api.PREFIX + "podset-slice-size"
SLICE_LAYERS = api.PREFIX + "podset-slice-required-topology-constraints"
MODES = (REQUIRED, PREFERRED, UNCONSTRAINED)
KEYS = (*MODES, GROUP_NAME, SLICE_LEVEL, SLICE_SIZE, SLICE_LAYERS)
COPIED_FIELDS = {"required": REQUIRED, "preferred": PREFERRED, "podSetGroupName": GROUP_NAME}


def annotations_of(pod_set: PodSet) -> Mapping[str, str]:
    return {key: text for key, text in pod_set.template["metadata"]["annotations"].items() if key in KEYS}


def is_requested(workload: Workload) -> bool:
    return any(map(annotations_of, workload.pod_sets))


def request(pod_set: PodSet, count: int) -> dict[str, Any] | None:
    """For `count` pods. Raises ValueError, which names the annotation, for what Kueue would refuse."""
    given = annotations_of(pod_set)
    if not given:
        return None
    if len(modes := [key for key in MODES if key in given]) > 1:
        raise ValueError(f"{' and '.join(modes)} exclude each other: keep one")
    if GROUP_NAME in given and REQUIRED not in given and PREFERRED not in given:
        raise ValueError(f"{GROUP_NAME} needs {REQUIRED} or {PREFERRED}")
    fields: dict[str, Any] = {field: given[key] for field, key in COPIED_FIELDS.items() if key in given}
    if UNCONSTRAINED in given:
        if given[UNCONSTRAINED] not in ("true", "false"):
            raise ValueError(f"{UNCONSTRAINED} must be true or false, not {given[UNCONSTRAINED]!r}")
        fields["unconstrained"] = given[UNCONSTRAINED] == "true"
    return fields | _slices(given, pod_set, count) | _ranks(pod_set, count)


def _slices(given: Mapping[str, str], pod_set: PodSet, count: int) -> dict[str, Any]:
    if SLICE_SIZE in given and SLICE_LEVEL not in given:
        raise ValueError(f"{SLICE_SIZE} needs {SLICE_LEVEL}")
    if SLICE_LAYERS in given and SLICE_LEVEL in given:
        raise ValueError(f"{SLICE_LAYERS} and {SLICE_LEVEL} exclude each other: keep one")
    if SLICE_LAYERS in given:
        try:
            return {"podsetSliceRequiredTopologyConstraints": json.loads(given[SLICE_LAYERS])}
        except ValueError as error:
            raise ValueError(f"{SLICE_LAYERS} is not JSON: {error}") from None
    if SLICE_LEVEL not in given:
        return {}
    size = given.get(SLICE_SIZE, str(pod_set.hosts))
    if not size.isdecimal() or int(size) == 0 or count % int(size):
        raise ValueError(f"{SLICE_SIZE} must be a whole number that divides the {count} pods, not {size!r}")
    return {"podSetSliceRequiredTopology": given[SLICE_LEVEL], "podSetSliceSize": int(size)}


def _ranks(pod_set: PodSet, count: int) -> dict[str, Any]:
    """With ranks Kueue fills the slices in the order of the replicas. Without, it takes pods as it lists them."""
    if not pod_set.indexed:
        return {}
    if pod_set.hosts == 1:
        return {"podIndexLabel": REPLICA_INDEX_LABEL}
    return {
        "podIndexLabel": HOST_INDEX_LABEL,
        "subGroupIndexLabel": REPLICA_INDEX_LABEL,
        "subGroupCount": count // pod_set.hosts,
    }


def warnings(workload: Workload, built_in: bool) -> Iterator[str]:
    """For each topology annotation that will not have the effect that its writer expects."""
    for key in KEYS:
        if key in workload.annotations:
            yield f"{key} has no effect on a {workload.kind}: put it on a group's pod template"
    for pod_set in workload.pod_sets:
        given = annotations_of(pod_set)
        if pod_set.hosts == 1 or not (SLICE_LEVEL in given or SLICE_LAYERS in given):
            continue
        size = given.get(SLICE_SIZE, "")
        split = f"a replica of {pod_set.name} may be split between topology domains"
        if built_in:
            yield f"{split}, since Kueue's built-in integration sets no ranks: use externalFrameworks"
        elif not pod_set.indexed:
            yield f"{split}, since its pods have no ranks: turn the feature gate RayMultiHostIndexing on"
        elif size.isdecimal() and int(size) % pod_set.hosts:
            yield f"{split}, since {SLICE_SIZE} is {size} and numOfHosts is {pod_set.hosts}"
