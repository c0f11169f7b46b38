"""Whether a workload could fit the cluster's nodes even if they were empty. A queue's scheduler seldom says."""

from __future__ import annotations

from collections.abc import Sequence

from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.subject import Subject
from rayop.kube.kinds import Kind, Obj, dig
from rayop.kube.quantity import Quantity, Resources
from rayop.plugin.workload import PodSet

NODE = Kind("v1", "Node", "nodes", namespaced=False)
ADVICE = "Waiting will not help, unless an autoscaler adds such nodes: ask for less, or add nodes that fit."


def why_no_nodes_fit(subject: Subject, snapshot: Snapshot) -> str:
    """Empty if it could fit, or if this user cannot see the nodes."""
    nodes = snapshot.read.everywhere(NODE)
    if not nodes:
        return ""
    workload = subject.chain.workload
    placed = {pod.group for pod in subject.pods if pod.placed is not None}
    for pod_set in workload.pod_sets:
        if pod_set.count and pod_set.name not in placed and (cause := _why_no_node_fits(pod_set, nodes)):
            return cause
    capacity = sum(map(_allocatable, nodes), Resources())
    if not workload.ready and (short := _short(workload.requests, capacity)):
        return (
            f"the gang asks for {_only(workload.requests, short)}, and all nodes together have {_only(capacity, short)}"
        )
    return ""


def _why_no_node_fits(pod_set: PodSet, nodes: Sequence[Obj]) -> str:
    selector = dig(pod_set.template, "spec.nodeSelector", {})
    sizes = [_allocatable(node) for node in nodes if selector.items() <= dig(node, "metadata.labels", {}).items()]
    if not sizes:
        wanted = ", ".join(f"{key}={value}" for key, value in selector.items())
        return f"no node has the labels that the nodeSelector of {pod_set.name} asks for: {wanted}"
    if any(not _short(pod_set.requests, size) for size in sizes):
        return ""
    largest = Resources()
    for size in sizes:
        largest |= size
    which = "no node that its nodeSelector matches" if len(sizes) < len(nodes) else "no node"
    if short := _short(pod_set.requests, largest):
        asked = _only(pod_set.requests, short)
        return f"a pod of {pod_set.name} asks for {asked}, and {which} has more than {_only(largest, short)}"
    return f"a pod of {pod_set.name} asks for {pod_set.requests}, and {which} has all of that"


def _allocatable(node: Obj) -> Resources:
    return Resources(dig(node, "status.allocatable"))


def _short(requests: Resources, available: Resources) -> list[str]:
    return sorted(name for name, amount in requests.items() if amount > available.get(name, Quantity()))


def _only(amounts: Resources, names: Sequence[str]) -> str:
    return ", ".join(f"{name} {amounts.get(name, 0)}" for name in names)
