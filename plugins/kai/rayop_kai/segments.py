"""Subgroups below a worker group's own, which place each replica whole and keep each segment to one topology domain.

    workers                      the group: needs its minimum of segments
      workers-segment-0          a segment: has the topology, and needs all its replicas
        workers-replica-0        a replica: has the pods, and needs `numOfHosts` of them

Where a segment is one replica, as it usually is, the replica stands in its place. They need KAI 0.15."""

import math
from collections.abc import Iterator, Mapping

from rayop import EACH_REPLICA, PodSet, dns_label

SIZE = "kai.scheduler/segment-size"
LEVELS = {
    "requiredTopologyLevel": "kai.scheduler/segment-topology-required-placement",
    "preferredTopologyLevel": "kai.scheduler/segment-topology-preferred-placement",
}
MAX_PREFIX_CHARS = 48
"""With `-replica-` and an index, a name still fits a label's value."""
MAX_SIZE_DIGITS = 6

Subgroup = dict[str, object]


def _annotations(pod_set: PodSet) -> Mapping[str, str]:
    annotations: Mapping[str, str] = pod_set.template["metadata"].get("annotations", {})
    return annotations


def levels(pod_set: PodSet) -> dict[str, str]:
    """The fields of the topology constraint that the template asks for each segment."""
    annotations = _annotations(pod_set)
    return {field: annotations[key] for field, key in LEVELS.items() if annotations.get(key)}


def asked_for(pod_set: PodSet) -> bool:
    return pod_set.role == "worker" and (SIZE in _annotations(pod_set) or bool(levels(pod_set)))


def problem(pod_set: PodSet) -> str:
    size = _annotations(pod_set).get(SIZE, str(pod_set.hosts))
    if size.isdecimal() and len(size) <= MAX_SIZE_DIGITS and int(size) and not int(size) % pod_set.hosts:
        return ""
    return f"{SIZE} of group {pod_set.name} must be a multiple of its numOfHosts, {pod_set.hosts}, not {size!r}"


def replica_name(pod_set: PodSet, index: int | str = EACH_REPLICA) -> str:
    return f"{dns_label(pod_set.name, MAX_PREFIX_CHARS)}-replica-{index}"


def subgroups(pod_set: PodSet, group: Subgroup, topology: str, listed: int) -> Iterator[Subgroup]:
    """`group` as a parent, and all below it. `listed` replicas stay, since a pod may keep a high index as others go."""
    size = _annotations(pod_set).get(SIZE) if not problem(pod_set) else None
    per_segment = int(size or pod_set.hosts) // pod_set.hosts
    needed = pod_set.minimum // pod_set.hosts
    # A new replica takes the lowest free index, so there is none above the number of replicas.
    replicas = max(math.ceil(max(pod_set.count, pod_set.holding) / pod_set.hosts), listed, 1)
    constraint = {"topologyConstraint": {"topology": topology, **levels(pod_set)}} if levels(pod_set) else {}
    parent = {key: value for key, value in group.items() if key != "minMember"}
    yield {**parent, "minSubGroup": math.ceil(needed / per_segment)}
    for first in range(0, replicas, per_segment):
        if per_segment == 1:
            yield {
                "name": replica_name(pod_set, first),
                "parent": group["name"],
                "minMember": pod_set.hosts,
                **constraint,
            }
            continue
        segment = f"{dns_label(pod_set.name, MAX_PREFIX_CHARS)}-segment-{first // per_segment}"
        members = range(first, min(first + per_segment, replicas))
        # The minimum may end inside a segment, and then the rest of that segment is spare.
        required = min(len(members), needed - first) if first < needed else len(members)
        yield {"name": segment, "parent": group["name"], "minSubGroup": required, **constraint}
        for index in members:
            yield {"name": replica_name(pod_set, index), "parent": segment, "minMember": pod_set.hosts}
