"""Takes down the clusters that the status no longer names.

One that never had a request goes at once. Any other goes on through the deletion delay, counted from when requests
stopped being sent to it. Then its replicas are told to finish what they have, and it goes when they have."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.controllers.service import gateway, traffic
from rayop.controllers.service.cluster import ServiceCluster
from rayop.controllers.service.serve import poll_serve
from rayop.controllers.service.service import Service
from rayop.controllers.service.spec import Strategy
from rayop.reconcile.plan import patch

UNREACHABLE_SECONDS = 15
"""How long a drain waits for a dashboard that does not answer."""
MAX_DRAIN_SECONDS = 3600
"""Ray itself stops a replica after its `graceful_shutdown_timeout_s`. This is for a Ray that is stuck."""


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
    if service.has_passed(drain_at) and (_drain(service, cluster) or service.has_passed(drain_at + MAX_DRAIN_SECONDS)):
        delete_cluster(service, cluster, "it has been replaced")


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
    """Scale its applications to nothing. Return whether no replica is left, or none can be waited for."""
    poll_serve(service, cluster, config="", capacity=0, urgent=True)
    if cluster.name not in service.plan.polls:
        return True
    reply = cluster.reply
    if reply and reply.error:
        return service.has_passed(reply.failing_since + UNREACHABLE_SECONDS)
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
    service.plan.independent.append(write)
