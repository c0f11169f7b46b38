"""The attempt record: what must survive a restart and has no field in KubeRay's CRDs. It is a stored format.

A later version may add fields. They are kept as they are, so that rolling back loses nothing."""

from __future__ import annotations

import functools
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from rayop.api import names
from rayop.kube.kinds import Obj


class _Stored(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, extra="allow", frozen=True, allow_inf_nan=False
    )


class Crashes(_Stored):
    """How often in a row a group's pods died soon after they started."""

    count: int
    at: float
    pod: str
    why: str = ""


class Record(_Stored):
    v: int = 1
    of: str = ""
    """The workload's UID. A record that was copied to another object does not count there."""
    attempt: int = 1
    key: str = ""
    """Ties the record to one attempt in a RayJob's status."""
    admission: str = ""
    placement: str = ""
    placed: float | None = None
    """When the wait for admission and for the gang ended."""
    sent: bool = False
    """The job may have reached Ray, so it must never go to any other head."""
    head: str = ""
    restarts: int = 0
    session: str = ""
    stopped: bool = False
    """Ray has confirmed that a failed job runs no more."""
    crashes: dict[str, Crashes] = {}

    def replace(self, **changes: Any) -> Record:
        return self.model_copy(update=changes)

    def dump(self) -> str:
        return f'{{"v":{self.v},' + self.model_dump_json(by_alias=True, exclude_defaults=True, exclude={"v"})[1:]


def stored_record(obj: Obj, uid: str) -> Record | None:
    """The record on `obj`, if there is a readable one about the workload with that UID."""
    text = (obj["metadata"].get("annotations") or {}).get(names.RECORD)
    record = _load(text) if text else None
    return record if record and record.of == uid else None


@functools.lru_cache(maxsize=1024)
def _load(text: str) -> Record | None:
    try:
        return Record.model_validate_json(text)
    except ValidationError:
        return None
