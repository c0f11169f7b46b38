"""Where a workload stands, for the metrics and the command line."""

from __future__ import annotations

from rayop.kube.quantity import Resources
from rayop.plugin.workload import PodSet, Workload
from rayop.reconcile.plan import Summary
from rayop.workload.admit.gang import Gang
from rayop.workload.waits import WaitReason


def summarise(gang: Gang, why: WaitReason | None) -> Summary:
    chain, waiting = gang.chain, why.reason if why else ""
    if not gang.asked:
        return Summary(waiting=waiting)
    groups = (group for pod_index in chain.pod_indexes for group in pod_index.groups.values())
    has_nodes = any(group.placed > group.finished for group in groups)
    last_to_decide = chain.record.placement or chain.record.admission
    is_invalid = gang.ending is not None and gang.ending.how == "invalid"
    return Summary(
        plugin=last_to_decide and (gang.holder or last_to_decide),
        queue=gang.queue,
        waiting=waiting,
        held=held_by(gang.workload) if has_nodes and last_to_decide else None,
        has_nodes=has_nodes,
        below_minimum=has_nodes and gang.ending is None and _is_below_minimum(gang.workload),
        hopeless=is_invalid or (why is not None and why.hopeless and not has_nodes),
        failed_plugin=gang.failed_plugin,
    )


def _is_below_minimum(workload: Workload) -> bool:
    """Until the gang has been up, a pod counts once it has a node, so that a slow image pull is no fault."""
    return any((each.ready if workload.ready else each.placed) < each.minimum for each in workload.pod_sets)


def held_by(workload: Workload) -> Resources:
    return sum(map(_held_by, workload.pod_sets), Resources())


def _held_by(pod_set: PodSet) -> Resources:
    """What the set reserves, and what its pods beyond that hold on their nodes."""
    return pod_set.requests * max(pod_set.reserved, min(pod_set.placed, pod_set.holding))
