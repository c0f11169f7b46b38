"""The pod template of the head and of each worker group, with all that the operator injects."""

from __future__ import annotations

from rayop.api import names
from rayop.controllers.cluster.render import start
from rayop.controllers.cluster.render.blueprint import Blueprint
from rayop.controllers.cluster.render.containers import append, authenticate, default, field, fixed_size, mount, value
from rayop.controllers.cluster.spec import GroupSpec
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Resources

CLUSTER_NAME = field("RAY_CLUSTER_NAME", f"metadata.labels['{names.CLUSTER}']")
CLUSTER_NAMESPACE = field("RAY_CLUSTER_NAMESPACE", "metadata.namespace")
AUTOSCALER = "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)"
SERVE_ENV = {
    "RAY_timeout_ms_task_wait_for_death_info": "0",
    "RAY_gcs_server_request_timeout_seconds": "5",
    "RAY_SERVE_KV_TIMEOUT_S": "5",
}
WAIT_FOR_GCS = """\
echo "Waiting for the GCS at {address}."
until said=`ray health-check --address {address} 2>&1`; do
  if [ "$SECONDS" -ge 120 ]; then echo "No answer after $SECONDS s: $said"; fi
  if [ "$SECONDS" -ge 30 ]; then sleep 5; else sleep 1; fi
done"""


def pod_template(cluster: Blueprint, name: str, group: GroupSpec) -> Obj:
    head, config = name == names.HEAD_GROUP, cluster.config
    pod = dict(group.template["spec"])
    sidecars = config.head_sidecar_containers if head else config.worker_sidecar_containers
    pod["containers"] = [dict(container) for container in pod["containers"]]
    ray, params = pod["containers"][0], start.start_params(cluster, group, head)
    metadata = _metadata(cluster, name, group)
    if cluster.spec.enable_in_tree_autoscaling:
        _autoscale(cluster, pod, ray, head)
    append(pod, "containers", sidecars)
    if not head and config.init_container_injection:
        append(pod, "initContainers", [_wait_for_gcs(cluster, pod, ray)])
    reach_head = [value("FQ_RAY_IP", cluster.host), value("RAY_IP", cluster.head_service)]
    if "initContainers" in pod:
        pod["initContainers"] = [{**c, "env": [*c.get("env", ()), *reach_head]} for c in pod["initContainers"]]
    command = start.ray_start(params, head)
    if not names.is_true(metadata["annotations"].get(names.OWN_COMMAND)) and (script := start.script(ray, command)):
        ray.update(command=cluster.shell, args=[script])
    append(ray, "env", [] if head else reach_head)
    _environment(cluster, ray, command, head)
    _fault_tolerance(cluster, ray, metadata["annotations"], params, head)
    for container in pod["containers"]:
        if container is ray or container["name"] == names.SUBMITTER:
            authenticate(pod, container, cluster.auth)
    if (
        not any(port["containerPort"] == 8080 for port in ray.get("ports", ()))
        or "metrics-export-port" in group.ray_start_params
    ):
        default(ray, "ports", [{"name": "metrics", "containerPort": port_number(params, "metrics-export-port", 8080)}])
    if "plasma-directory" not in params:
        size = Resources(dig(ray, "resources.limits")).get("memory") or Resources(dig(ray, "resources.requests")).get(
            "memory"
        )
        in_memory = {"medium": "Memory", **({"sizeLimit": str(size)} if size else {})}
        mount(pod, ray, "/dev/shm", {"name": "shared-mem", "emptyDir": in_memory})
    if config.probes_injection:
        _probes(cluster, ray, params, head)
    return {"metadata": metadata, "spec": pod}


