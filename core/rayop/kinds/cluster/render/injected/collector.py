"""The history collector: a last container in every Ray pod, which ships Ray's logs and events to object storage."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.containers import append, append_missing, authenticate, env_from_field, mount, value
from rayop.kinds.cluster.render.injected.head_token import share_head_token
from rayop.kinds.cluster.spec import CollectorOptions
from rayop.kinds.cluster.validation.alpha import COLLECTOR
from rayop.kube.kinds import Obj, dig

LOG_FOLDER = "/tmp/ray"
EVENTS_PORT = 8084
RESOURCES = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}}
EVENT_TYPES = ",".join(
    f"{name}_EVENT"
    for name in (
        "TASK_DEFINITION",
        "TASK_LIFECYCLE",
        "ACTOR_TASK_DEFINITION",
        "TASK_PROFILE",
        "DRIVER_JOB_DEFINITION",
        "DRIVER_JOB_LIFECYCLE",
        "ACTOR_DEFINITION",
        "ACTOR_LIFECYCLE",
        "NODE_DEFINITION",
        "NODE_LIFECYCLE",
    )
)
RAY_ENV = {
    "RAY_enable_ray_event": "true",
    "RAY_enable_core_worker_ray_event_to_aggregator": "true",
    "RAY_DASHBOARD_AGGREGATOR_AGENT_EVENTS_EXPORT_ADDR": f"http://localhost:{EVENTS_PORT}/v1/events",
    "RAY_DASHBOARD_AGGREGATOR_AGENT_EXPOSABLE_EVENT_TYPES": EVENT_TYPES,
    "RAY_DASHBOARD_AGGREGATOR_AGENT_PUBLISHER_HTTP_ENDPOINT_EXPOSABLE_EVENT_TYPES": EVENT_TYPES,
}
RESTRICTIONS = ("allowPrivilegeEscalation", "runAsNonRoot", "runAsUser", "runAsGroup", "seccompProfile")


def add_collector(
    cluster: Blueprint, options: CollectorOptions, pod: Obj, ray: Obj, dashboard_port: int | None
) -> None:
    """`dashboard_port` is the head's, and None for a worker."""
    append_missing(ray, "env", (value(name, text) for name, text in RAY_ENV.items()))
    mount(pod, ray, LOG_FOLDER, {"name": "ray-logs", "emptyDir": {}})
    collector: Obj = {
        "name": COLLECTOR,
        "image": options.image,
        "imagePullPolicy": options.image_pull_policy or "IfNotPresent",
        "resources": RESOURCES if options.resources is None else options.resources,
        "volumeMounts": [entry for entry in ray["volumeMounts"] if entry["mountPath"] == LOG_FOLDER],
        "env": [*_identity(cluster, head=dashboard_port is not None), *options.env],
    }
    if dashboard_port is not None:
        append_missing(collector, "env", [value("RAY_DASHBOARD_ADDRESS", f"http://localhost:{dashboard_port}")])
    if context := _security_context(ray):
        collector["securityContext"] = context
    share_head_token(cluster, pod, collector)
    authenticate(pod, collector, cluster.auth)
    append(pod, "containers", [collector])


def _identity(cluster: Blueprint, head: bool) -> list[Obj]:
    env = [
        env_from_field("POD_IP", "status.podIP"),
        value("RAY_CLUSTER_NAME", cluster.name),
        value("RAY_CLUSTER_NAMESPACE", cluster.namespace),
        value("RAY_ROLE", "Head" if head else "Worker"),
        value("EVENTS_PORT", str(EVENTS_PORT)),
        value("FQ_RAY_IP", cluster.host),
    ]
    for name, label in (("OWNER_KIND", names.ORIGIN_KIND), ("OWNER_NAME", names.ORIGIN_NAME)):
        if label in cluster.labels:
            env.append(value(name, cluster.labels[label]))
    return env


def _security_context(ray: Obj) -> Obj:
    """It has no field for one, so it takes Ray's user and restrictions, which Pod Security asks of every container."""
    given = ray.get("securityContext") or {}
    context = {key: given[key] for key in RESTRICTIONS if key in given}
    if dropped := dig(given, "capabilities.drop"):
        context["capabilities"] = {"drop": dropped}
    return context
