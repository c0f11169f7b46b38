"""Carries the operator's calls to a server in memory, and the server's changes back. Either way can be made to fail."""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, version
from rayop.offline.server import Address, ApiServer, over_the_wire
from rayop.operator.watching.cache import Cache


class Fault(enum.Enum):
    REFUSED = "the server refuses the write"
    REPLY_LOST = "the write happens, and its reply is lost"
    CRASH = "the write happens, and the operator dies"


class Crash(BaseException):
    """The operator's process has died, so none of its own handlers may catch this."""


class MemoryTransport:
    def __init__(self, server: ApiServer, known: Iterable[Kind]) -> None:
        self._server = server
        self._kinds = {(kind.api_version, kind.plural): kind.name for kind in known}
        self.writes = 0
        """How many the operator has sent."""
        self.created: list[Obj] = []
        """What the operator has made, in order, as it was sent."""
        self.faults: dict[int, Fault] = {}
        """What goes wrong with a write, by the count of writes before it."""
        self.meanwhile: Callable[[], None] | None = None
        """What happens while a write is on its way to the server."""

    async def get(self, kind: Kind, namespace: str, name: str) -> Obj | None:
        obj = self._server.objects.get((kind.api_version, kind.name, namespace if kind.namespaced else "", name))
        return over_the_wire(obj) if obj else None

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, str] | None = None,
        *,
        metadata_only: bool = False,
    ) -> Obj:
        is_dry_run = query is not None and "dryRun" in query
        if self.meanwhile and not is_dry_run:
            self.meanwhile()
        fault = self.faults.pop(self.writes, None)
        self.writes += 1
        if fault is Fault.REFUSED:
            raise ApiError(403, fault.value, "Forbidden")
        stored = self._server.dry_run(body) if is_dry_run else self._write(method, path, body)
        if fault is Fault.REPLY_LOST:
            raise ApiError(0, fault.value)
        if fault is Fault.CRASH:
            raise Crash
        return over_the_wire({"metadata": stored["metadata"]} if metadata_only else stored)

    def _write(self, method: str, path: str, body: Obj) -> Obj:
        if method == "POST":
            stored = self._server.create(body)
            self.created.append(body)
            return stored
        if method == "PATCH":
            return self._server.patch(self._address(path), body)
        return self._server.delete(
            self._address(path), body["preconditions"], body["propagationPolicy"] == "Foreground"
        )

    def _address(self, path: str) -> Address:
        """Of `/apis/GROUP/VERSION/namespaces/NAMESPACE/PLURAL/NAME`, which may go on with `/status`."""
        root, namespaced, rest = path.partition("/namespaces/")
        if not namespaced:
            raise ApiError(403, f"{path} is outside its owner's namespace", "Forbidden")
        api_version = root.split("/", 2)[2]
        namespace, plural, name = map(unquote, rest.split("/")[:3])
        return api_version, self._kinds[api_version, plural], namespace, name


class MemoryWatch:
    """Takes an informer's place. It lists its kind at once, and then holds each change until `deliver` is called."""

    def __init__(self, server: ApiServer, kind: Kind, cache: Cache) -> None:
        self.kind, self._cache = kind, cache
        self.version = server.version
        self._backlog: deque[tuple[Obj, bool]] = deque()
        self._selected: set[str] = set()
        """The UIDs of the objects that match the kind's selectors."""
        for obj in server.all(kind):
            self._selected.add(obj["metadata"]["uid"])
            cache.on_update(kind, over_the_wire(obj))

    def expect_event(self) -> None:
        """An informer would start to time its watch's silence. This one never breaks."""

    def record(self, obj: Obj, gone: bool) -> None:
        """To a watch, an object that stops matching its selectors is gone."""
        uid = obj["metadata"]["uid"]
        if not gone and self.kind.selects(obj):
            self._selected.add(uid)
            self._backlog.append((obj, False))
        elif uid in self._selected:
            self._selected.remove(uid)
            self._backlog.append((obj, True))

    def deliver(self) -> None:
        while self._backlog:
            obj, gone = self._backlog.popleft()
            self.version = version(obj)
            if gone:
                self._cache.on_delete(self.kind, obj)
            else:
                self._cache.on_update(self.kind, over_the_wire(obj))
