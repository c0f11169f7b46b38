"""Requests and watches for the local cluster's own parts, whose API server is on loopback and never restarts."""

from __future__ import annotations

import asyncio
import json
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import aiohttp

from rayop.errors import UserError
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj


class Refused(UserError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def now() -> str:
    return timestamp(time.time())


class Api:
    """One user's session with the API server, while the `async with` block lasts."""

    def __init__(self, url: str, ca: Path, token: str) -> None:
        self._session = aiohttp.ClientSession(
            url,
            headers={"Authorization": f"Bearer {token}"},
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=ca)),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=1 << 22,  # a watch sends each object as one line
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def call(self, method: str, path: str, body: Obj | None = None) -> Obj:
        """A PATCH is a strategic merge patch."""
        media = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body)
        async with self._session.request(method, path, data=data, headers={"Content-Type": media}) as reply:
            text = await reply.text()
        if reply.status >= 300:
            raise Refused(reply.status, json.loads(text)["message"] if "json" in reply.content_type else text)
        answer: Obj = json.loads(text)
        return answer

    async def get_text(self, path: str) -> tuple[int, str]:
        """The status and the body, whatever they are, of a reply that the API server passes on from a pod."""
        async with self._session.get(path, allow_redirects=False) as reply:
            return reply.status, await reply.text(errors="replace")

    async def list(self, path: str) -> list[Obj]:
        """Empty if the kind is not served."""
        try:
            return [*(await self.call("GET", path))["items"]]
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return []

    async def mirror(self, path: str, objects: dict[str, Obj], changed: Callable[[], None], **query: str) -> None:
        """Keeps `objects`, by UID, equal to the list at `path`, for ever."""
        while True:
            async with self._session.get(path, params=query, raise_for_status=True) as reply:
                listing = await reply.json()
            objects.clear()
            objects.update({item["metadata"]["uid"]: item for item in listing["items"]})
            changed()
            since = {"watch": "1", "resourceVersion": listing["metadata"]["resourceVersion"]}
            async with self._session.get(path, params=query | since) as stream:
                async for line in stream.content:
                    event = json.loads(line)
                    if event.get("type") in ("ADDED", "MODIFIED"):
                        objects[event["object"]["metadata"]["uid"]] = event["object"]
                    elif event.get("type") == "DELETED":
                        objects.pop(event["object"]["metadata"]["uid"], None)
                    else:
                        break
                    changed()
            await asyncio.sleep(0.1)
