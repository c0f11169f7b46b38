"""What a RayJob does to its own RayCluster: create it, reconcile it under the job's gang, and delete it."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.cluster import auth
from rayop.kinds.cluster.children.keep import ensure_child, selecting_head
from rayop.kinds.cluster.children.redis import clean_redis
from rayop.kinds.cluster.children.storage import follow_deletion_policy
from rayop.kinds.cluster.cluster import SUSPENDED, SUSPENDING, Cluster
from rayop.kinds.cluster.pods import held_head, preemption
from rayop.kinds.cluster.pods.adoption import adopt_orphans
from rayop.kinds.cluster.pods.make import HeadRule, delete_pods, reconcile_pods
from rayop.kinds.cluster.record import finalizer_removal, revise, revision_write
from rayop.kinds.cluster.render.children import job_service
from rayop.kinds.cluster.status import plan_status
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.head import needs_same_head
from rayop.kinds.job.render import new_cluster
from rayop.kinds.job.status import LIVE
from rayop.kube.kinds import Obj, controller, deleting
from rayop.plugin.plugin import PluginError
from rayop.reconcile.ensure import Desired
from rayop.reconcile.plan import Event, Ref, create, remove
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_edits import edited_child
from rayop.workload.life import Acted
from rayop.workload.record import Record
from rayop.workload.signing import signed
from rayop.workload.transitions import release_timeout
from rayop.workload.waits import WaitReason, why_waiting


def own_clusters(job: Attempt) -> list[Obj]:
    return job.world.read.owned(kinds.RAY_CLUSTER, job.namespace, job.uid)


def can_be_sized(job: Attempt) -> bool:
    """Its own cluster is valid. Or it has none, and needs none or can still make one."""
    if job.own:
        return not job.own.problems
    return job.shared if job.running else not job.problems


def why_broken(job: Attempt, gang: Gang) -> str:
    """The job has lost its head to preemption, or has had too few pods for too long."""
    cluster = job.cluster
    if cluster is None or job.status.ended_in_ray:
        return ""
    if job.own:
        return preemption.why_broken(cluster, gang, needs_same_head(job))
    head = preemption.preempted_head(cluster)
    victim = head.uid if head else cluster.record.preempted_head
    if victim and victim == job.record.head and needs_same_head(job):
        return f"the head of RayCluster {cluster.name} was preempted"
    return ""


def create_cluster(job: Attempt, gang: Gang) -> Gang:
    """Returns the gang, which is held if a plugin failed to edit the cluster."""
    try:
        obj = edited_child(gang.chain, "cluster", new_cluster(job), gang.workload).obj
    except PluginError as error:
        return plugin_calls.hold(gang, error)
    record = Record(of=job.uid, attempt=job.record.attempt).with_plugins_of(gang.chain.record)
    annotations = {**obj["metadata"].get("annotations", {}), names.RECORD: signed(job.world, obj, record).dump()}
    meta = {**obj["metadata"], "annotations": annotations}
    event = Event(Ref.to(job.obj), "CreatedRayCluster", f"Created RayCluster {meta['name']}")
    job.plan.stage(create(kinds.RAY_CLUSTER, {**obj, "metadata": meta}, job.obj, done=event))
    return gang


def reconcile_cluster(job: Attempt, cluster: Cluster, gang: Gang, idle_condition: Obj | None = None) -> Acted:
    """Bring the cluster's metadata up to date, or else its pods and its status."""
    record = cluster.record.with_plugins_of(gang.chain.record)
    if job.state in LIVE and not job.status.ended_in_ray:
        record = preemption.with_losses_recorded(cluster, gang, record, needs_same_head(job))
    if write := revision_write(cluster, revise(cluster, gang, record)):
        job.plan.stage(write)
        return Acted(gang, why_waiting(gang, job.pod_indexes))
    if _holds_head(job):
        _release_heads(job, only_if_gone=True)
    follow_deletion_policy(cluster)
    _warn_of_edited_auth(job, cluster)
    blocker = ""
    if not adopt_orphans(cluster, gang.chain):
        gang, blocker = reconcile_pods(cluster, gang, HeadRule(head_is_final(job), _holds_head(job)))
    why = why_waiting(gang, job.pod_indexes, blocker)
    if job.state in LIVE:
        why = preemption.with_losses(cluster, gang, why)
    if cluster.wants_no_pods:
        status = plan_status(cluster, False, None, SUSPENDING if cluster.pods else SUSPENDED)
        return Acted(gang, why or WaitReason("Blocked", f"RayCluster {cluster.name} is suspended"), status)
    # A job that does not wait for readiness probes could end before the first. Ray has proved as much as they would.
    has_served = bool(job.status.job_status) and job.mode.starts_unready(cluster, gang)
    ready = has_served or cluster.all_pods_ready(gang.workload.pod_sets)
    status = plan_status(cluster, ready, why, idle_condition=idle_condition)
    return Acted(gang, why, status)


