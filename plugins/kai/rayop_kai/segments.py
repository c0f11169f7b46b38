"""Subgroups below a worker group's own, which keep each segment to one topology domain.

    workers                      the group: needs all its segments
      workers-segment-0          a segment: has the topology, and needs all its replicas
        workers-replica-0        a replica: has the pods, and needs `numOfHosts` of them, or none if it is spare

Where a segment is one replica, as it usually is, the replica stands in its place. They need KAI 0.15.

KAI evicts a whole gang once any subgroup with pods of its own has been under its `minMember` for a minute, whatever its
parent's `minSubGroup` says. So only a replica that is sure to exist may have a minimum."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass

from rayop import EACH_REPLICA, Ensure, Intent, Keep, Object, PodSet, Workload, dig, digest, dns_label

SIZE = "kai.scheduler/segment-size"
LEVELS = {
    "requiredTopologyLevel": "kai.scheduler/segment-topology-required-placement",
    "preferredTopologyLevel": "kai.scheduler/segment-topology-preferred-placement",
}
FINGERPRINT = "rayop.io/subgroups-of"
"""On the PodGroup: a digest of all that its subgroups were made from."""
MAX_PREFIX_CHARS = 48
"""With `-replica-` and an index, a name still fits a label's value."""
MAX_SIZE_DIGITS = 6
MAX_REPLICAS_BEYOND_LIMIT = 100
"""How many replicas are listed beyond those that an admission plugin allows."""

Subgroup = dict[str, object]


@dataclass(frozen=True)
class Layout:
    """All that a group's lower subgroups depend on."""

    group: str
    hosts: int
    replicas: int
    """How many are listed."""
    needed: int
    """How many of them, from index 0, have a minimum."""
    per_segment: int
    constraint: tuple[tuple[str, str], ...]

    @property
    def segments(self) -> int:
        return math.ceil(self.replicas / self.per_segment)

    @property
    def subgroups(self) -> int:
        """How many lie below the group's own."""
        return self.replicas + (self.segments if self.per_segment > 1 else 0)


def top_level(pod_group: Object | None) -> dict[str, Object]:
    """The subgroups of whole pod sets, by name. They are listed first, so this does not walk the replicas."""
    subgroups = dig(pod_group, "spec.subGroups", ())
    return {each["name"]: each for each in itertools.takewhile(lambda each: "parent" not in each, subgroups)}


def levels(pod_set: PodSet) -> dict[str, str]:
    """The fields of the topology constraint that the template asks for each segment."""
    annotations = _annotations(pod_set)
    return {field: annotations[key] for field, key in LEVELS.items() if annotations.get(key)}


def asked_for(pod_set: PodSet) -> bool:
    return pod_set.role == "worker" and (SIZE in _annotations(pod_set) or bool(levels(pod_set)))


def is_split(pod_set: PodSet, pod_group: Object | None) -> bool:
    """Whether each replica has a subgroup. Pods name theirs, so a group that has pods stays as it is."""
    listed = top_level(pod_group).get(dns_label(pod_set.name))
    if listed and pod_set.holding:
        return "minMember" not in listed
    return pod_set.indexed and asked_for(pod_set)


def problem(pod_set: PodSet) -> str:
    size = _annotations(pod_set).get(SIZE, str(pod_set.hosts))
    if size.isdecimal() and len(size) <= MAX_SIZE_DIGITS and int(size) and not int(size) % pod_set.hosts:
        return ""
    return f"{SIZE} of group {pod_set.name} must be a multiple of its numOfHosts, {pod_set.hosts}, not {size!r}"


def replica_name(group: str, index: int | str = EACH_REPLICA) -> str:
    return f"{dns_label(group, MAX_PREFIX_CHARS)}-replica-{index}"


def listed_annotation(group: str) -> str:
    """Where the PodGroup says how many of the group's replicas it lists."""
    return f"rayop.io/replicas-of-{dns_label(group, MAX_PREFIX_CHARS)}"


def layout(workload: Workload, pod_set: PodSet, topology: str, pod_group: Object | None) -> Layout:
    """A new replica takes the lowest free index. The list never shrinks, since a pod keeps its index as others go."""
    listed = dig(pod_group, "metadata.annotations", {}).get(listed_annotation(pod_set.name), "")
    allowed = math.ceil(max(pod_set.count, pod_set.holding) / pod_set.hosts)
    wanted = min(pod_set.declared // pod_set.hosts, allowed + MAX_REPLICAS_BEYOND_LIMIT)
    constraint = {"topology": topology, **levels(pod_set)} if levels(pod_set) else {}
    replicas = max(allowed, wanted, int(listed) if listed.isdecimal() and len(listed) <= MAX_SIZE_DIGITS else 1)
    needed = pod_set.minimum // pod_set.hosts
    if replicas > needed and (workload.ready or pod_set.placed >= pod_set.minimum):
        needed = 0  # once the gang has started, scaling down may take a replica of any index
    return Layout(
        group=pod_set.name,
        hosts=pod_set.hosts,
        replicas=replicas,
        needed=needed,
        per_segment=int(_annotations(pod_set).get(SIZE, pod_set.hosts)) // pod_set.hosts,
        constraint=tuple(constraint.items()),
    )


def intent_for(group: Object, layouts: Sequence[Layout], existing: Object | None) -> Intent:
    """`group` lists only its top level. The rest may be thousands, so they are written out only when they change."""
    if not layouts:
        return Ensure(group)
    top = group["spec"]["subGroups"]
    fingerprint = digest([group, [astuple(layout) for layout in layouts]])
    listed = dig(existing, "spec.subGroups", ())
    if (
        existing
        and dig(existing, "metadata.annotations", {}).get(FINGERPRINT) == fingerprint
        and len(listed) == len(top) + sum(layout.subgroups for layout in layouts)
        and all(existing["spec"].get(field) == group["spec"][field] for field in ("minMember", "queue"))
    ):
        return Keep(existing)
    lower = [each for layout in layouts for each in _lower_subgroups(layout)]
    annotations = {listed_annotation(layout.group): str(layout.replicas) for layout in layouts}
    metadata = {**group["metadata"], "annotations": {**annotations, FINGERPRINT: fingerprint}}
    return Ensure({**group, "metadata": metadata, "spec": {**group["spec"], "subGroups": top + lower}})


def _lower_subgroups(layout: Layout) -> Iterator[Subgroup]:
    for first in range(0, layout.replicas, layout.per_segment):
        yield from _segment(layout, first)


def _segment(layout: Layout, first: int) -> Iterator[Subgroup]:
    """The segment that starts at the replica `first`, and its replicas."""
    placement: Subgroup = {"parent": dns_label(layout.group)}
    if layout.constraint:
        placement["topologyConstraint"] = dict(layout.constraint)
    if layout.per_segment == 1:
        yield {**_replica(layout, first), **placement}
        return
    name = f"{dns_label(layout.group, MAX_PREFIX_CHARS)}-segment-{first // layout.per_segment}"
    members = range(first, min(first + layout.per_segment, layout.replicas))
    yield {"name": name, "minSubGroup": len(members), **placement}
    for index in members:
        yield {**_replica(layout, index), "parent": name}


def _replica(layout: Layout, index: int) -> Subgroup:
    return {"name": replica_name(layout.group, index), "minMember": layout.hosts if index < layout.needed else 0}


def _annotations(pod_set: PodSet) -> Mapping[str, str]:
    annotations: Mapping[str, str] = pod_set.template["metadata"].get("annotations", {})
    return annotations
