"""What the models of all Ray kinds are built from."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

from rayop.api.shapes import Schema

MAX_INT32 = 2**31 - 1
Defaulted = Schema({"default": ...})
"""The API server stores the field's default, as it does under KubeRay's CRDs."""
Required = Schema({"required": ...})
NullableMap = Annotated[
    dict[str, str],
    BeforeValidator(lambda v: {} if v is None else v),
    Schema({"type": None, "x-kubernetes-preserve-unknown-fields": True}),
]
"""Go clients write null for a map that the user left out, and Ray's autoscaler crashes if it reads that.

With a type, the API server would refuse the null of Kueue's webhook. With `nullable` it would keep it. With neither, it
accepts the null and drops it."""
IMMUTABLE = {"rule": "self == oldSelf", "message": "the field is immutable"}
Time = Annotated[str, Schema({"format": "date-time"})]
Int64 = Annotated[int, Schema({"format": "int64"})]
_OWNERS = "'ray.io/kuberay-operator', 'kueue.x-k8s.io/multikueue'"
ManagedBy = Annotated[
    str | None,
    Schema(
        {"x-kubernetes-validations": [IMMUTABLE, {"rule": f"self in [{_OWNERS}]", "message": f"use one of {_OWNERS}"}]}
    ),
]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="allow",
        frozen=True,
        strict=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )
