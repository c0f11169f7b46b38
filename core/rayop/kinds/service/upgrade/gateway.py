"""The Gateway API objects of the incremental strategy. Their kinds are watched only once a service needs them."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kinds.cluster.render.children import serve_service_name
from rayop.kinds.service import render
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import GATEWAY, HTTP_ROUTE, INCREMENTAL_GATE, SHARED_GATEWAY
from rayop.kinds.service.upgrade.traffic import deletion, keep_child
from rayop.kube.kinds import Kind, Obj, condition, deleting, dig
from rayop.reconcile.ensure import Desired
from rayop.workload.waits import WaitReason

GATEWAY_KINDS = (HTTP_ROUTE, GATEWAY)


def why_unlisted(service: Service) -> str:
    """Ask for the kinds to be watched, and return why they cannot be listed, if they cannot."""
    service.plan.watch(GATEWAY_KINDS)
    reasons = (service.world.read.unavailable(kind, service.namespace) for kind in GATEWAY_KINDS)
    return next(filter(None, reasons), "")


def route_requests(service: Service) -> WaitReason | None:
    """Bring the route to the stored shares. Return why requests do not follow those yet, if they may not."""
    if why := why_unlisted(service):
        return WaitReason("CannotList", why)
    shares = _shares(service)
    wanted = [(_backend(service, cluster), cluster.obj) for cluster, _ in shares if _may_render(service, cluster)]
    options = service.spec.upgrade_strategy.cluster_upgrade_options
    if options and not service.problems and SHARED_GATEWAY not in service.annotations:
        wanted.append((Desired.of(GATEWAY, render.gateway(service, options.gateway_class_name)), service.obj))
    if any(weight for _, weight in shares):
        route = render.route(service, [(cluster.ray.blueprint, weight) for cluster, weight in shares])
        wanted.append((Desired.of(HTTP_ROUTE, _with_valid_parents(service, route)), service.obj))
    writes = [write for desired, owner in wanted if (write := keep_child(service, desired, owner))]
    service.plan.send(*writes)
    if writes:
        return WaitReason("GatewayNotReady", f"HTTPRoute {render.route_name(service)} is being updated")
    why_not = _why_not_accepted(service) if any(weight for _, weight in shares) else None
    if why_not is None and SHARED_GATEWAY in service.annotations and not service.problems:
        _delete_owned(service, GATEWAY)
    return why_not


def _backend(service: Service, cluster: ServiceCluster) -> Desired:
    return Desired.of(kinds.SERVICE, render.cluster_serve_service(service, cluster.ray.blueprint))


def _may_render(service: Service, cluster: ServiceCluster) -> bool:
    """While the spec is invalid, a cluster's Service stays as the last valid spec had it."""
    name = serve_service_name(cluster.name)
    return not service.problems or service.world.read.get(kinds.SERVICE, service.namespace, name) is None


def _shares(service: Service) -> list[tuple[ServiceCluster, int]]:
    """The clusters that are there, each with its weight. The route never leads to one that is not known to serve."""
    clusters = ((service.cluster_in(role), role.share or 0) for role in service.roles.named)
    return [(cluster, share if cluster.has_served else 0) for cluster, share in clusters if cluster]


def _with_valid_parents(service: Service, route: Obj) -> Obj:
    """While the spec is invalid, an existing route stays on the Gateway and the host names that it has."""
    existing = _route(service)
    if not service.problems or existing is None:
        return route
    kept = {key: existing["spec"][key] for key in ("parentRefs", "hostnames") if key in existing["spec"]}
    return route | {"spec": {"rules": route["spec"]["rules"], **kept}}


def _route(service: Service) -> Obj | None:
    return next(iter(service.world.read.owned(HTTP_ROUTE, service.namespace, service.uid)), None)


def _why_not_accepted(service: Service) -> WaitReason | None:
    if SHARED_GATEWAY not in service.annotations:
        name = render.gateway_name(service)
        gateway = service.world.read.get(GATEWAY, service.namespace, name) or {}
        if why := _unmet(gateway, dig(gateway, "status", {}), ("Accepted", "Programmed")):
            return WaitReason("GatewayNotReady", f"Gateway {name} {why}")
    route, parent = _route(service) or {}, render.route_parent(service)["name"]
    reports = (report for report in dig(route, "status.parents", ()) if dig(report, "parentRef.name") == parent)
    if why := _unmet(route, next(reports, {}), ("Accepted", "ResolvedRefs")):
        return WaitReason("GatewayNotReady", f"HTTPRoute {render.route_name(service)} {why}")
    return None


def _unmet(obj: Obj, status: Obj, wanted: tuple[str, ...]) -> str:
    """The first of the `wanted` conditions that does not hold for the object's present spec, with its message."""
    generation = dig(obj, "metadata.generation")
    for name in wanted:
        found = condition({"status": status}, name, None)
        if not found or found.get("observedGeneration", generation) != generation:
            return f"is not {name} yet: its controller has not reported on it"
        if found.get("status") != "True":
            return f"is not {name}: {found.get('message') or found.get('reason')}"
    return ""


def is_routed_to(service: Service, cluster: ServiceCluster) -> bool:
    """Whether the route sends the cluster requests."""
    backends = (backend for rule in dig(_route(service), "spec.rules", ()) for backend in rule.get("backendRefs", ()))
    return any(each["name"] == serve_service_name(cluster.name) and each.get("weight", 1) for each in backends)


def remove_gateway(service: Service) -> bool:
    """Delete the route and the Gateway. Return whether they are gone, or are out of the operator's reach."""
    if not service.world.config.gate(INCREMENTAL_GATE):
        return True
    if why_unlisted(service):
        return not any(service.world.read.is_listing(kind, service.namespace) for kind in GATEWAY_KINDS)
    left = [_delete_owned(service, kind) for kind in GATEWAY_KINDS]
    return not any(left)


def _delete_owned(service: Service, kind: Kind) -> bool:
    """Return whether there is one."""
    owned = service.world.read.owned(kind, service.namespace, service.uid)
    service.plan.send(*[deletion(service, kind, obj) for obj in owned if not deleting(obj)])
    return bool(owned)
