"""The finalizer on the head of a live job. It keeps a deleted head's object until the job has seen how it ended.

Else a head that came and went while no operator ran would leave no sign of its preemption, or of its sidecar's run."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.store import Reader
from rayop.kube.kinds import dig
from rayop.reconcile.plan import Plan, Ref, Write
from rayop.reconcile.world import World


def held_heads(read: Reader, namespace: str, cluster_name: str) -> list[Pod]:
    pod_indexes = read.pod_indexes(kinds.POD, namespace, cluster_name).values()
    heads = (pod for pod_index in pod_indexes for pod in pod_index[names.HEAD_GROUP].pods.values())
    return [head for head in heads if names.HEAD_FINALIZER in head.finalizers]


def release(head: Pod, owner: Ref) -> Write:
    others = [finalizer for finalizer in head.finalizers if finalizer != names.HEAD_FINALIZER]
    body = {"metadata": {"resourceVersion": str(head.version), "finalizers": others}}
    return Write("patch", kinds.POD, head.name, body, owner, what="HeadPod", batch="finalizer")


def release_heads(read: Reader, namespace: str, cluster_name: str) -> list[Write]:
    """For a cluster that no job has."""
    heads = held_heads(read, namespace, cluster_name)
    return [release(head, Ref(kinds.RAY_CLUSTER.name, namespace, cluster_name, head.owner)) for head in heads]


def decide_deleted_cluster(world: World, namespace: str, name: str) -> Plan:
    """A job that is deleted while it starts has no finalizer yet, so it is gone before its head is."""
    job = world.read.get(kinds.RAY_JOB, namespace, name.rpartition("-")[0])
    if dig(job, "status.rayClusterName") == name:
        return Plan()
    return Plan(independent=release_heads(world.read, namespace, name))