def _warn_of_edited_auth(job: Attempt, cluster: Cluster) -> None:
    spec = job.spec.ray_cluster_spec
    if spec and spec.auth_options and spec.auth_options != cluster.spec.auth_options:
        message = f"RayCluster {cluster.name} keeps the auth that it was made with: authOptions is for the next attempt"
        job.plan.warn(job.obj, auth.NOT_APPLIED, message)


def head_is_final(job: Attempt) -> bool:
    return job.mode.reruns_with_head and (job.running or job.state not in LIVE)


def delete_cluster(job: Attempt, obj: Obj, gang: Gang) -> None:
    """Delete one of the job's clusters, and see it through its finalizers."""
    finalizers = obj["metadata"].get("finalizers", ())
    if not deleting(obj):
        event = None
        if not gang.keeps_objects:  # else the event for the gang's release says as much
            event = Event(Ref.to(job.obj), "DeletedRayCluster", f"Deleted RayCluster {obj['metadata']['name']}")
        job.plan.send(remove(kinds.RAY_CLUSTER, obj, job.obj, done=event))
    elif names.RELEASE_FINALIZER in finalizers:
        _release_after_pods(Cluster(job.world, job.plan, obj, job.uid), gang)
    elif names.REDIS_FINALIZER in finalizers:
        clean_redis(Cluster(job.world, job.plan, obj, job.uid), gang.chain)


def _release_after_pods(cluster: Cluster, gang: Gang) -> None:
    """The cluster's NetworkPolicies go with it, so it stays until its pods are gone."""
    deadline = cluster.world.deadline(f"release {cluster.uid}", release_timeout(gang.chain.workload))
    if cluster.pods.holding and cluster.world.now < deadline and "orphan" not in cluster.finalizers:
        delete_pods(cluster, "the cluster is being deleted")
        cluster.plan.wake(deadline)
    else:
        cluster.plan.send(finalizer_removal(cluster, names.RELEASE_FINALIZER))


def delete_stray_clusters(job: Attempt, gang: Gang) -> None:
    """Clusters of earlier attempts, which KubeRay can lose track of, and one that someone else is deleting."""
    for obj in own_clusters(job):
        if obj["metadata"]["name"] != job.cluster_name or deleting(obj):
            delete_cluster(job, obj, gang)


def _holds_head(job: Attempt) -> bool:
    """How its head ends can still decide how this attempt ends, or the next one in place."""
    is_open = not job.stored.ended_in_ray or (job.stored.job_status == "FAILED" and job.retries_in_place)
    return job.resetting or (job.state in LIVE and is_open and not deleting(job.obj))


def release_head(job: Attempt) -> None:
    """Take our finalizer off the head. If the cluster stays, `reconcile_cluster` first records what it shows."""
    if not _holds_head(job):
        _release_heads(job, only_if_gone=False)
    elif job.own is None or deleting(job.own.obj):
        _release_heads(job, only_if_gone=True)


def _release_heads(job: Attempt, only_if_gone: bool) -> None:
    heads = held_head.held_heads(job.world.read, job.namespace, job.cluster_name) if job.cluster_pods else ()
    job.plan.send(*(held_head.release(head, Ref.to(job.obj)) for head in heads if head.gone or not only_if_gone))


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
        job.plan.send(write)


def yield_service(job: Attempt) -> None:
    """Give the Service's name up to a RayCluster that is named as the job is."""
    for service in job.world.read.owned(kinds.SERVICE, job.namespace, job.uid):
        if job.world.read.get(kinds.RAY_CLUSTER, job.namespace, job.name) and not deleting(service):
            job.plan.send(remove(kinds.SERVICE, service, job.obj))
