"""Makes the pending cluster, once its name is stored and nothing is in its way."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.cluster.pods.make import TOKEN_BYTES
from rayop.kinds.cluster.render.children import auth_secret
from rayop.kinds.service import render
from rayop.kinds.service.clusters.state_store import fixed_claim
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import UPGRADING, Strategy
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition
from rayop.reconcile.plan import create

QUEUE_SETTLE_SECONDS = 3
"""A job queue that admitted the service as a whole may answer an edit by suspending it. It gets this long to."""


def create_pending(service: Service) -> None:
    if _must_wait(service):
        return
    name = service.roles.pending.cluster
    cluster = render.new_cluster(service, name)
    if names.TOKEN_FROM in cluster["metadata"]["annotations"]:
        _create_token(service, name)
    done = service.event("CreatedRayCluster", f"Created RayCluster {name}")
    service.plan.stage(create(kinds.RAY_CLUSTER, cluster, service.obj, done=done))


def admitted_as_a_whole(service: Service) -> bool:
    """A job queue holds a service by `rayClusterConfig.suspend`, and spells it out as false when it admits it."""
    return service.cluster_config.get("suspend") is False


def _must_wait(service: Service) -> bool:
    if service.roles.active and admitted_as_a_whole(service):
        began = epoch(condition(service.obj, UPGRADING).get("lastTransitionTime"))
        return not service.has_passed(began + QUEUE_SETTLE_SECONDS)
    has_room_for_one = service.strategy is Strategy.RECREATE or admitted_as_a_whole(service)
    if not service.roles.active and service.clusters and (has_room_for_one or fixed_claim(service.cluster_config)):
        service.wait("OldClusterStopping", f"waiting for RayCluster {min(service.clusters)} to stop")
        return True
    return False


def _create_token(service: Service, cluster_name: str) -> None:
    """The service's one token, which each cluster's Secret copies. It starts as that of the cluster that serves."""
    secret = auth_secret(render.blueprint(service, cluster_name), service.world.entropy(TOKEN_BYTES))
    secret["metadata"] = {"name": render.token_secret_name(service), "labels": render.origin_labels(service.name)}
    service.plan.stage(create(kinds.SECRET, secret, service.obj, may_exist=True, copy_of=service.roles.active.cluster))
