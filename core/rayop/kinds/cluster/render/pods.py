"""The pod template of the head and of each worker group, with all that the operator injects.

The spec is never changed: the pod and its containers are shallow copies, whose lists are replaced."""

from __future__ import annotations

from rayop.api import names
from rayop.cache.pod import grace_of
from rayop.kinds.cluster.auth import MODE
from rayop.kinds.cluster.ray_version import may_be_at_least
from rayop.kinds.cluster.render import shell, start
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.containers import (
    append,
    append_missing,
    authenticate,
    env_from_field,
    fixed_size,
    mount,
    value,
)
from rayop.kinds.cluster.render.injected.autoscaler import autoscaler_args
from rayop.kinds.cluster.render.injected.collector import add_collector
from rayop.kinds.cluster.render.injected.head_token import share_head_token
from rayop.kinds.cluster.render.injected.wait_for_gcs import add_wait_for_gcs
from rayop.kinds.cluster.render.ports import port_number
from rayop.kinds.cluster.render.probes import add_probes
from rayop.kinds.cluster.render.storage import mount_storage
from rayop.kinds.cluster.spec import GroupSpec
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Resources
from rayop.workload.notice import DRAIN_SHARE

CLUSTER_NAME = env_from_field("RAY_CLUSTER_NAME", f"metadata.labels['{names.CLUSTER}']")
CLUSTER_NAMESPACE = env_from_field("RAY_CLUSTER_NAMESPACE", "metadata.namespace")
AUTOSCALER = "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)"


def pod_template(cluster: Blueprint, name: str, group: GroupSpec) -> Obj:
    head, config = name == names.HEAD_GROUP, cluster.config
    metadata = _metadata(cluster, name, group)
    params = start.start_params(cluster, group, head)
    command = start.ray_start(params, head)
    pod = dict(group.template["spec"])
    pod["containers"] = [dict(container) for container in pod["containers"]]
    ray = pod["containers"][0]

    if cluster.spec.enable_in_tree_autoscaling:
        _add_autoscaling(cluster, pod, ray, head)
    append(pod, "containers", config.head_sidecar_containers if head else config.worker_sidecar_containers)
    if not head:
        share_head_token(cluster, pod, ray)
    if not head and config.init_container_injection:
        add_wait_for_gcs(cluster, pod, ray)
    _add_head_address(cluster, pod, ray, head)
    keeps_own_command = names.is_true(metadata["annotations"].get(names.OWN_COMMAND))
    on_sigterm = shell.how_head_stops(cluster, params) if head else shell.DRAIN
    if not keeps_own_command and (script := shell.script(ray, command, on_sigterm)):
        ray.update(command=cluster.shell, args=[script])
    _add_environment(cluster, ray, command, head)
    _add_notice(cluster, pod, ray)
    _avoid_nodes(cluster, pod)
    _add_fault_tolerance(cluster, ray, metadata["annotations"], params, head)
    if head and (storage := cluster.spec.gcs_storage):
        mount_storage(cluster, storage, pod, ray)
    history = cluster.spec.history_server_options
    if history and history.collector_options and config.gate("RayClusterHistoryServer"):
        dashboard_port = port_number(params, "dashboard-port", 8265) if head else None
        add_collector(cluster, history.collector_options, pod, ray, dashboard_port)
    for container in pod["containers"]:
        if container["name"] == names.SUBMITTER:
            share_head_token(cluster, pod, container)
        if container is ray or container["name"] == names.SUBMITTER:
            authenticate(pod, container, cluster.auth)
    _add_metrics_port(group, pod, ray, params)
    if "plasma-directory" not in params:
        _mount_shared_memory(pod, ray)
    if config.probes_injection:
        add_probes(cluster, ray, params, head, None if head else cluster.traits.worker_check(metadata["labels"]))
    return {"metadata": metadata, "spec": pod}


