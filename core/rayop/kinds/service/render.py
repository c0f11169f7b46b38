"""A service's children as they should be: a new RayCluster, the Services, the Gateway and the HTTPRoute."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.cache.pod_index import NO_PODS
from rayop.kinds.cluster.render.blueprint import Blueprint, choose_auth
from rayop.kinds.cluster.render.children import head_service, job_service, make, serve_service_name
from rayop.kinds.cluster.render.exposure import FIXED_FIELDS, derived_service
from rayop.kinds.cluster.render.ports import port_number
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.service.clusters.record import ClusterRecord
from rayop.kinds.service.clusters.state_store import with_own_storage_namespace
from rayop.kinds.service.serve.config import USUAL_PORT
from rayop.kinds.service.serve.port import port_to_follow
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import GATEWAY, HOSTNAMES, HTTP_ROUTE, SHARED_GATEWAY
from rayop.kinds.service.traits import TRAITS
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.ensure import NEVER_COPIED

USUAL_SERVE_PORT = {"name": "serve", "port": USUAL_PORT}
WORKER_GROUP_COUNT = "ray.io/num-worker-groups"
SET_ON_CLUSTERS = (
    names.RECORD,
    names.UPGRADE_OF,
    names.TOKEN_FROM,
    names.HEAD_ONLY_PROXY,
    names.SERVE_PORT,
    names.CEDES_ADDRESS,
    WORKER_GROUP_COUNT,
)
NOT_INHERITED = {*NEVER_COPIED, *SET_ON_CLUSTERS, names.HASHED_BY, names.TAKEOVER, names.SERVE_SERVICE}
"""The service's annotations that would be false on a cluster, or make it claim the name of its serve Service."""
COMPRESSED_COPIES = ("objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied")


def origin_labels(name: str) -> dict[str, str]:
    return {names.ORIGIN_NAME: name, names.ORIGIN_KIND: kinds.RAY_SERVICE.name}


def inherited_annotations(service: Service) -> dict[str, str]:
    inherited = ((key, text) for key, text in service.annotations.items() if key not in NOT_INHERITED)
    return {key: text for key, text in inherited if not _is_copy_of_spec(key, text)}


def _is_copy_of_spec(key: str, text: str) -> bool:
    """Deployment tools keep what they applied in an annotation, and the Serve config in it may hold secrets."""
    return "serveConfigV2" in text or key in COMPRESSED_COPIES


def token_secret_name(service: Service) -> str:
    return f"{service.name}-token"


def new_cluster(service: Service, name: str) -> Obj:
    """It has no annotation `ray.io/num-worker-groups` yet, so that KubeRay would adopt it while it is pending."""
    spec = {key: value for key, value in service.cluster_config.items() if key != "suspend"}
    if service.incremental and service.roles.active:  # Ray's autoscaler adds workers as its capacity rises
        groups = spec.get("workerGroupSpecs") or ()
        spec["workerGroupSpecs"] = [{**group, "replicas": group.get("minReplicas", 0)} for group in groups]
    inherited = inherited_annotations(service)
    record = ClusterRecord(
        claim=service.claim,
        fingerprint=service.fingerprint,
        start_options=service.serve_config.start_options,
        controller_options=service.serve_config.controller_options,
        applied=service.in_place_digests,
        labels=tuple(sorted(service.labels)),
        annotations=tuple(sorted(inherited)),
    )
    annotations = inherited | {names.SERVICE_RECORD: record.dump()} | _shaping_annotations(service)
    if blueprint(service, name).makes_secret:
        annotations[names.TOKEN_FROM] = token_secret_name(service)
    if service.roles.active:
        annotations[names.UPGRADE_OF] = service.roles.active.cluster
    cluster = make(kinds.RAY_CLUSTER, name, service.labels | origin_labels(service.name), annotations, spec=spec)
    return with_own_storage_namespace(service, cluster)


def _shaping_annotations(service: Service) -> dict[str, str]:
    """What a new cluster's pods and Services need to know of the service."""
    config, spec, annotations = service.serve_config, service.spec.ray_cluster_config, {}
    if config.head_only:
        annotations[names.HEAD_ONLY_PROXY] = "true"
    if port := port_to_follow(config, spec):
        annotations[names.SERVE_PORT] = port
    if has_fixed_address(spec):
        annotations[names.CEDES_ADDRESS] = "true"
    return annotations


def has_fixed_address(cluster: RayClusterSpec) -> bool:
    """Whether its `headService` asks for something that only one Service can have."""
    given = dig(cluster.head_group_spec.head_service, "spec", {})
    fixed = [*map(given.get, FIXED_FIELDS), *(port.get("nodePort") for port in given.get("ports", ()))]
    return any(value and value not in ("None", ["None"]) for value in fixed)


def blueprint(service: Service, name: str) -> Blueprint:
    """Of a cluster that would be made now."""
    spec, labels = service.spec.ray_cluster_config, service.labels | origin_labels(service.name)
    annotations = inherited_annotations(service) | _shaping_annotations(service)
    auth = choose_auth(name, spec, NO_PODS)
    return Blueprint(
        name, service.namespace, service.uid, labels, annotations, spec, service.world.config, auth, TRAITS
    )


