"""What a workload may ask for that YuniKorn cannot give."""

from collections.abc import Iterator

from rayop import Workload

FOREIGN_TOPOLOGY = ("volcano.sh/network-topology-", "kai.scheduler/topology", "kai.scheduler/segment-")
"""Kueue's keys are not here: Kueue itself pins the pods to nodes, under any scheduler."""


def unmet_wishes(workload: Workload) -> Iterator[str]:
    written = {*workload.labels, *workload.annotations}
    for meta in (pod_set.template["metadata"] for pod_set in workload.pod_sets):
        written |= {*meta["labels"], *meta.get("annotations", ())}
    if keys := sorted(key for key in written if key.startswith(FOREIGN_TOPOLOGY)):
        yield f"YuniKorn has no network topology, and ignores {', '.join(keys)}: use pod affinity"
    for pod_set in workload.pod_sets:
        if pod_set.hosts > 1 and (workload.elastic or pod_set.priority_class):
            yield f"the first pod fixes a gang, so a replica of {pod_set.name} above the minimum may be placed in part"
        if workload.wants_gang and pod_set.reserved and pod_set.template["spec"].get("resourceClaims"):
            yield f"placeholders claim no devices, so the gang reserves none for the resourceClaims of {pod_set.name}"