def port_number(params: dict[str, str], name: str, usual: int) -> int:
    text = params.get(name, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 6 and 0 < int(text) < 2**16 else usual


def named_port(container: Obj, name: str) -> int | None:
    return next((port["containerPort"] for port in container.get("ports", ()) if port.get("name") == name), None)


def _metadata(cluster: Blueprint, name: str, group: GroupSpec) -> Obj:
    role = "head" if name == names.HEAD_GROUP else "worker"
    given = group.template.get("metadata", {})
    labels = {
        **cluster.config.default_pod_labels,
        **cluster.child_labels,
        names.IDENTIFIER: f"{cluster.name}-{role}",
        names.IS_RAY_NODE: "yes",
        **({names.SERVE: str(role == "worker").lower()} if cluster.origin == "RayService" else {}),
        **given.get("labels", {}),
        **group.labels,
        names.CLUSTER: cluster.name,
        names.NODE_TYPE: role,
        names.GROUP: name,
    }
    annotations = {**cluster.config.default_pod_annotations, **given.get("annotations", {})}
    if names.is_true(cluster.annotations.get(names.OWN_COMMAND)):
        annotations[names.OWN_COMMAND] = "true"
    kept = {key: given[key] for key in ("finalizers", *(["name"] if role == "head" else [])) if given.get(key)}
    return {**kept, "labels": labels, "annotations": annotations}


def _environment(cluster: Blueprint, ray: Obj, command: str, head: bool) -> None:
    always = [
        CLUSTER_NAME,
        CLUSTER_NAMESPACE,
        field("RAY_CLOUD_INSTANCE_ID", "metadata.name"),
        field("RAY_NODE_TYPE_NAME", f"metadata.labels['{names.GROUP}']"),
        value("KUBERAY_GEN_RAY_START_CMD", command),
    ]
    if head:
        always.append(value("RAY_USAGE_STATS_EXTRA_TAGS", f"kuberay_version=rayop;kuberay_crd={cluster.origin}"))
    default(ray, "env", cluster.config.default_container_envs)
    append(ray, "env", always)
    unless_set = {
        "RAY_PORT": cluster.gcs_port,
        "RAY_ADDRESS": f"{'127.0.0.1' if head else cluster.host}:{cluster.gcs_port}",
        "RAY_USAGE_STATS_KUBERAY_IN_USE": "1",
        "RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE": "1",
        **(SERVE_ENV if cluster.origin == "RayService" else {}),
    }
    default(ray, "env", (value(*pair) for pair in unless_set.items()))


def _fault_tolerance(cluster: Blueprint, ray: Obj, annotations: Obj, params: dict[str, str], head: bool) -> None:
    if head:
        annotations[names.FT_ENABLED] = str(cluster.fault_tolerant).lower()
    if not cluster.fault_tolerant:
        return
    if not head:
        default(ray, "env", [value("RAY_gcs_rpc_server_reconnect_timeout_s", "600")])
        return
    options = cluster.spec.gcs_fault_tolerance_options
    chosen = options.external_storage_namespace if options else cluster.annotations.get(names.STORAGE_NAMESPACE)
    annotations[names.STORAGE_NAMESPACE] = chosen or cluster.uid
    env = [value("RAY_external_storage_namespace", chosen or cluster.uid)]
    if options:
        env.append(value("RAY_REDIS_ADDRESS", options.redis_address))
        for name, given in (("REDIS_USERNAME", options.redis_username), ("REDIS_PASSWORD", options.redis_password)):
            if given:
                env.append(
                    {"name": name, "valueFrom": given.value_from} if given.value_from else value(name, given.value)
                )
    elif "redis-password" in params:
        env.append(value("REDIS_PASSWORD", params["redis-password"]))
    default(ray, "env", env)


def _wait_for_gcs(cluster: Blueprint, pod: Obj, ray: Obj) -> Obj:
    inherited = ("image", "imagePullPolicy", "securityContext", "env", "envFrom", "volumeMounts")
    container = {
        "name": "wait-gcs-ready",
        **{key: ray[key] for key in inherited if key in ray},
        "command": cluster.shell,
        "args": [WAIT_FOR_GCS.format(address=f"{cluster.host}:{cluster.gcs_port}")],
        "resources": fixed_size("200m", "256Mi"),
    }
    authenticate(pod, container, cluster.auth)
    return container


def _autoscale(cluster: Blueprint, pod: Obj, ray: Obj, head: bool) -> None:
    options = cluster.spec.autoscaler_options
    if options.version == "v2":
        pod["restartPolicy"] = "Never"
    if not head:
        return
    if options.version:
        append(ray, "env", [value("RAY_enable_autoscaler_v2", str(options.version == "v2").lower())])
    pod["serviceAccountName"] = pod.get("serviceAccountName") or cluster.name
    command = AUTOSCALER
    if cluster.gcs_port != "6379" and cluster.spec.ray_at_least(2, 61):
        command += f" --gcs-address 127.0.0.1:{cluster.gcs_port}"
    sidecar = {
        "name": "autoscaler",
        "image": options.image or ray.get("image", ""),
        "imagePullPolicy": options.image_pull_policy or "IfNotPresent",
        "command": options.command or cluster.shell,
        "args": options.args or [command],
        "resources": fixed_size("500m", "512Mi") if options.resources is None else options.resources,
        "env": [
            CLUSTER_NAME,
            CLUSTER_NAMESPACE,
            field("RAY_HEAD_POD_NAME", "metadata.name"),
            value("KUBERAY_CRD_VER", "v1"),
            value("KUBERAY_GEN_AUTOSCALER_START_CMD", command),
            *options.env,
        ],
        **({} if options.security_context is None else {"securityContext": options.security_context}),
    }
    append(sidecar, "envFrom", options.env_from)
    append(sidecar, "volumeMounts", options.volume_mounts)
    for container in (ray, sidecar):
        mount(pod, container, "/tmp/ray", {"name": "ray-logs", "emptyDir": {}})
    authenticate(pod, sidecar, cluster.auth)
    append(pod, "containers", [sidecar])


def _probes(cluster: Blueprint, ray: Obj, params: dict[str, str], head: bool) -> None:
    def wget(port: int, path: str, seconds: int) -> str:
        return f"wget --tries 1 -T {seconds} -q -O- http://localhost:{port}/{path} | grep success"

    def run(*checks: str) -> Obj:
        return {"exec": {"command": ["bash", "-c", " && ".join(checks)]}}

    agent = port_number(params, "dashboard-agent-listen-port", 52365)
    raylet = wget(agent, "api/local_raylet_healthz", 2)
    if cluster.spec.ray_at_least(2, 53):
        check: Obj = {"httpGet": {"path": "/api/healthz", "port": agent}}
    else:
        check = (
            run(raylet, wget(port_number(params, "dashboard-port", 8265), "api/gcs_healthz", 10))
            if head
            else run(raylet)
        )
    pace = {"periodSeconds": 5, "successThreshold": 1, "timeoutSeconds": 5 if head else 2}
    ray.setdefault("livenessProbe", {**check, **pace, "initialDelaySeconds": 30, "failureThreshold": 120})
    serves = cluster.origin == "RayService" and not head
    if serves:
        check = run(raylet, wget(named_port(ray, "serve") or 8000, "-/healthz", 10))
    ray.setdefault(
        "readinessProbe", {**check, **pace, "initialDelaySeconds": 10, "failureThreshold": 1 if serves else 10}
    )
