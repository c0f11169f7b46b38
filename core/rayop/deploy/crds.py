"""Generates the CRDs from the models. They keep every field that KubeRay's keep, and are small enough to apply."""

from __future__ import annotations

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from rayop.api.kinds import RAY_CLUSTER, RAY_CRON_JOB, RAY_JOB
from rayop.api.shapes import Schema, Shape, Shaped
from rayop.controllers.cluster.spec import RayClusterSpec, RayClusterStatus
from rayop.controllers.cron.spec import RayCronJobSpec, RayCronJobStatus
from rayop.controllers.job.spec import RayJobSpec, RayJobStatus
from rayop.kube.kinds import Kind, Obj

OPEN = {"x-kubernetes-preserve-unknown-fields": True}
SCALARS: dict[Any, Obj] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer", "format": "int32"},
    float: {"type": "number"},
    Any: OPEN,
}


def _column(name: str, path: str, kind: str = "string", wide: bool = False) -> Obj:
    return {"name": name, "type": kind, "jsonPath": path, **({"priority": 1} if wide else {})}


AGE = _column("age", ".metadata.creationTimestamp", "date")
COLUMNS = {
    RAY_CLUSTER: [
        _column("desired workers", ".status.desiredWorkerReplicas", "integer"),
        _column("available workers", ".status.availableWorkerReplicas", "integer"),
        _column("cpus", ".status.desiredCPU"),
        _column("memory", ".status.desiredMemory"),
        _column("gpus", ".status.desiredGPU"),
        _column("tpus", ".status.desiredTPU", wide=True),
        _column("status", ".status.state"),
        AGE,
        _column("head pod IP", ".status.head.podIP", wide=True),
        _column("head service IP", ".status.head.serviceIP", wide=True),
    ],
    RAY_JOB: [
        _column("job status", ".status.jobStatus"),
        _column("deployment status", ".status.jobDeploymentStatus"),
        _column("ray cluster name", ".status.rayClusterName"),
        _column("start time", ".status.startTime"),
        _column("end time", ".status.endTime"),
        AGE,
        _column("message", ".status.message", wide=True),
    ],
    RAY_CRON_JOB: [
        _column("schedule", ".spec.schedule"),
        _column("timezone", ".spec.timeZone"),
        _column("last schedule", ".status.lastScheduleTime", "date"),
        AGE,
        _column("suspend", ".spec.suspend", "boolean"),
    ],
}
MODELS: dict[Kind, tuple[type[BaseModel], type[BaseModel], str]] = {
    RAY_CLUSTER: (RayClusterSpec, RayClusterStatus, "A Ray cluster: one head and any number of worker groups."),
    RAY_JOB: (RayJobSpec, RayJobStatus, "One Ray job, on a cluster of its own or on an existing one."),
    RAY_CRON_JOB: (RayCronJobSpec, RayCronJobStatus, "Makes a RayJob on a schedule."),
}


def crds() -> list[Obj]:
    return [_crd(kind) for kind in MODELS]


def _crd(kind: Kind) -> Obj:
    spec, status, description = MODELS[kind]
    properties = {
        "apiVersion": SCALARS[str],
        "kind": SCALARS[str],
        "metadata": {"type": "object"},
        "spec": {"description": "What is wanted.", **_schema(spec)},
        "status": {"description": "What the operator last saw.", **_schema(status)},
    }

    def served(name: str, root: Obj) -> Obj:
        return {
            "name": name,
            "served": True,
            "storage": name == "v1",
            "subresources": {"status": {}},
            "additionalPrinterColumns": COLUMNS[kind],
            "schema": {"openAPIV3Schema": {"type": "object", "description": description, **root}},
        }

    # A CRD cannot drop a version that objects were once stored in.
    older = [] if kind is RAY_CRON_JOB else [{**served("v1alpha1", OPEN), "deprecated": True}]
    names = {"kind": kind.name, "listKind": kind.name + "List", "plural": kind.plural, "singular": kind.name.lower()}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {**names, "categories": ["all"]},
            "versions": [served("v1", {"properties": properties}), *older],
        },
    }


def _schema(annotation: Any, marks: tuple[Any, ...] = ()) -> Obj:
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _schema(args[0], (*args[1:], *marks))
    if origin in (Union, UnionType):
        return _schema(next(arg for arg in args if arg is not NoneType), marks)
    if shaped := next((mark for mark in marks if isinstance(mark, Shaped)), None):
        made = _object(shaped.model)
    elif origin is Literal:
        made = {"type": "string", "enum": list(args)}
    elif origin is list:
        made = {"type": "array", "items": _schema(args[0])}
    elif origin is dict:
        made = {"type": "object", **(OPEN if args[1] is Any else {"additionalProperties": _schema(args[1])})}
    else:
        made = SCALARS.get(annotation) or _object(annotation)
    return made | {key: value for mark in marks if isinstance(mark, Schema) for key, value in mark.keywords.items()}


def _object(model: type[BaseModel]) -> Obj:
    model.model_rebuild()
    properties, required = {}, []
    for name, field in model.model_fields.items():
        made = properties[field.alias or name] = _schema(field.annotation, tuple(field.metadata))
        if made.get("required") is ...:
            del made["required"]
            required.append(field.alias or name)
        elif field.is_required():
            required.append(field.alias or name)
        if "default" in made:
            made["default"] = field.default
        if field.description:
            made["description"] = field.description
    extra = OPEN if issubclass(model, Shape) else {}
    return {"type": "object", "properties": properties, **({"required": required} if required else {}), **extra}
