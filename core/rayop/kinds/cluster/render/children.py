"""A cluster's children other than pods: Services, the Ingress, the autoscaler's RBAC and the auth Secret."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping, Sequence

from rayop.api import kinds, names
from rayop.cache.pod_index import PodIndex
from rayop.kinds.cluster.ray_version import autoscaler_may_be_before
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.exposure import derived_service
from rayop.kinds.cluster.render.ports import port_number
from rayop.kube.kinds import Kind, Obj, dig

INGRESS_CLASS = "kubernetes.io/ingress.class"
MAX_INGRESS_NAME_CHARS = 50
USUAL_PORTS = {
    "client": ("ray-client-server-port", 10001),
    "dashboard": ("dashboard-port", 8265),
    "gcs-server": ("port", 6379),
    "serve": ("", 8000),
    "metrics": ("metrics-export-port", 8080),
}
"""By the name of a Service's port: the start param that moves it, and its number otherwise."""


def make(
    kind: Kind, name: str, labels: Mapping[str, str], annotations: Mapping[str, str] | None = None, **body: object
) -> Obj:
    """An object of any kind. `body` is its top-level fields, such as `spec`."""
    metadata = {"name": name, "labels": dict(labels)}
    if annotations:
        metadata["annotations"] = dict(annotations)
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}


def children(cluster: Blueprint, patched_pods: Sequence[str] = ()) -> Iterator[tuple[Kind, Obj]]:
    """`patched_pods` are those that the autoscaler must be allowed to patch."""
    spec, service = cluster.spec, head_service(cluster)
    if spec.enable_in_tree_autoscaling:
        yield from _autoscaler_rights(cluster, patched_pods)
    if spec.head_group_spec.enable_ingress:
        yield kinds.INGRESS, _ingress(cluster, service)
    if names.is_true(cluster.annotations.get(names.CEDES_ADDRESS)):
        yield kinds.HEAD_SERVICE, derived_service(service, cluster.head_service, service["metadata"]["labels"])
    else:
        yield kinds.HEAD_SERVICE, service
    if any(group.num_of_hosts > 1 for group in spec.worker_group_specs):
        yield kinds.HEADLESS_SERVICE, _headless_service(cluster)
    if names.is_true(cluster.annotations.get(names.SERVE_SERVICE)):
        yield kinds.SERVICE, _serve_service(cluster, service)


def serve_service_name(cluster: str) -> str:
    return f"{cluster}-serve-svc"


def ingress_name(cluster: str) -> str:
    return names.tail(f"{cluster}-head-ingress", MAX_INGRESS_NAME_CHARS)


def _headless_service(cluster: Blueprint) -> Obj:
    """It gives the hosts of a multi-host replica DNS names to find each other by."""
    workers = {names.CLUSTER: cluster.name, names.NODE_TYPE: "worker"}
    body = {"type": "ClusterIP", "clusterIP": "None", "publishNotReadyAddresses": True, "selector": workers}
    return make(kinds.SERVICE, f"{cluster.name}-headless", {names.HEADLESS: cluster.name}, spec=body)


def _head_labels(cluster: Blueprint) -> dict[str, str]:
    return {**cluster.child_labels, names.IDENTIFIER: f"{cluster.name}-head"}


def _ports(cluster: Blueprint, taken: list[Obj], exposed: bool) -> list[Obj]:
    """The head's ports whose names and numbers are not `taken`: the Ray container's own, then Ray's usual ones."""
    head = cluster.spec.head_group_spec
    declared = [
        (port.get("name") or f"{port['containerPort']}-port", port["containerPort"])
        for container in head.containers[:1]
        for port in container.get("ports", ())
    ]
    # Whoever lists the ports of a NodePort or LoadBalancer has chosen what the world may reach.
    usual_names = ["metrics"] if declared and exposed else list(USUAL_PORTS)
    usual = [(name, port_number(head.ray_start_params, *USUAL_PORTS[name])) for name in usual_names]
    added: list[Obj] = []
    for name, number in declared + usual:
        if not any(port.get("name") == name or port["port"] == number for port in taken + added):
            added.append({"name": name, "port": number, "appProtocol": "tcp"})
    return sorted(added, key=lambda port: port["name"])


def head_service(cluster: Blueprint) -> Obj:
    head = cluster.spec.head_group_spec
    given = head.head_service or {}
    labels = {**_head_labels(cluster), names.NODE_TYPE: "head"}
    on_pod = {**dig(head.template, "metadata.labels", {}), **head.labels}
    selector = labels | {key: on_pod[key] for key in (names.APP, names.CREATED_BY, names.IDENTIFIER) if key in on_pod}
    body = {**given.get("spec", {}), "selector": selector}
    body["type"] = body.get("type") or head.service_type or "ClusterIP"
    own_ports = list(body.get("ports", ()))
    body["ports"] = own_ports + _ports(cluster, own_ports, exposed=body["type"] != "ClusterIP")
    if head.head_service is None and body["type"] == "ClusterIP" and not cluster.config.head_cluster_ip_service:
        body.update(clusterIP="None", publishNotReadyAddresses=True)
    return make(
        kinds.SERVICE,
        cluster.head_service,
        {**dig(given, "metadata.labels", {}), **labels, names.APP: selector[names.APP]},
        {**dig(given, "metadata.annotations", {}), **cluster.spec.head_service_annotations},
        spec=body,
    )


