"""RayCluster's row in the table of kinds."""

from __future__ import annotations

from rayop.api import kinds
from rayop.api.rights import need
from rayop.kinds.cluster.idle import idle_finalizer_removal
from rayop.kinds.cluster.owner import is_being_orphaned, owning_job
from rayop.kinds.cluster.pods.held_head import decide_deleted_cluster, held_heads
from rayop.kinds.cluster.spec import RayClusterSpec, RayClusterStatus
from rayop.kinds.cluster.standalone import decide_cluster
from rayop.kinds.cluster.validation.rules import read_cluster
from rayop.kube.kinds import Obj
from rayop.reconcile.plan import Plan
from rayop.reconcile.ray_kind import AGE, Column, RayKind
from rayop.reconcile.world import World


def _decide_if_standalone(world: World, cluster: Obj) -> Plan:
    """A RayJob and its cluster are one workload, decided in the job's pass, so the gang always matches the pods."""
    if write := idle_finalizer_removal(cluster):
        return Plan(independent=[write], recording=True)
    if owning_job(world.read, cluster) or is_being_orphaned(world.read, cluster):
        return Plan()
    return decide_cluster(world, cluster)


KIND = RayKind(
    kind=kinds.RAY_CLUSTER,
    description="A Ray cluster: one head and any number of worker groups.",
    spec=RayClusterSpec,
    status=RayClusterStatus,
    columns=(
        Column("desired workers", ".status.desiredWorkerReplicas", "integer"),
        Column("available workers", ".status.availableWorkerReplicas", "integer"),
        Column("cpus", ".status.desiredCPU"),
        Column("memory", ".status.desiredMemory"),
        Column("gpus", ".status.desiredGPU"),
        Column("tpus", ".status.desiredTPU", wide=True),
        Column("status", ".status.state"),
        AGE,
        Column("head pod IP", ".status.head.podIP", wide=True),
        Column("head service IP", ".status.head.serviceIP", wide=True),
    ),
    deprecated_versions=("v1alpha1",),
    read=read_cluster,
    decide=_decide_if_standalone,
    has_remains=lambda read, namespace, name: bool(held_heads(read, namespace, name)),
    decide_remains=decide_deleted_cluster,
    children=(kinds.POD, kinds.JOB, *kinds.CLUSTER_CHILDREN),
    gated_children=(
        ("RayClusterNetworkPolicy", kinds.NETWORK_POLICY),
        ("GCSFaultToleranceEmbeddedStorage", kinds.CLAIM),
    ),
    reads=kinds.POD_DEFAULTS,
    rights=(
        need(kinds.RAY_CLUSTER, "patch"),
        need(kinds.SECRET, "get", "create"),
        # Never used here: an autoscaler that resizes pods gets it in its Role, and one can only grant what one holds.
        need(kinds.POD, "patch", subresource="resize", optional=True),
    ),
)
