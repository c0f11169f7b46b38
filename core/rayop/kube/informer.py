"""Lists and watches one kind in one namespace (or all) for ever, and misses no change: any gap ends in a new list."""

from __future__ import annotations

import asyncio
import random
import time
from typing import Protocol

import structlog

from rayop.kube.client import Client, decode, retry_after
from rayop.kube.errors import ApiError
from rayop.kube.framing import Framer, parse_event
from rayop.kube.kinds import Kind, Obj

log = structlog.get_logger()
SILENCE = 90  # the server sends a bookmark every minute
ECHO = 10  # how long a quiet watch may take to report a write of our own
LONGEST_PAUSE = 10
LONGEST_PAUSE_UNREFUSED = 0.4


class Rewound(Exception):
    """The server's history was rewritten. It ends the process, and the next one starts from what is there."""


class Sink(Protocol):
    def saw(self, kind: Kind, obj: Obj) -> None: ...
    def lost(self, kind: Kind, obj: Obj) -> None: ...
    def listed(self, kind: Kind, namespace: str, present: set[tuple[str, str]], at: int) -> None: ...
    def refused(self, kind: Kind, namespace: str, error: ApiError) -> None: ...


class Informer:
    def __init__(self, client: Client, kind: Kind, namespace: str, sink: Sink) -> None:
        self._client, self._sink, self.kind, self.namespace = client, sink, kind, namespace
        self._silence: asyncio.Timeout | None = None
        self._stale = True
        self.version = 0
        """Every change up to this resourceVersion has been delivered."""
        self.answered = asyncio.Event()
        """Set once the server has listed the kind, or said that it will not."""
        self.heard = time.monotonic()

    def expect(self) -> None:
        """We changed an object, so a watch that stays quiet now is broken."""
        if self._silence and not self._silence.expired():
            self._silence.reschedule(min(self._silence.when() or 0, asyncio.get_running_loop().time() + ECHO))

    def relist(self) -> None:
        """Start over. `answered` is set again only after a list that began after this call."""
        self._stale = True
        self.answered.clear()
        if self._silence and not self._silence.expired():
            self._silence.reschedule(0)

    async def run(self) -> None:
        pause, complaint = 0.0, ""
        while True:
            began, since, longest = time.monotonic(), self.version, LONGEST_PAUSE_UNREFUSED
            try:
                while self._stale:
                    await self._list()
                    complaint, since = "", self.version
                await self._watch()
            except TimeoutError:
                pass
            except ApiError as error:
                longest = LONGEST_PAUSE
                self._stale = self._stale or error.status in (403, 404, 410, 504)
                if error.status == 401:
                    self._client.credentials.expires = 0
                if error.status in (403, 404):
                    self.heard = time.monotonic()
                    self._sink.refused(self.kind, self.namespace, error)
                    self.answered.set()
                elif error.status != 410 and error.message != complaint:
                    complaint = error.message
                    log.warning("watch failed", resource=self.kind.resource, error=error.message)
            # A busy server ends the watches that it cannot feed fast enough, just when there is most to hear.
            worked = time.monotonic() - began > 2 or (self.version > since and not self._stale)
            pause = 0 if worked else min(pause * 2 or 0.2, longest)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def _list(self) -> None:
        present: set[tuple[str, str]] = set()
        at, self._stale = 0, False
        try:
            async for page in self._client.pages(self.kind, self.namespace):
                at, self.heard = int(page["metadata"]["resourceVersion"]), time.monotonic()
                if at < self.version:  # etcd was restored from a backup, so nothing that we hold can be trusted
                    raise Rewound(f"{self.kind.resource} went back from resourceVersion {self.version} to {at}")
                for obj in page["items"]:
                    present.add((obj["metadata"].get("namespace", ""), obj["metadata"]["name"]))
                    self._sink.saw(self.kind, obj)
        except ApiError:
            self._stale = True
            raise
        self.version = at
        self._sink.listed(self.kind, self.namespace, present, at)
        if not self._stale:
            self.answered.set()

    async def _watch(self) -> None:
        query = {
            "watch": "1",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self.version),
            "timeoutSeconds": str(random.randint(300, 600)),
            **self.kind.selectors(),
        }
        framer, clock = Framer(), asyncio.get_running_loop().time
        try:
            async with (
                asyncio.timeout(SILENCE) as self._silence,
                self._client.open("GET", self.kind.path(self.namespace), query) as reply,
            ):
                if reply.status != 200:
                    await asyncio.sleep(retry_after(reply) if reply.status == 429 else 0)
                    decode(reply.status, await reply.read())
                self.heard = time.monotonic()
                async for chunk in reply.content.iter_any():
                    if self._stale:
                        return
                    if not self._silence.expired():
                        self._silence.reschedule(clock() + SILENCE)
                    self.heard = time.monotonic()
                    for line in framer.feed(chunk):
                        change, obj, self.version = parse_event(line)
                        if change == "DELETED":
                            self._sink.lost(self.kind, obj)
                        elif change != "BOOKMARK":
                            self._sink.saw(self.kind, obj)
        finally:
            self._silence = None
