"""What a RayJob does to its own RayCluster: create it, reconcile it under the job's gang, and delete it."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.api import kinds, names
from rayop.kinds.cluster import auth
from rayop.kinds.cluster.children.keep import ensure_child, selecting_head
from rayop.kinds.cluster.children.redis import clean_redis
from rayop.kinds.cluster.children.storage import follow_deletion_policy
from rayop.kinds.cluster.cluster import SUSPENDED, SUSPENDING, Cluster
from rayop.kinds.cluster.pods import held_head
from rayop.kinds.cluster.pods.adoption import adopt_orphans
from rayop.kinds.cluster.pods.fall_back import fall_back
from rayop.kinds.cluster.pods.make import delete_pods, reconcile_pods
from rayop.kinds.cluster.pods.preemption import with_losses
from rayop.kinds.cluster.render.children import job_service
from rayop.kinds.cluster.standalone import RELEASE_TIMEOUT_SECONDS
from rayop.kinds.cluster.status import plan_status
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.spec import Mode
from rayop.kube.kinds import Obj, controller, deleting
from rayop.plugin.plugin import PluginError
from rayop.reconcile.ensure import Desired
from rayop.reconcile.plan import Event, Ref, create, remove
from rayop.reconcile.record import Record
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_edits import edited_child
from rayop.workload.waits import WaitReason, why_waiting


@dataclass(frozen=True)
class ClusterOutcome:
    status: Obj
    """The RayCluster's."""
    why: WaitReason | None
    gang: Gang
    """Held, if a plugin failed to edit a pod."""


def own_clusters(job: Attempt) -> list[Obj]:
    return job.world.read.owned(kinds.RAY_CLUSTER, job.namespace, job.uid)


def create_cluster(job: Attempt, gang: Gang) -> Gang:
    """Returns the gang, which is held if a plugin failed to edit the cluster."""
    try:
        obj = edited_child(job.chain, "cluster", job.new_cluster, gang.workload).obj
    except PluginError as error:
        return plugin_calls.hold(gang, error)
    record = Record(of=job.uid, attempt=job.record.attempt).with_plugins_of(job.record)
    record = job.world.records.sign(obj, record)
    annotations = {**obj["metadata"].get("annotations", {}), names.RECORD: record.dump()}
    meta = {**obj["metadata"], "annotations": annotations}
    event = Event(Ref.to(job.obj), "CreatedRayCluster", f"Created RayCluster {meta['name']}")
    job.plan.stage(create(kinds.RAY_CLUSTER, {**obj, "metadata": meta}, job.obj, done=event))
    return gang


def reconcile_cluster(job: Attempt, cluster: Cluster, gang: Gang) -> ClusterOutcome:
    """Bring the cluster's metadata up to date, or else its pods and its status."""
    cluster.record = cluster.record.with_plugins_of(job.record)
    cluster.holds_head = job.live and not job.status.ended_in_ray
    cluster.update_record()
    fall_back(cluster, gang)
    if write := cluster.metadata_write():
        job.plan.stage(write)
        return ClusterOutcome(job.stored.ray_cluster_status, why_waiting(gang, job.pod_indexes), gang)
    follow_deletion_policy(cluster)
    _warn_of_edited_auth(job, cluster)
    if not adopt_orphans(cluster, job.chain):
        gang = reconcile_pods(cluster, gang)
    why = why_waiting(gang, job.pod_indexes, cluster.blocker)
    if job.live:
        why = with_losses(cluster, gang, why)
    if cluster.wants_no_pods:
        status = plan_status(cluster, False, None, SUSPENDING if cluster.pods else SUSPENDED)
        return ClusterOutcome(status, why or WaitReason("Blocked", f"RayCluster {cluster.name} is suspended"), gang)
    ready = cluster.all_pods_ready(gang.workload.pod_sets)
    # A sidecar does not wait for readiness probes, so a short job could end before the first. Ray has proved as much.
    if job.mode == Mode.SIDECAR and job.status.job_status and cluster.gang_is_running(gang.workload.pod_sets):
        ready = True
    return ClusterOutcome(plan_status(cluster, ready, why, ""), why, gang)


