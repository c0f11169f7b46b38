"""Generates the CRDs from the models. They keep every field that KubeRay's keep, and are small enough to apply."""

from __future__ import annotations

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from rayop.api.shapes import Schema, Shape, Shaped
from rayop.kinds import KINDS
from rayop.kube.kinds import Obj
from rayop.reconcile.ray_kind import Column, RayKind

OPEN = {"x-kubernetes-preserve-unknown-fields": True}
SCALARS: dict[Any, Obj] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer", "format": "int32"},
    float: {"type": "number"},
    Any: OPEN,
}


def crds() -> list[Obj]:
    return [_crd(row) for row in KINDS.values()]


def _crd(row: RayKind) -> Obj:
    kind = row.kind
    properties = {
        "apiVersion": SCALARS[str],
        "kind": SCALARS[str],
        "metadata": {"type": "object"},
        "spec": {"description": "What is wanted.", **_schema(row.spec)},
        "status": {"description": "What the operator last saw.", **_schema(row.status)},
    }
    versions = [_version(row, "v1", {"properties": properties})]
    versions += [{**_version(row, name, OPEN), "deprecated": True} for name in row.deprecated_versions]
    names = {"kind": kind.name, "listKind": kind.name + "List", "plural": kind.plural, "singular": kind.name.lower()}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {**names, "categories": ["all"]},
            "versions": versions,
        },
    }


def _version(row: RayKind, name: str, schema: Obj) -> Obj:
    return {
        "name": name,
        "served": True,
        "storage": name == "v1",
        "subresources": {"status": {}},
        "additionalPrinterColumns": [_printer_column(column) for column in row.columns],
        "schema": {"openAPIV3Schema": {"type": "object", "description": row.description, **schema}},
    }


def _printer_column(column: Column) -> Obj:
    printed: Obj = {"name": column.name, "type": column.type, "jsonPath": column.json_path}
    if column.wide:
        printed["priority"] = 1
    return printed


def _schema(annotation: Any, marks: tuple[Any, ...] = ()) -> Obj:
    """The OpenAPI schema of a type. `marks` are what `Annotated` has attached to it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _schema(arguments[0], (*arguments[1:], *marks))
    if origin in (Union, UnionType):
        return _schema(next(member for member in arguments if member is not NoneType), marks)
    if shaped := next((mark for mark in marks if isinstance(mark, Shaped)), None):
        schema = _model_schema(shaped.model)
    elif origin is Literal:
        schema = {"type": "string", "enum": list(arguments)}
    elif origin is list:
        schema = {"type": "array", "items": _schema(arguments[0])}
    elif origin is dict and arguments[1] is Any:
        schema = {"type": "object", **OPEN}
    elif origin is dict:
        schema = {"type": "object", "additionalProperties": _schema(arguments[1])}
    elif annotation in SCALARS:
        schema = dict(SCALARS[annotation])
    else:
        schema = _model_schema(annotation)
    for mark in marks:
        if isinstance(mark, Schema):
            schema.update(mark.keywords)
    return {keyword: value for keyword, value in schema.items() if value is not None}


def _model_schema(model: type[BaseModel]) -> Obj:
    model.model_rebuild()
    properties, required = {}, []
    for name, field in model.model_fields.items():
        key = field.alias or name
        field_schema = _schema(field.annotation, tuple(field.metadata))
        # The marks `Required` and `Defaulted` leave `...` where the model has the answer.
        if field_schema.get("required") is ...:
            del field_schema["required"]
            required.append(key)
        elif field.is_required():
            required.append(key)
        if "default" in field_schema:
            field_schema["default"] = field.default
        if field.description:
            field_schema["description"] = field.description
        properties[key] = field_schema
    schema: Obj = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    if issubclass(model, Shape):
        schema.update(OPEN)
    return schema
