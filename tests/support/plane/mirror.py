"""A live copy of one kind, and every version that it saw. Only the loop writes it; any thread may read it."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable

import aiohttp

from .api import Api, ApiError, Kind, Obj


class Mirror:
    def __init__(self, api: Api, kind: Kind, remember: bool) -> None:
        self.kind, self._api, self._remember = kind, api, remember
        self.live: defaultdict[str, dict[str, Obj]] = defaultdict(dict)
        """By namespace (empty for none), then name."""
        self.history: defaultdict[str, list[tuple[str, Obj]]] = defaultdict(list)
        """By namespace: ADDED, MODIFIED or DELETED, and the object."""
        self.listeners: list[Callable[[str, Obj], None]] = []
        self.filled = asyncio.Event()

    async def follow(self) -> None:
        while True:
            with contextlib.suppress(aiohttp.ClientError, ApiError):
                listed = await self._api.call("GET", self.kind.path())
                self._replace(listed["items"])
                self.filled.set()
                async for event, obj in self._api.watch(self.kind, listed["metadata"]["resourceVersion"]):
                    self._saw(event, obj)
            await asyncio.sleep(0.3)

    def _replace(self, objects: list[Obj]) -> None:
        known = {o["metadata"]["uid"]: o for names in list(self.live.values()) for o in names.values()}
        for uid in known.keys() - {obj["metadata"]["uid"] for obj in objects}:
            self._saw("DELETED", known[uid])
        for obj in objects:
            old = known.get(obj["metadata"]["uid"])
            if not old or old["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"]:
                obj.update(apiVersion=self.kind.api_version, kind=self.kind.name)
                self._saw("MODIFIED" if old else "ADDED", obj)

    def _saw(self, event: str, obj: Obj) -> None:
        meta = obj["metadata"]
        meta.pop("managedFields", None)
        namespace = meta.get("namespace", "")
        if self._remember:
            self.history[namespace].append((event, obj))
        if event == "DELETED":
            self.live[namespace].pop(meta["name"], None)
        else:
            self.live[namespace][meta["name"]] = obj
        for listener in self.listeners:
            listener(event, obj)