def _warn_of_edited_auth(job: Attempt, cluster: Cluster) -> None:
    spec = job.spec.ray_cluster_spec
    if spec and spec.auth_options and spec.auth_options != cluster.spec.auth_options:
        message = f"RayCluster {cluster.name} keeps the auth that it was made with: authOptions is for the next attempt"
        job.plan.warn(job.obj, auth.NOT_APPLIED, message)


def delete_cluster(job: Attempt, obj: Obj, gang: Gang | None) -> None:
    """Delete one of the job's clusters, and see it through its finalizers."""
    if not deleting(obj):
        event = None
        if gang is None or not gang.keeps_objects:  # else the event for the gang's release says as much
            event = Event(Ref.to(job.obj), "DeletedRayCluster", f"Deleted RayCluster {obj['metadata']['name']}")
        job.plan.independent.append(remove(kinds.RAY_CLUSTER, obj, job.obj, done=event))
    elif {names.REDIS_FINALIZER, names.RELEASE_FINALIZER}.intersection(obj["metadata"].get("finalizers", ())):
        cluster = Cluster(job.world, job.plan, obj, job.uid)
        if names.RELEASE_FINALIZER in cluster.finalizers:
            _release_after_pods(cluster)
        else:
            clean_redis(cluster, job.chain)
        if write := cluster.metadata_write():
            job.plan.independent.append(write)


def _release_after_pods(cluster: Cluster) -> None:
    """The cluster's NetworkPolicies go with it, so it stays until its pods are gone."""
    deadline = cluster.world.deadline(f"release {cluster.uid}", RELEASE_TIMEOUT_SECONDS)
    if cluster.pods.holding and cluster.world.now < deadline and "orphan" not in cluster.finalizers:
        delete_pods(cluster, "the cluster is being deleted")
        cluster.plan.wake(deadline)
    else:
        cluster.finalizers.remove(names.RELEASE_FINALIZER)


def delete_stray_clusters(job: Attempt, gang: Gang | None = None) -> None:
    """Clusters of earlier attempts, which KubeRay can lose track of, and one that someone else is deleting."""
    for obj in own_clusters(job):
        if obj["metadata"]["name"] != job.cluster_name or deleting(obj):
            delete_cluster(job, obj, gang)


def release_head(job: Attempt) -> None:
    """Take our finalizer off the head, once all that it can show has been stored."""
    if job.state != job.stored.state:
        return
    is_over = deleting(job.obj) or not job.live or job.stored.ended_in_ray
    for head in held_head.held_heads(job.world.read, job.namespace, job.cluster_name) if job.cluster_pods else ():
        if is_over or (head.gone and not (job.own and job.own.metadata_write())):
            job.plan.independent.append(held_head.release(head, Ref.to(job.obj)))


def reconcile_service(job: Attempt, cluster: Cluster) -> None:
    """`<job>-head-svc` is a convenience. The job does without it if the name is taken, or a RayCluster needs it."""
    read = job.world.read
    wanted = job.world.memo(
        "service", cluster.revision, lambda: Desired.of(kinds.SERVICE, job_service(job.name, cluster.blueprint))
    )
    existing = read.get(kinds.SERVICE, job.namespace, wanted.name)
    if read.get(kinds.RAY_CLUSTER, job.namespace, job.name) or read.get(kinds.HEAD_SERVICE, job.namespace, wanted.name):
        return  # the name is a RayCluster's head Service's
    if existing and controller(existing).get("uid") != job.uid:
        message = f"Service {wanted.name} belongs to someone else, so the job does without it"
        job.plan.warn(job.obj, "NameTaken", message)
    elif not cluster.problems and (write := ensure_child(selecting_head(wanted, cluster.pods.head), existing, job.obj)):
        job.plan.independent.append(write)


def yield_service(job: Attempt) -> None:
    """Give the Service's name up to a RayCluster that is named as the job is."""
    for service in job.world.read.owned(kinds.SERVICE, job.namespace, job.uid):
        if job.world.read.get(kinds.RAY_CLUSTER, job.namespace, job.name) and not deleting(service):
            job.plan.independent.append(remove(kinds.SERVICE, service, job.obj))
