"""The calls that the writer and the cache make. `Client` sends them to an API server, and `rayop.offline` to memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from rayop.kube.kinds import Kind, Obj


class Transport(Protocol):
    """Both calls raise ApiError."""

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, str] | None = None,
        *,
        metadata_only: bool = False,
    ) -> Obj: ...

    async def get(self, kind: Kind, namespace: str, name: str) -> Obj | None: ...
