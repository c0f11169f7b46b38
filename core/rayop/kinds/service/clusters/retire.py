"""Takes down the clusters that the status no longer names.

One that never had a request goes at once. Any other goes on through the deletion delay, counted from when requests
stopped being sent to it. Then it finishes the requests that it has, its replicas are stopped, and it goes."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.serve.deploy import poll_serve
from rayop.kinds.service.serve.polls import DRAIN_JOB, MAX_DRAIN_SECONDS, Requests
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import Strategy
from rayop.kinds.service.upgrade import gateway, traffic
from rayop.kube.clock import duration
from rayop.reconcile.plan import patch

UNREACHABLE_SECONDS = 15
"""How long a service that is down waits for the old cluster's dashboard to answer."""


def retire_unnamed(service: Service) -> None:
    named = {role.cluster for role in service.roles.named}
    for cluster in service.clusters.values():
        if cluster.name not in named and not cluster.deleting:
            _retire(service, cluster)


def _retire(service: Service, cluster: ServiceCluster) -> None:
    if not cluster.has_served:
        delete_cluster(service, cluster, "it never served")
        return
    makes_room = service.strategy is Strategy.RECREATE and not service.roles.active
    if not makes_room and _gets_requests(service, cluster):
        return
    if cluster.record.retired_at is None:
        cluster.record = cluster.record.replace(retired_at=service.world.now)
        return
    delay = 0 if makes_room else service.spec.ray_cluster_deletion_delay_seconds
    drain_at = cluster.record.retired_at + delay
    if not service.has_passed(drain_at):
        return
    if _stop_replicas(service, cluster) if makes_room else _drain(service, cluster):
        delete_cluster(service, cluster, "it has been replaced")
    elif (limit := _drain_limit(cluster)) and service.has_passed(drain_at + limit):
        message = f"RayCluster {cluster.name} was not seen to finish its requests in {duration(limit)}, so they are cut"
        service.plan.warn(service.obj, "DrainTimedOut", message)
        delete_cluster(service, cluster, "it has been replaced")


def _drain_limit(cluster: ServiceCluster) -> float | None:
    """None until Ray has been asked for the deployments' own timeouts, as after the operator's restart."""
    if cluster.reply:
        return cluster.reply.drain_seconds
    return None if cluster.ready_head and cluster.ray.dashboard_address else MAX_DRAIN_SECONDS


def _gets_requests(service: Service, cluster: ServiceCluster) -> bool:
    """With no cluster to move them to, requests are no reason to keep one."""
    if not service.roles.named:
        return False
    if service.world.read.unavailable(kinds.SERVICE, service.namespace):
        return True
    if service.roles.weighted and service.active and gateway.is_routed_to(service, cluster):
        return True
    return traffic.serving_cluster(service) is cluster and bool(service.active)


def _drain(service: Service, cluster: ServiceCluster) -> bool:
    """Wait for its requests, and then stop its replicas. Return whether that is done."""
    is_polled = poll_serve(service, cluster, config="", capacity=0, urgent=True, awaits_requests=True)
    reply = cluster.reply
    if not is_polled:  # workers go on serving while their head is not ready
        return cluster.ready_head is None and not cluster.ready_workers
    if reply is None or not reply.request.awaits_requests:
        return False
    if reply.error or reply.requests is Requests.UNKNOWN:
        cause = "its dashboard does not answer" if reply.error else f"its Ray job {DRAIN_JOB} failed"
        advice = f"Delete it, or it goes in {duration(reply.drain_seconds)}"
        message = f"RayCluster {cluster.name} may still have requests, and {cause}. {advice}"
        service.plan.warn(service.obj, "CannotDrain", message)
        return False
    if reply.requests is Requests.IN_FLIGHT:
        message = f"Waiting for RayCluster {cluster.name} to finish its requests"
        service.plan.announce(service.event("DrainingRayCluster", message))
        return False
    if reply.requests is Requests.REFUSED:
        message = f"Ray on RayCluster {cluster.name} cannot be asked about requests, so they have only Serve's timeout"
        service.plan.warn(service.obj, "CannotDrain", message)
    return _has_stopped(cluster)


def _stop_replicas(service: Service, cluster: ServiceCluster) -> bool:
    """For a service that is down until the cluster has gone: its requests have only Serve's own timeout."""
    if not poll_serve(service, cluster, config="", capacity=0, urgent=True):
        return True
    if cluster.reply and cluster.reply.error:
        return service.has_passed(cluster.reply.failing_since + UNREACHABLE_SECONDS)
    return _has_stopped(cluster)


def _has_stopped(cluster: ServiceCluster) -> bool:
    reply = cluster.reply
    if reply is None or not cluster.reply_is_current:
        return False
    return reply.replicas == 0 or reply.capacity != 0  # the latter if Ray took no config that stops them


def delete_cluster(service: Service, cluster: ServiceCluster, why: str) -> None:
    """The finalizer keeps the cluster and its gang until its pods are gone, so the service can tell when they are."""
    finalizers = cluster.obj["metadata"].get("finalizers") or []
    if names.RELEASE_FINALIZER in finalizers:
        write = traffic.deletion(service, kinds.RAY_CLUSTER, cluster.obj, why)
    else:
        changes = {"metadata": {"finalizers": [*finalizers, names.RELEASE_FINALIZER]}}
        write = patch(kinds.RAY_CLUSTER, cluster.obj, changes, service.obj)
    service.plan.send(write)