def dashboard_port(cluster: Blueprint, service: Obj) -> int:
    named = (port["port"] for port in dig(service, "spec.ports", ()) if port.get("name") == "dashboard")
    return next(named, port_number(cluster.spec.head_group_spec.ray_start_params, *USUAL_PORTS["dashboard"]))


def job_service(job: str, cluster: Blueprint) -> Obj:
    """A name for the head that lasts across attempts."""
    labels = {
        names.ORIGIN_NAME: job,
        names.ORIGIN_KIND: "RayJob",
        names.NODE_TYPE: "head",
        names.IDENTIFIER: f"{job}-head",
    }
    return derived_service(head_service(cluster), f"{job}-head-svc", labels)


def _serve_service(cluster: Blueprint, head: Obj) -> Obj:
    ports = [port for port in _ports(cluster, [], exposed=False) if port["name"].partition("-")[0] == "serve"]
    body: Obj = {
        "type": cluster.spec.head_group_spec.service_type or "ClusterIP",
        "selector": {names.CLUSTER: cluster.name},
        "ports": [{"name": port["name"], "port": port["port"]} for port in ports] or [{"name": "serve", "port": 8000}],
    }
    labels = {names.ORIGIN_NAME: cluster.name, names.ORIGIN_KIND: "RayCluster", names.SERVE: f"{cluster.name}-serve"}
    name = serve_service_name(cluster.name)
    if body["type"] == "ClusterIP":
        return make(kinds.SERVICE, name, labels, spec=body)
    return derived_service(head, name, labels, **body)


def _ingress(cluster: Blueprint, service: Obj) -> Obj:
    options = cluster.spec.head_group_spec.ingress_options
    backend = {"service": {"name": cluster.head_service, "port": {"number": dashboard_port(cluster, service)}}}
    rule: Obj = {"http": {"paths": [{"path": options.path or "/", "pathType": options.path_type, "backend": backend}]}}
    if options.host:
        rule["host"] = options.host
    annotations = {key: value for key, value in cluster.annotations.items() if key not in (INGRESS_CLASS, names.RECORD)}
    body = {
        "rules": [rule],
        "tls": options.tls or None,
        "ingressClassName": cluster.annotations.get(INGRESS_CLASS),
    }
    return make(kinds.INGRESS, ingress_name(cluster.name), _head_labels(cluster), annotations, spec=body)


def _autoscaler_rights(cluster: Blueprint, patched_pods: Sequence[str]) -> Iterator[tuple[Kind, Obj]]:
    name, labels = cluster.name, cluster.child_labels
    account = dig(cluster.spec.head_group_spec.template, "spec.serviceAccountName")
    if not account:
        yield kinds.SERVICE_ACCOUNT, make(kinds.SERVICE_ACCOUNT, name, labels)
    idle = cluster.spec.idle_termination_options
    verbs = ["get", "patch", "delete"] if idle and idle.policy == "Delete" else ["get", "patch"]
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "resourceNames": [name], "verbs": verbs},
    ]
    if patched_pods:  # a rule with no names would cover every pod
        parts = ["pods", "pods/resize"] if names.IN_PLACE_RESIZE in cluster.annotations else ["pods"]
        rules.append({"apiGroups": [""], "resources": parts, "resourceNames": list(patched_pods), "verbs": ["patch"]})
    yield kinds.ROLE, make(kinds.ROLE, name, labels, rules=rules)
    subject = {"kind": "ServiceAccount", "name": account or name, "namespace": cluster.namespace}
    role = {"apiGroup": kinds.ROLE.group, "kind": "Role", "name": name}
    yield kinds.ROLE_BINDING, make(kinds.ROLE_BINDING, name, labels, subjects=[subject], roleRef=role)


def patched_by_autoscaler(cluster: Blueprint, pods: PodIndex) -> list[str]:
    """RBAC selects by no label, so the Role names each pod."""
    if not cluster.spec.enable_in_tree_autoscaling:
        return []
    if names.IN_PLACE_RESIZE in cluster.annotations:
        return sorted(pod.name for pod in pods)
    # Before Ray 2.7 it stamps the head pod on each pass, and stops scaling if it may not.
    return [pods.head.name] if pods.head and autoscaler_may_be_before(cluster.spec, (2, 7)) else []


def auth_secret(cluster: Blueprint, entropy: bytes) -> Obj:
    token = base64.b64encode(entropy)
    data = {cluster.auth.key: base64.b64encode(token).decode()}
    return make(kinds.SECRET, cluster.auth.secret, {names.CLUSTER: cluster.name}, type="Opaque", data=data)
