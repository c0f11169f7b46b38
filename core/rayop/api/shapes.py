"""The parts of Kubernetes' own types that rayop reads. They check a plain dict's shape; every other field passes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, GetCoreSchemaHandler
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, core_schema

from rayop.kube.kinds import Obj
from rayop.kube.quantity import Quantity


@dataclass(frozen=True)
class Schema:
    """OpenAPI keywords for the CRD that a field's type does not imply. `None` takes a keyword away."""

    keywords: Obj

    def __hash__(self) -> int:
        return id(self)


@dataclass(frozen=True)
class Shaped:
    """Marks a dict that stays as it is, once it is seen to fit `model`."""

    model: type[BaseModel]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def _check(self, value: Obj) -> Obj:
        self.model.model_validate(value)
        return value


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, strict=True, defer_build=True)


def _amount(value: Any) -> Any:
    if Quantity.parse(value).milli < 0:
        raise ValueError(f"{value} is negative")
    return value


# Untyped in the CRD, where a number such as 0.5 is neither an integer nor a string.
Amount = Annotated[Any, AfterValidator(_amount)]


class Requirements(Shape):
    requests: dict[str, Amount] = {}
    limits: dict[str, Amount] = {}


class KeyRef(Shape):
    name: str = ""
    key: str = ""


class EnvSource(Shape):
    secret_key_ref: KeyRef | None = None


class EnvVar(Shape):
    name: str
    value: str = ""
    value_from: EnvSource | None = None


class ContainerPort(Shape):
    container_port: int
    name: str = ""
    protocol: str = ""


class VolumeMount(Shape):
    name: str
    mount_path: str


class Named(Shape):
    name: str


class Container(Named):
    image: str = ""
    command: list[str] = []
    args: list[str] = []
    env: list[EnvVar] = []
    env_from: list[Obj] = []
    ports: list[ContainerPort] = []
    resources: Requirements | None = None
    volume_mounts: list[VolumeMount] = []
    restart_policy: str = ""


class PodSpec(Shape):
    containers: list[Container] = []
    init_containers: list[Container] = []
    volumes: list[Named] = []
    resources: Requirements | None = None
    overhead: dict[str, Amount] = {}
    node_selector: dict[str, str] = {}
    tolerations: list[Obj] = []
    scheduling_gates: list[Named] = []
    restart_policy: str = ""
    runtime_class_name: str = ""
    service_account_name: str = ""
    priority_class_name: str = ""


class Metadata(Shape):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class PodTemplate(Shape):
    metadata: Metadata | None = None
    spec: PodSpec | None = None


class ServicePort(Shape):
    port: int
    name: str = ""


class ServiceSpec(Shape):
    type: str = ""
    ports: list[ServicePort] = []


class Service(Shape):
    metadata: Metadata | None = None
    spec: ServiceSpec | None = None


Template = Annotated[Obj, Shaped(PodTemplate)]
Env = list[Annotated[Obj, Shaped(EnvVar)]]
