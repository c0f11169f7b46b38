"""The builders of `rayop.testing`, with the rig's defaults: short names, no namespace, a job that ends by itself."""

import json
from typing import Any

from rayop import testing

from .plane.api import Obj

GANG = {"ray.io/gang-scheduling-enabled": "true"}


def template(cpu: str = "1", memory: str = "1Gi", gpus: int = 0, **pod_spec: Any) -> Obj:
    """It has no `metadata`, so it can be spread into a pod."""
    return {"spec": testing.template(cpu, memory, gpus, **pod_spec)["spec"]}


def group(name: str = "workers", replicas: int | None = 2, **fields: Any) -> Obj:
    return testing.group(
        name, replicas, **{"maxReplicas": 10_000, "rayStartParams": {}, "template": template()} | fields
    )


def ray_cluster(name: str = "c", *, groups: list[Obj] | None = None, head: Obj | None = None, **spec: Any) -> Obj:
    """`head` holds fields of `headGroupSpec`."""
    head_group = {"rayStartParams": {}, "template": template(memory="2Gi")} | (head or {})
    spec.setdefault("headGroupSpec", {key: value for key, value in head_group.items() if value is not None})
    return _in_any_namespace(testing.ray_cluster(name, groups=[group()] if groups is None else groups, **spec))


def cluster_spec(groups: list[Obj] | None = None, head: Obj | None = None, **fields: Any) -> Obj:
    spec: Obj = ray_cluster(groups=groups, head=head, **fields)["spec"]
    return spec


def ray_job(
    name: str = "j", entrypoint: str | None = "sleep 0.2", *, groups: list[Obj] | None = None, **spec: Any
) -> Obj:
    defaults: Obj = {"mode": None, "entrypoint": entrypoint, "shutdownAfterJobFinishes": True}
    if "clusterSelector" not in spec:
        spec.setdefault("rayClusterSpec", cluster_spec(groups))
    return _in_any_namespace(testing.ray_job(name, **defaults | spec))


def ray_service(name: str = "s", version: str = "one", *, groups: list[Obj] | None = None, **spec: Any) -> Obj:
    defaults = {"serveConfigV2": serve_config(version), "rayClusterConfig": cluster_spec(groups)}
    return {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": name}, "spec": defaults | spec}


def serve_config(version: str) -> str:
    return json.dumps({"applications": [{"name": "shop", "import_path": "shop:app", "args": {"version": version}}]})


def node(name: str, cpu: str = "32", memory: str = "256Gi", gpus: int = 0, labels: Obj | None = None) -> Obj:
    room = {"cpu": cpu, "memory": memory, "pods": "1000"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def _in_any_namespace(manifest: Obj) -> Obj:
    del manifest["metadata"]["namespace"]
    return manifest