def _metadata(cluster: Blueprint, name: str, group: GroupSpec) -> Obj:
    role = "head" if name == names.HEAD_GROUP else "worker"
    given = group.template.get("metadata", {})
    labels = {
        **cluster.config.default_pod_labels,
        **cluster.child_labels,
        names.IDENTIFIER: f"{cluster.name}-{role}",
        names.IS_RAY_NODE: "yes",
        **cluster.traits.pod_labels(role, cluster.annotations),
        **given.get("labels", {}),
        **group.labels,
        names.CLUSTER: cluster.name,
        names.NODE_TYPE: role,
        names.GROUP: name,
    }
    annotations = {**cluster.config.default_pod_annotations, **given.get("annotations", {})}
    if names.is_true(cluster.annotations.get(names.OWN_COMMAND)):
        annotations[names.OWN_COMMAND] = "true"
    kept_fields = ("finalizers", "name") if role == "head" else ("finalizers",)
    kept = {key: given[key] for key in kept_fields if given.get(key)}
    return {**kept, "labels": labels, "annotations": annotations}


def _add_head_address(cluster: Blueprint, pod: Obj, ray: Obj, head: bool) -> None:
    """Tell every init container, and a worker's Ray container, where the head is."""
    env = [value("FQ_RAY_IP", cluster.host), value("RAY_IP", cluster.head_service)]
    if "initContainers" in pod:
        pod["initContainers"] = [dict(container) for container in pod["initContainers"]]
        for container in pod["initContainers"]:
            append(container, "env", env)
    if not head:
        append(ray, "env", env)


def _add_metrics_port(group: GroupSpec, pod: Obj, ray: Obj, params: dict[str, str]) -> None:
    usual_is_declared = any(port["containerPort"] == 8080 for port in ray.get("ports", ()))
    if usual_is_declared and "metrics-export-port" not in group.ray_start_params:
        return
    number = port_number(params, "metrics-export-port", 8080)
    declared = (port["containerPort"] for container in pod["containers"] for port in container.get("ports", ()))
    if pod.get("hostNetwork") and number in declared:
        return  # each is then a host port, and the API server refuses two of one number
    append_missing(ray, "ports", [{"name": "metrics", "containerPort": number}])


def _mount_shared_memory(pod: Obj, ray: Obj) -> None:
    """Ray's object store lives in /dev/shm, of which a container has too little by default."""
    limit = Resources(dig(ray, "resources.limits")).get("memory")
    size = limit or Resources(dig(ray, "resources.requests")).get("memory")
    empty_dir = {"medium": "Memory"}
    if size:
        empty_dir["sizeLimit"] = str(size)
    mount(pod, ray, "/dev/shm", {"name": "shared-mem", "emptyDir": empty_dir})


def _add_environment(cluster: Blueprint, ray: Obj, command: str, head: bool) -> None:
    always = [
        CLUSTER_NAME,
        CLUSTER_NAMESPACE,
        env_from_field("RAY_CLOUD_INSTANCE_ID", "metadata.name"),
        env_from_field("RAY_NODE_TYPE_NAME", f"metadata.labels['{names.GROUP}']"),
        value("KUBERAY_GEN_RAY_START_CMD", command),
    ]
    if head:
        always.append(value("RAY_USAGE_STATS_EXTRA_TAGS", f"kuberay_version=rayop;kuberay_crd={cluster.origin}"))
    defaults = cluster.config.default_container_envs
    mode_is_the_specs = cluster.spec.auth_options is not None and cluster.auth.mode
    append_missing(ray, "env", (entry for entry in defaults if entry["name"] != MODE or not mode_is_the_specs))
    append(ray, "env", always)
    unless_set = {
        "RAY_PORT": cluster.gcs_port,
        "RAY_ADDRESS": f"{'127.0.0.1' if head else cluster.host}:{cluster.gcs_port}",
        "RAY_USAGE_STATS_KUBERAY_IN_USE": "1",
        "RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE": "1",
        **cluster.traits.env,
    }
    append_missing(ray, "env", (value(name, text) for name, text in unless_set.items()))


