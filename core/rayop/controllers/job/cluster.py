"""What a RayJob does to its own RayCluster: make it, serve it under the job's gang, and delete it."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.controllers.cluster.children import keep
from rayop.controllers.cluster.cluster import SUSPENDED, SUSPENDING, Cluster
from rayop.controllers.cluster.pods import reconcile_pods
from rayop.controllers.cluster.redis import clean_redis
from rayop.controllers.cluster.render.children import job_service
from rayop.controllers.cluster.status import report
from rayop.controllers.job.attempt import Attempt
from rayop.kube.kinds import Obj, controller, deleting
from rayop.reconcile import plugin_calls
from rayop.reconcile.ensure import Wanted
from rayop.reconcile.gang import Gang
from rayop.reconcile.plan import Event, Ref, create, remove
from rayop.reconcile.plugin_edits import edited_child
from rayop.reconcile.record import Record
from rayop.reconcile.waits import Why, why_waiting
from rayop.scheduling.plugin import PluginError


def make_cluster(a: Attempt, gang: Gang) -> Gang:
    """Returns the gang, which is held if a plugin failed to edit the cluster."""
    try:
        obj = edited_child(a.chain, "cluster", a.new_cluster, gang.workload).obj
    except PluginError as error:
        return plugin_calls.hold(gang, error)
    meta = obj["metadata"]
    record = Record(of=a.uid, attempt=a.record.attempt, admission=a.record.admission, placement=a.record.placement)
    meta = {**meta, "annotations": {**meta.get("annotations", {}), names.RECORD: record.dump()}}
    done = Event(Ref.to(a.obj), "CreatedRayCluster", f"Created RayCluster {meta['name']}")
    a.plan.stage(create(kinds.RAY_CLUSTER, {**obj, "metadata": meta}, a.obj, done=done))
    return gang


def serve_cluster(a: Attempt, cluster: Cluster, gang: Gang) -> tuple[Obj, Why | None, Gang]:
    """Returns the cluster's status, why it waits, and the gang as `reconcile_pods` left it."""
    if (cluster.record.admission, cluster.record.placement) != (a.record.admission, a.record.placement):
        cluster.record = cluster.record.replace(admission=a.record.admission, placement=a.record.placement)
    cluster.note_changes()
    if write := cluster.metadata_write():
        a.plan.stage(write)
        return a.stored.get("rayClusterStatus", {}), why_waiting(gang, a.pod_indexes), gang
    gang = reconcile_pods(cluster, gang)
    suspension = "" if not cluster.resting else SUSPENDING if cluster.pods else SUSPENDED
    why = why_waiting(gang, a.pod_indexes, cluster.obstacle)
    if suspension:
        why = why or Why("Blocked", f"RayCluster {cluster.name} is suspended")
    ready = not suspension and cluster.reached(gang.workload.pod_sets, "ready", "count")
    return report(cluster, ready, None if suspension else why, suspension), why, gang


def delete_cluster(a: Attempt, obj: Obj, gang: Gang | None) -> None:
    """Delete one of the job's clusters, and see it through its Redis cleanup."""
    if not deleting(obj):
        # With a plugin, the event for the release says as much.
        done = (
            None
            if gang and gang.keeps_objects
            else Event(Ref.to(a.obj), "DeletedRayCluster", f"Deleted RayCluster {obj['metadata']['name']}")
        )
        a.plan.independent.append(remove(kinds.RAY_CLUSTER, obj, a.obj, done=done))
    elif names.REDIS_FINALIZER in obj["metadata"].get("finalizers", ()):
        cluster = Cluster(a.world, a.plan, obj, a.uid)
        clean_redis(cluster, a.chain)
        if write := cluster.metadata_write():
            a.plan.independent.append(write)


def own_clusters(a: Attempt) -> list[Obj]:
    return a.world.read.owned(kinds.RAY_CLUSTER, a.namespace, a.uid)


def delete_strays(a: Attempt, gang: Gang | None = None) -> None:
    """Clusters of earlier attempts, which KubeRay can lose track of, and one that someone else is deleting."""
    for obj in own_clusters(a):
        if obj["metadata"]["name"] != a.cluster_name or deleting(obj):
            delete_cluster(a, obj, gang)


def keep_service(a: Attempt, cluster: Cluster) -> None:
    """`<job>-head-svc` is a convenience. The job does without it if the name is taken, or a RayCluster needs it."""
    wanted = a.world.memo(
        "service", cluster.revision, lambda: Wanted.of(kinds.SERVICE, job_service(a.name, cluster.blueprint))
    )
    existing = a.world.read.get(kinds.SERVICE, a.namespace, wanted.name)
    mine = existing is not None and controller(existing).get("uid") == a.uid
    namesake = a.world.read.get(kinds.RAY_CLUSTER, a.namespace, a.name) or a.world.read.get(
        kinds.HEAD_SERVICE, a.namespace, wanted.name
    )
    if namesake and not mine:
        return
    if existing and not mine:
        a.plan.warn(a.obj, "NameTaken", f"Service {wanted.name} belongs to someone else, so the job does without it")
    elif not namesake and not cluster.problems and (write := keep(wanted, existing, a.obj)):
        a.plan.independent.append(write)


def yield_service(a: Attempt) -> None:
    """Give the Service's name up to a RayCluster that is named as the job is."""
    for service in a.world.read.owned(kinds.SERVICE, a.namespace, a.uid):
        if a.world.read.get(kinds.RAY_CLUSTER, a.namespace, a.name) and not deleting(service):
            a.plan.independent.append(remove(kinds.SERVICE, service, a.obj))
