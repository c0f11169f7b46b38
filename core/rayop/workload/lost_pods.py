"""Pods that are still there after their grace period, as on a node that has died.

Such a pod may only be cut off, and still run. So a worker is replaced beside it, but a head or an attempt is not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.kube.kinds import Obj
from rayop.reconcile.plan import Planner


def first_lost(pod_indexes: Iterable[PodIndex], now: float) -> Pod | None:
    """The pod that has been lost longest."""
    lost = [
        (at, next(iter(pods.values())))
        for pod_index in pod_indexes
        for group in pod_index.groups.values()
        for at, pods in group.by_lost_at.items()
        if now >= at
    ]
    return min(lost, key=lambda entry: entry[0])[1] if lost else None


def describe_lost(pod: Pod) -> str:
    where = f" on node {pod.node}" if pod.node else ""
    advice = "If its node is dead, delete the Node or taint it out of service; else look at the pod's finalizers"
    return f"pod {pod.name}{where} is still terminating after its grace period. {advice}"


def track_lost_pods(plan: Planner, owner: Obj, pod_indexes: Sequence[PodIndex], now: float) -> None:
    """Warn of a lost pod, and wake when the next one would be lost."""
    for pod_index in pod_indexes:
        for group in pod_index.groups.values():
            for at in group.by_lost_at:
                if at > now:
                    plan.wake(at)
    if pod := first_lost(pod_indexes, now):
        plan.warn(owner, "PodLost", f"The {describe_lost(pod)}")