def _add_notice(cluster: Blueprint, pod: Obj, ray: Obj) -> None:
    """By itself Ray drains for 30 s, and kills a driver 3 s after it has told it to stop."""
    groups = (cluster.spec.head_group_spec, *cluster.spec.worker_group_specs)
    longest = max(grace_of(group.template.get("spec") or {}) for group in groups)
    drain = value("RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", f"{grace_of(pod) * DRAIN_SHARE:.1f}")
    append_missing(ray, "env", [drain, value("RAY_JOB_STOP_WAIT_TIME_S", str(longest))])


def _avoid_nodes(cluster: Blueprint, pod: Obj) -> None:
    """It is a preference, so it makes no pod unschedulable."""
    if not (nodes := cluster.annotations.get(names.AVOID_NODES)):
        return
    fields = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes.split(",")]
    affinity, of_nodes = pod.get("affinity") or {}, dict(dig(pod, "affinity.nodeAffinity", {}))
    preference = {"weight": 100, "preference": {"matchFields": fields}}
    append(of_nodes, "preferredDuringSchedulingIgnoredDuringExecution", [preference])
    pod["affinity"] = {**affinity, "nodeAffinity": of_nodes}


def _add_fault_tolerance(cluster: Blueprint, ray: Obj, annotations: Obj, params: dict[str, str], head: bool) -> None:
    if head:
        annotations[names.FT_ENABLED] = str(cluster.fault_tolerant).lower()
    if not cluster.fault_tolerant:
        return
    if not head:
        append_missing(ray, "env", [value("RAY_gcs_rpc_server_reconnect_timeout_s", "600")])
        return
    if not cluster.uses_redis:
        return
    options = cluster.spec.gcs_fault_tolerance_options
    chosen = options.external_storage_namespace if options else cluster.annotations.get(names.STORAGE_NAMESPACE)
    annotations[names.STORAGE_NAMESPACE] = chosen or cluster.uid
    env = [value("RAY_external_storage_namespace", chosen or cluster.uid)]
    if options:
        env.append(value("RAY_REDIS_ADDRESS", options.redis_address))
        for name, given in (("REDIS_USERNAME", options.redis_username), ("REDIS_PASSWORD", options.redis_password)):
            if given and given.value_from:
                env.append({"name": name, "valueFrom": given.value_from})
            elif given:
                env.append(value(name, given.value))
    elif "redis-password" in params:
        env.append(value("REDIS_PASSWORD", params["redis-password"]))
    append_missing(ray, "env", env)


def _add_autoscaling(cluster: Blueprint, pod: Obj, ray: Obj, head: bool) -> None:
    options = cluster.spec.autoscaler_options
    if options.version == "v2":
        pod["restartPolicy"] = "Never"
    if not head:
        return
    if options.version:
        append(ray, "env", [value("RAY_enable_autoscaler_v2", str(options.version == "v2").lower())])
    pod["serviceAccountName"] = pod.get("serviceAccountName") or cluster.name
    command = AUTOSCALER
    if cluster.gcs_port != "6379" and may_be_at_least(cluster.spec, (2, 61)):
        command += f" --gcs-address 127.0.0.1:{cluster.gcs_port}"
    sidecar: Obj = {
        "name": "autoscaler",
        "image": options.image or ray.get("image", ""),
        "imagePullPolicy": options.image_pull_policy or "IfNotPresent",
        "command": options.command or cluster.shell,
        "args": autoscaler_args(options, pod, command),
        "resources": fixed_size("500m", "512Mi", cluster.floor) if options.resources is None else options.resources,
        "env": [
            CLUSTER_NAME,
            CLUSTER_NAMESPACE,
            env_from_field("RAY_HEAD_POD_NAME", "metadata.name"),
            value("KUBERAY_CRD_VER", "v1"),
            value("KUBERAY_GEN_AUTOSCALER_START_CMD", command),
            *options.env,
        ],
    }
    if options.security_context is not None:
        sidecar["securityContext"] = options.security_context
    append(sidecar, "envFrom", options.env_from)
    append(sidecar, "volumeMounts", options.volume_mounts)
    for container in (ray, sidecar):
        mount(pod, container, "/tmp/ray", {"name": "ray-logs", "emptyDir": {}})
    share_head_token(cluster, pod, sidecar)
    authenticate(pod, sidecar, cluster.auth)
    append(pod, "containers", [sidecar])
