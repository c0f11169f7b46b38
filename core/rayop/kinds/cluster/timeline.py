"""When a standalone cluster's current attempt was queued, became ready and ended, and why."""

from __future__ import annotations

from rayop.kinds.cluster.cluster import IDLE, PROVISIONED, RECREATING, SUSPENDED, SUSPENDING, Cluster
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition
from rayop.workload.endings import Cause
from rayop.workload.life import Timeline

RECREATED = "recreated"


def suspension_key(cluster: Cluster) -> str:
    """Names the suspension that is under way, so that it counts as one attempt however many passes see it end."""
    return f"{condition(cluster.obj, SUSPENDING)['lastTransitionTime']} {cluster.provisioned}"


def timeline(cluster: Cluster) -> Timeline:
    times = _times(cluster)
    return times._replace(running_since=_changed_at(cluster, PROVISIONED), idle_since=_changed_at(cluster, IDLE))


def _times(cluster: Cluster) -> Timeline:
    record, ready_at = cluster.record, _changed_at(cluster, PROVISIONED)
    if cluster.suspending:
        attempt = record.attempt - 1 if record.key == suspension_key(cluster) else record.attempt
        eviction = condition(cluster.obj, SUSPENDING).get("message", "")
        cause = Cause.EVICTED if eviction else Cause.SUSPENDED
        ended = _changed_at(cluster, SUSPENDING)
        return Timeline(attempt, _queued_at(cluster), ready_at, ended, cause.value, eviction)
    if not cluster.pods and (cluster.spec.suspended or cluster.problems):
        return Timeline(record.attempt)
    queued = _queued_at(cluster)
    if record.key == RECREATING:
        return Timeline(record.attempt, queued, ready_at, cause=RECREATED)
    head = cluster.pods.head  # a recreated cluster stays provisioned, and is ready again with its new head
    return Timeline(record.attempt, queued, ready_at if head and head.ready else 0)


def _queued_at(cluster: Cluster) -> float:
    """When it was made, or last resumed."""
    if condition(cluster.obj, SUSPENDED):
        return cluster.world.now
    resumed = condition(cluster.obj, SUSPENDED, "False").get("lastTransitionTime")
    return epoch(resumed or cluster.obj["metadata"].get("creationTimestamp"))


def _changed_at(cluster: Cluster, name: str) -> float:
    return epoch(condition(cluster.obj, name).get("lastTransitionTime"))
