"""What `rayop plan` and `rayop explain` show of a RayService."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from rayop.api import kinds, names
from rayop.cache.store import Reader
from rayop.kinds.service import render
from rayop.kinds.service.clusters.roles import Roles
from rayop.kinds.service.clusters.state_store import fixed_claim
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import (
    APPLICATIONS_HEALTHY,
    GATE,
    NOT_APPLIED,
    READY,
    ROLLING_BACK,
    SHARED_GATEWAY,
    SUSPENDED,
    SUSPENDING,
    WAITING,
    Strategy,
)
from rayop.kinds.service.takeover import is_kuberays
from rayop.kube.kinds import Obj, condition, deleting, dig
from rayop.kube.quantity import Resources
from rayop.plugin.workload import Workload
from rayop.reconcile.plan import Plan
from rayop.reconcile.ray_kind import Member, Overview, Preview
from rayop.reconcile.world import World

ADVICE = {
    "ApplicationFailed": "Correct the application or its image. Its logs are in /tmp/ray/session_latest/logs/serve.",
    "ApplicationsDeploying": "If that lasts, check that the workers have the resources that the replicas ask for.",
    "EndpointsNotReady": "If that lasts, check the workers' readiness probe, and that they run a Serve proxy.",
    "GatewayNotReady": "Check that the GatewayClass exists, and that its controller runs.",
    "ServeConfigRefused": "Correct serveConfigV2.",
    "ServeConfigUnreadable": "Correct serveConfigV2.",
    "ValidationFailed": "Correct the spec. `rayop plan -f FILE` gives the line.",
}
"""By the reason of a condition."""
NO_ROOM_ADVICE = "The old cluster serves meanwhile. To upgrade in its room, with downtime, use the strategy Recreate."


def preview(world: World, obj: Obj) -> Preview:
    service = Service(world, Plan(), obj)
    cluster = render.new_cluster(service, f"{service.name}-{world.suffix()}")
    others = tuple(_other_children(service, cluster["metadata"]["name"]))
    for child in (cluster, *others):
        child["metadata"]["namespace"] = service.namespace
    if service.spec.managed_by not in names.MANAGED_HERE:
        cluster["spec"]["managedBy"] = service.spec.managed_by
    if service.spec.suspend or service.cluster_config.get("suspend"):
        cluster["spec"]["suspend"] = True
    return Preview(
        cluster,
        notes=() if world.config.gate(GATE) else (f"Nothing is made while the feature gate {GATE} is off.",),
        others=others,
        errors=(service.serve_config.error,) if service.serve_config.error else (),
        describe_gang=functools.partial(_room_for_an_upgrade, service),
    )


def _other_children(service: Service, cluster_name: str) -> Iterator[Obj]:
    cluster = render.blueprint(service, cluster_name)
    yield render.stable_serve_service(service, cluster)
    yield render.stable_head_service(service, cluster)
    options = service.spec.upgrade_strategy.cluster_upgrade_options
    if service.incremental and options:
        yield render.cluster_serve_service(service, cluster)
        if SHARED_GATEWAY not in service.annotations:
            yield render.gateway(service, options.gateway_class_name)
        yield render.route(service, [(cluster, 100)])


def _room_for_an_upgrade(service: Service, workload: Workload) -> str:
    options = service.spec.upgrade_strategy.cluster_upgrade_options
    if service.strategy is Strategy.NONE:
        return "An edit that needs a new cluster is not applied, since the upgrade strategy is None."
    if service.strategy is Strategy.RECREATE:
        return "An upgrade needs no more room: it stops this cluster first, and the service is down meanwhile."
    if claim := fixed_claim(service.cluster_config):
        return f"An upgrade needs the strategy Recreate, since two clusters cannot share the claim {claim}."
    if service.incremental and options:
        surge = f"{options.max_surge_percent}% of the workers that its replicas then use"
        return f"An upgrade needs room beside it for a second gang ({workload.requests}), and for {surge}."
    whole = sum((pod_set.requests * pod_set.count for pod_set in workload.pod_sets), Resources())
    more = " Workers that Ray's autoscaler adds count twice too." if workload.autoscaling else ""
    return f"An upgrade needs room beside it for a second cluster ({whole}), so {whole * 2} in all.{more}"


def overview(read: Reader, service: Obj) -> Overview:
    """From the stored status, since only the operator has asked Ray."""
    members, roles = tuple(_members(read, service)), Roles.of(service)
    state = _state(service, roles)
    if is_kuberays(service):
        return Overview(f"{state}, under KubeRay", members)
    waiting, unapplied = condition(service, WAITING), condition(service, NOT_APPLIED)
    unhealthy = condition(service, APPLICATIONS_HEALTHY, "False")
    blocker = waiting or unapplied or (unhealthy if unhealthy.get("reason") == "ApplicationFailed" else None)
    if blocker is None:
        return Overview(state, members)
    return Overview(
        state,
        members,
        blocker=blocker,
        blocked_member=(roles.pending or roles.active).cluster if waiting else "",
        advice=ADVICE.get(blocker.get("reason", ""), ""),
        advice_without_room=NO_ROOM_ADVICE if roles.upgrading else "",
        notes=(unapplied.get("message", ""),) if waiting and unapplied else (),
    )


def _state(service: Obj, roles: Roles) -> str:
    if not service.get("status"):
        return "New"
    for name in (SUSPENDING, SUSPENDED):
        if condition(service, name):
            return name
    state = "Ready" if condition(service, READY) else "Not ready"
    if condition(service, ROLLING_BACK):
        return f"{state}, rolling back"
    return f"{state}, upgrading" if roles.upgrading else state


def _members(read: Reader, service: Obj) -> Iterator[Member]:
    """The active cluster, the pending one, and then those that are on their way out."""
    meta = service["metadata"]
    others = {each["metadata"]["name"]: each for each in read.owned(kinds.RAY_CLUSTER, meta["namespace"], meta["uid"])}
    for part in ("active", "pending"):
        status = dig(service, f"status.{part}ServiceStatus", {})
        if name := status.get("rayClusterName"):
            yield Member(part, name, others.pop(name, None), tuple(_facts(status)))
    for name, cluster in others.items():
        yield Member("stopping" if deleting(cluster) else "retired", name, cluster)


def _facts(status: Obj) -> Iterator[str]:
    if "trafficRoutedPercent" in status:
        yield f"{status['trafficRoutedPercent']}% of the requests, at {status.get('targetCapacity', 0)}% capacity"
    for name, application in sorted(status.get("applicationStatuses", {}).items()):
        yield f"application {name}: {application.get('status')}"
