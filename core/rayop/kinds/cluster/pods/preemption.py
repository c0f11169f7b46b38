"""A gang that has lost pods: says that it was preempted, and evicts it when the rest cannot or should not go on.

A preempted pod shows that only until it is gone, so it goes into the cluster's record at first sight. The timer of
`rayop.io/requeue-after-seconds` counts placed pods and ignores the cause, so it needs nothing from the scheduler."""

from __future__ import annotations

import dataclasses

from rayop.api import names
from rayop.cache.pod import Pod
from rayop.kinds.cluster.cluster import RECREATING, Cluster
from rayop.kinds.cluster.elasticity import timers_of
from rayop.kube.clock import duration, timestamp
from rayop.plugin.workload import PodSet
from rayop.workload.admit.gang import Gang
from rayop.workload.record import Preemption, Record
from rayop.workload.waits import WaitReason


def why_broken(cluster: Cluster, gang: Gang, needs_same_head: bool) -> str:
    """Why the gang must start again; empty if it need not.

    With `needs_same_head`, a preempted head is an eviction at once. Otherwise it counts as a worker does."""
    if _is_emptying(cluster):
        return ""
    if needs_same_head and (head := preempted_head(cluster)):
        return describe(head)
    preemption, deadline = cluster.record.preemption, _requeue_at(cluster, gang)
    if (preemption is None and deadline is None) or cluster.problems or not (short := _short_pod_sets(cluster, gang)):
        return ""
    if preemption:
        cluster.plan.warn(gang.chain.owner, "Preempted", describe(preemption))
    if deadline is None or _below_minimum_since(cluster, cluster.record, short) is None:
        return ""
    if cluster.world.now < deadline:
        cluster.plan.wake(deadline)
        return ""
    waited = duration(timers_of(gang).requeue_after_seconds or 0)
    reason = f"the gang was below its minimum for {waited} ({names.REQUEUE_AFTER})"
    return f"{reason}: {describe(preemption)}" if preemption else reason


def with_losses_recorded(cluster: Cluster, gang: Gang, record: Record, needs_same_head: bool) -> Record:
    """The cluster's record, with what its gang has lost."""
    if _is_emptying(cluster):
        return record
    if needs_same_head and (head := preempted_head(cluster)):
        return record.replace(preemption=head, preempted_head=head.uid)
    if cluster.problems:  # an invalid spec does not say what the minimum is
        return record
    short = _short_pod_sets(cluster, gang)
    if (preemption := _first_victim(cluster, short)) != record.preemption:
        record = record.replace(preemption=preemption)
    since = None
    if timers_of(gang).requeue_after_seconds is not None:
        if not short and record.placed is None:
            record = record.replace(placed=cluster.pods.last_placed)
        since = _below_minimum_since(cluster, record, short)
    return record if since == record.below_minimum else record.replace(below_minimum=since)


def _is_emptying(cluster: Cluster) -> bool:
    return cluster.wants_no_pods or cluster.record.key == RECREATING


def preempted_head(cluster: Cluster) -> Preemption | None:
    recorded = cluster.record.preemption
    if recorded and recorded.group == names.HEAD_GROUP:
        return recorded
    pod = _last_victim(cluster, names.HEAD_GROUP)
    return _preemption_of(cluster, pod) if pod else None


def describe(preemption: Preemption) -> str:
    return f"pod {preemption.pod} of {preemption.group} was preempted at {timestamp(preemption.at)}"


def with_losses(cluster: Cluster, gang: Gang, why: WaitReason | None) -> WaitReason | None:
    """Why the workload waits, after what broke its gang and when it will queue again."""
    preemption, deadline = cluster.record.preemption, _requeue_at(cluster, gang)
    if preemption is None and deadline is None:
        return why
    message = "the gang is below its minimum"
    if preemption:
        message += f": {describe(preemption)}"
    if deadline is not None:
        message += f"; unless it is whole by {timestamp(deadline)}, it lets go of its nodes and queues again"
    reason = "Preempted" if preemption else "BelowMinimum"
    if why is None:
        return WaitReason(reason, message)
    return dataclasses.replace(why, reason=reason, message=f"{message}; {why.message}")


def _short_pod_sets(cluster: Cluster, gang: Gang) -> list[PodSet]:
    return [pod_set for pod_set in gang.workload.pod_sets if cluster.pods[pod_set.name].placed < pod_set.minimum]


def _last_victim(cluster: Cluster, group: str) -> Pod | None:
    pod = cluster.pods.last_preempted.get(group)
    return pod if pod and cluster.pods.is_leaving(pod) else None


def _preemption_of(cluster: Cluster, pod: Pod) -> Preemption:
    return Preemption(pod=pod.name, uid=pod.uid, group=pod.group, at=pod.disrupted or int(cluster.world.now))


def _first_victim(cluster: Cluster, short: list[PodSet]) -> Preemption | None:
    """It is kept until the gang is whole, so that a thousand victims cost one write."""
    if short and cluster.record.preemption:
        return cluster.record.preemption
    for pod_set in short:
        pod = _last_victim(cluster, pod_set.name)
        made_good = pod is not None and 0 < pod.disrupted < cluster.pods.last_placed
        if pod and not made_good:
            return _preemption_of(cluster, pod)
    return None


def _below_minimum_since(cluster: Cluster, record: Record, short: list[PodSet]) -> float | None:
    """The timer runs only for a gang that has been whole, and that still has a node to let go of."""
    was_whole = record.placed is not None or cluster.provisioned or record.preemption is not None
    holds_nodes = any(group.placed for group in cluster.pods.groups.values())
    if short and was_whole and holds_nodes:
        return record.below_minimum or int(cluster.world.now)
    return None


def _requeue_at(cluster: Cluster, gang: Gang) -> float | None:
    if (since := cluster.record.below_minimum) is None:
        return None
    seconds = timers_of(gang).requeue_after_seconds
    return None if seconds is None else since + seconds
