"""Builds manifests. The base cluster is a head of 1 CPU/2Gi and two workers of 1 CPU/1Gi.

Further keywords are fields of the spec, spelt as in YAML. One that is None is left out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rayop.api import kinds
from rayop.kinds.cron.spec import RAY_CRON_JOB
from rayop.kube.kinds import Kind, Obj

NAMESPACE = "default"
RAY_VERSION = "2.53.0"
Pairs = Mapping[str, str] | None


def manifest(kind: Kind, name: str, *, labels: Pairs = None, annotations: Pairs = None, **fields: Any) -> Obj:
    """An object of any kind. `fields` are its top-level ones, such as `spec` and `status`."""
    metadata = {"name": name, **({"namespace": NAMESPACE} if kind.namespaced else {}), **_pairs(labels, annotations)}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def template(
    cpu: str = "1", memory: str = "1Gi", gpus: int = 0, *, labels: Pairs = None, annotations: Pairs = None, **spec: Any
) -> Obj:
    """A pod template with one container."""
    size = {"cpu": cpu, "memory": memory, **({"nvidia.com/gpu": str(gpus)} if gpus else {})}
    resources = {"requests": size, "limits": dict(size)}
    ray = {"name": "ray", "image": f"rayproject/ray:{RAY_VERSION}", "resources": resources}
    return {"metadata": _pairs(labels, annotations), "spec": _given({"containers": [ray], **spec})}


def group(name: str = "workers", replicas: int | None = 2, **spec: Any) -> Obj:
    """A worker group. `minReplicas` is `replicas` unless it is given."""
    sizes = {"replicas": replicas, "minReplicas": replicas, "maxReplicas": 100}
    return _given({"groupName": name, **sizes, "template": template(), **spec})


def ray_cluster(
    name: str = "cluster",
    *,
    groups: Sequence[Obj] | None = None,
    head: Obj | None = None,
    labels: Pairs = None,
    annotations: Pairs = None,
    **spec: Any,
) -> Obj:
    """`head` is the head's pod template."""
    base = {
        "rayVersion": RAY_VERSION,
        "headGroupSpec": {"template": head or template(memory="2Gi")},
        "workerGroupSpecs": [group()] if groups is None else list(groups),
    }
    return manifest(kinds.RAY_CLUSTER, name, labels=labels, annotations=annotations, spec=_given(base | spec))


def ray_job(
    name: str = "job",
    *,
    mode: str = "K8sJobMode",
    groups: Sequence[Obj] | None = None,
    head: Obj | None = None,
    labels: Pairs = None,
    annotations: Pairs = None,
    **spec: Any,
) -> Obj:
    """A job that deletes its cluster when it ends, or with `clusterSelector`, one that has none of its own."""
    own = "clusterSelector" not in spec
    base = {
        "submissionMode": mode,
        "entrypoint": None if mode == "InteractiveMode" else "python job.py",
        "shutdownAfterJobFinishes": own,
        "rayClusterSpec": ray_cluster(groups=groups, head=head)["spec"] if own else None,
    }
    return manifest(kinds.RAY_JOB, name, labels=labels, annotations=annotations, spec=_given(base | spec))


def ray_cron_job(name: str = "cron", schedule: str = "0 * * * *", **job: Any) -> Obj:
    """`job` is what `ray_job` takes."""
    made = ray_job(name, **job)
    return {**made, "kind": RAY_CRON_JOB.name, "spec": {"schedule": schedule, "jobTemplate": made["spec"]}}


def _pairs(labels: Pairs, annotations: Pairs) -> Obj:
    return {key: dict(pairs) for key, pairs in (("labels", labels), ("annotations", annotations)) if pairs}


def _given(fields: Obj) -> Obj:
    return {name: value for name, value in fields.items() if value is not None}
