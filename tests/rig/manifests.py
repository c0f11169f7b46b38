"""Ray manifests. The base is a head of 1 CPU/2Gi and two workers of 1 CPU/1Gi. A field given as None is left out."""

from typing import Any

from .api import Obj

GANG = {"ray.io/gang-scheduling-enabled": "true"}
RAY_VERSION = "2.53.0"
_ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
RAY_SERVICE_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "rayservices.ray.io"},
    "spec": {
        "group": "ray.io",
        "scope": "Namespaced",
        "names": {"kind": "RayService", "plural": "rayservices"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": _ANYTHING}],
    },
}


def template(cpu: str = "1", memory: str = "1Gi", gpus: int = 0, **pod_spec: Any) -> Obj:
    size = {"cpu": cpu, "memory": memory} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    resources = {"requests": size, "limits": dict(size)}
    ray = {"name": "ray", "image": f"rayproject/ray:{RAY_VERSION}", "resources": resources}
    return {"spec": _given({"containers": [ray]} | pod_spec)}


def group(name: str = "workers", replicas: int | None = 2, **fields: Any) -> Obj:
    """`minReplicas` is `replicas` unless it is given."""
    sizes = {"replicas": replicas, "minReplicas": replicas, "maxReplicas": 10_000}
    return _given({"groupName": name, **sizes, "rayStartParams": {}, "template": template()} | fields)


def cluster_spec(groups: list[Obj] | None = None, head: Obj | None = None, **fields: Any) -> Obj:
    """`head` holds fields of `headGroupSpec`."""
    base = {
        "rayVersion": RAY_VERSION,
        "headGroupSpec": _given({"rayStartParams": {}, "template": template(memory="2Gi")} | (head or {})),
        "workerGroupSpecs": [group()] if groups is None else groups,
    }
    return _given(base | fields)


def ray_cluster(name: str = "c", *, labels: Obj | None = None, annotations: Obj | None = None, **spec: Any) -> Obj:
    """`spec` is what `cluster_spec` takes."""
    return _manifest("RayCluster", name, labels, annotations, cluster_spec(**spec))


def ray_job(
    name: str = "j",
    entrypoint: str | None = "sleep 0.2",
    *,
    mode: str | None = None,
    groups: list[Obj] | None = None,
    labels: Obj | None = None,
    annotations: Obj | None = None,
    **spec: Any,
) -> Obj:
    base = {
        "entrypoint": entrypoint,
        "submissionMode": mode,
        "shutdownAfterJobFinishes": True,
        "rayClusterSpec": None if "clusterSelector" in spec else cluster_spec(groups),
    }
    return _manifest("RayJob", name, labels, annotations, _given(base | spec))


def node(name: str, cpu: str = "32", memory: str = "256Gi", gpus: int = 0, labels: Obj | None = None) -> Obj:
    room = {"cpu": cpu, "memory": memory, "pods": "1000"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def _manifest(kind: str, name: str, labels: Obj | None, annotations: Obj | None, spec: Obj) -> Obj:
    metadata = _given({"name": name, "labels": labels, "annotations": annotations})
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def _given(fields: Obj) -> Obj:
    return {name: value for name, value in fields.items() if value is not None}
