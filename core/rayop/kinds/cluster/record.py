"""What must be stored on a cluster before its pods are touched: its record, its finalizers, and a group's cap."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from rayop.api import kinds, names
from rayop.kinds.cluster.cluster import RECREATING, Cluster
from rayop.kinds.cluster.pods import scaling
from rayop.kinds.cluster.pods.fall_back import fall_back
from rayop.kinds.cluster.render import fingerprint
from rayop.kube.kinds import Obj
from rayop.reconcile.plan import Write, patch
from rayop.workload.admit.gang import Gang
from rayop.workload.record import Record
from rayop.workload.room import fitted
from rayop.workload.signing import signed


class Revision(NamedTuple):
    record: Record
    finalizers: tuple[str, ...]
    group_changes: Mapping[str, Obj]
    """Fields to set in the spec's worker groups, by the group's name."""


def revise(cluster: Cluster, gang: Gang, record: Record, holds_share: bool = False) -> Revision:
    """With `holds_share`, its deletion must wait for its pods and its plugins."""
    record = _with_crashes(cluster, _with_recreation(cluster, record))
    if not cluster.pods and (cluster.wants_no_pods or cluster.record.key == RECREATING):
        record = record.replace(preemption=None, below_minimum=None)
    fall_backs, group_changes = fall_back(cluster, gang)
    if fall_backs != record.fall_backs:
        record = record.replace(fall_backs=fall_backs)
    for name, sizes in _sizes_to_queue_again(cluster, gang).items():
        group_changes[name] = group_changes.get(name, {}) | sizes
    return Revision(record, _finalizers(cluster, holds_share), group_changes)


def _sizes_to_queue_again(cluster: Cluster, gang: Gang) -> dict[str, Obj]:
    """A job queue goes by `replicas`, which the autoscaler of a Ray that is gone has raised. It might never fit."""
    has_stopped = cluster.suspending and not cluster.pods and not cluster.problems
    if not (has_stopped and cluster.spec.enable_in_tree_autoscaling and gang.queue and cluster.record.admission):
        return {}
    grown = (group for group in cluster.spec.worker_group_specs if group.replicas > group.min_replicas)
    return {group.group_name: {"replicas": group.min_replicas} for group in grown}


def revision_write(cluster: Cluster, revision: Revision) -> Write | None:
    """None if the revision is stored already."""
    meta: Obj = {}
    record: Record | None = signed(cluster.world, cluster.obj, revision.record)
    if record and record != cluster.stored.found:
        record = fitted(cluster.obj, record, cluster.record)
    if record and record != cluster.stored.found:
        meta["annotations"] = {names.RECORD: record.dump()}
    if revision.finalizers != cluster.finalizers:
        meta["finalizers"] = list(revision.finalizers)
    if cluster.part_of_job and names.APPLY_SET in cluster.labels:  # an earlier operator copied it from the job
        meta["labels"] = {names.APPLY_SET: None}
    changes = {"metadata": meta}
    if revision.group_changes and record:
        groups = cluster.obj["spec"]["workerGroupSpecs"]
        groups = [{**group, **revision.group_changes.get(group["groupName"], {})} for group in groups]
        changes["spec"] = {"workerGroupSpecs": groups}
    return patch(kinds.RAY_CLUSTER, cluster.obj, changes, cluster.obj) if meta else None


def finalizer_removal(cluster: Cluster, finalizer: str) -> Write:
    others = [each for each in cluster.finalizers if each != finalizer]
    return patch(kinds.RAY_CLUSTER, cluster.obj, {"metadata": {"finalizers": others}}, cluster.obj)


def _finalizers(cluster: Cluster, holds_share: bool) -> tuple[str, ...]:
    wanted, wants_pods = list(cluster.finalizers), not cluster.wants_no_pods
    if wants_pods and cluster.world.config.redis_cleanup and cluster.blueprint.uses_redis and not cluster.problems:
        wanted.append(names.REDIS_FINALIZER)
    if holds_share or (wants_pods and cluster.is_isolated):  # its NetworkPolicies go with it, and must outlast its pods
        wanted.append(names.RELEASE_FINALIZER)
    return tuple(dict.fromkeys(wanted))


def _with_crashes(cluster: Cluster, record: Record) -> Record:
    if cluster.wants_no_pods:
        return record.replace(crashes={}) if record.crashes else record
    crashes = dict(record.crashes)
    for name, group in cluster.pods.groups.items():
        if not group.dead:
            continue
        before = crashes.pop(name, None)
        if streak := scaling.count_crashes(before, group, cluster.world.now):
            crashes[name] = streak
    return record if crashes == record.crashes else record.replace(crashes=crashes)


def _with_recreation(cluster: Cluster, record: Record) -> Record:
    if cluster.wants_no_pods:
        return record
    if record.key == RECREATING and not cluster.pods:
        return record.replace(key="", attempt=record.attempt + 1, placed=None)
    return record.replace(key=RECREATING) if _needs_recreation(cluster) else record


def _needs_recreation(cluster: Cluster) -> bool:
    """Whether a group that has pods has been edited, under the Recreate strategy."""
    head = cluster.pods.head
    if cluster.spec.upgrade_strategy.type != "Recreate" or head is None or cluster.problems:
        return False
    stamped, current = fingerprint.stamped(head.annotations), cluster.fingerprints
    edited = (name for name in stamped if name in current and current[name] != stamped[name])
    return any(cluster.pods[name] for name in edited)