def stable_head_service(service: Service, cluster: Blueprint, address_is_free: bool = True) -> Obj:
    made = job_service(service.name, cluster)
    if address_is_free and names.is_true(cluster.annotations.get(names.CEDES_ADDRESS)):
        made["spec"] = head_service(cluster)["spec"]
    made["metadata"]["labels"] |= origin_labels(service.name)
    return made


def stable_serve_service_name(service: Service) -> str:
    return dig(service.spec.serve_service, "metadata.name") or serve_service_name(service.name)


def stable_serve_service(service: Service, cluster: Blueprint) -> Obj:
    given, name = service.spec.serve_service or {}, stable_serve_service_name(service)
    body = {**given.get("spec", {}), **_serve_backends(cluster, dig(given, "spec.ports", []))}
    labels = dig(given, "metadata.labels", {}) | _serve_labels(service.name)
    annotations = dig(given, "metadata.annotations", {})
    head_type = cluster.spec.head_group_spec.service_type or "ClusterIP"
    if body.get("type") or head_type == "ClusterIP":
        return make(kinds.SERVICE, name, labels, annotations, spec=body | {"type": body.get("type") or head_type})
    # It takes its type from the head's Service, and so also what restricts that one.
    made = derived_service(head_service(cluster), name, labels, **body | {"type": head_type})
    annotations = dig(made, "metadata.annotations", {}) | annotations
    return make(kinds.SERVICE, name, made["metadata"]["labels"], annotations, spec=made["spec"])


def cluster_serve_service(service: Service, cluster: Blueprint) -> Obj:
    """The HTTPRoute's backend for one cluster. It is reached from outside only as the serve Service is."""
    name, labels, body = serve_service_name(cluster.name), _serve_labels(cluster.name), _serve_backends(cluster, [])
    stable = stable_serve_service(service, cluster)
    if stable["spec"]["type"] == cluster.spec.head_group_spec.service_type != "ClusterIP":
        return derived_service(stable, name, labels, **body)
    return make(kinds.SERVICE, name, labels, spec=body | {"type": "ClusterIP"})


def _serve_labels(origin: str) -> dict[str, str]:
    return origin_labels(origin) | {names.SERVE: f"{origin}-serve"}


def _serve_backends(cluster: Blueprint, given_ports: list[Obj]) -> Obj:
    return {"selector": {names.CLUSTER: cluster.name, names.SERVE: "true"}, "ports": _serve_ports(cluster, given_ports)}


def _is_serve_port(port: Obj) -> bool:
    return bool(port.get("name", "").partition("-")[0] == "serve")


def _serve_ports(cluster: Blueprint, given: list[Obj]) -> list[Obj]:
    """The head's serve ports. One that the user gave replaces the one of its name.

    If the head lists its ports and none is for Serve, the user's are all there is."""
    declared = [
        port for container in cluster.spec.head_group_spec.containers[:1] for port in container.get("ports", ())
    ]
    if given and declared and not any(map(_is_serve_port, declared)):
        return given
    on_head = filter(_is_serve_port, head_service(cluster)["spec"]["ports"])
    generated = [{"name": port["name"], "port": port["port"]} for port in on_head] or [USUAL_SERVE_PORT]
    given_by_name = {port.get("name"): port for port in given}
    return _leading_to_serve(cluster, [given_by_name.get(port["name"], port) for port in generated])


def _leading_to_serve(cluster: Blueprint, ports: list[Obj]) -> list[Obj]:
    """Clients keep the port that they know. A `targetPort` that the user wrote stands."""
    target = port_number(dict(cluster.annotations), names.SERVE_PORT, usual=0)
    if not target or any(port.get("targetPort", port.get("port")) == target for port in ports):
        return ports
    return [
        {**port, "targetPort": port.get("targetPort") or target} if port["name"] == "serve" else port for port in ports
    ]


def gateway_name(service: Service) -> str:
    return f"{service.name}-gateway"


def route_name(service: Service) -> str:
    return f"{service.name}-httproute"


def gateway(service: Service, gateway_class: str) -> Obj:
    body = {"gatewayClassName": gateway_class, "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]}
    return make(GATEWAY, gateway_name(service), origin_labels(service.name), spec=body)


def route_parent(service: Service) -> Obj:
    """The service's own Gateway, or the shared one that its annotation names."""
    namespace, _, name = service.annotations.get(SHARED_GATEWAY, gateway_name(service)).rpartition("/")
    return {"name": name, "namespace": namespace or service.namespace}


def route(service: Service, shares: list[tuple[Blueprint, int]]) -> Obj:
    backends = [_backend(cluster, weight) for cluster, weight in shares]
    rule = {"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": backends}
    body: Obj = {"parentRefs": [route_parent(service)], "rules": [rule]}
    if hostnames := service.annotations.get(HOSTNAMES, "").replace(",", " ").split():
        body["hostnames"] = hostnames
    return make(HTTP_ROUTE, route_name(service), origin_labels(service.name), spec=body)


def _backend(cluster: Blueprint, weight: int) -> Obj:
    ports = _serve_ports(cluster, [])
    port = next((port for port in ports if port["name"] == "serve"), ports[0])
    name = serve_service_name(cluster.name)
    return {"name": name, "namespace": cluster.namespace, "port": port["port"], "weight": weight}
