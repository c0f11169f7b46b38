"""Lists and watches one kind in one namespace (or all) for ever, and misses no change: any gap ends in a new list."""

from __future__ import annotations

import asyncio
import random
import time
from typing import Protocol

import structlog

from rayop.kube.backoff import backoff_seconds
from rayop.kube.connection.client import Client, decode, retry_after
from rayop.kube.connection.decoding import without_managed_fields
from rayop.kube.connection.framing import Framer, parse_event
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, version

log = structlog.get_logger()
SILENCE_SECONDS = 90
"""A watch that is quiet for this long is started again. The server sends a bookmark every minute."""
OWN_WRITE_SECONDS = 10
"""How long a quiet watch may take to report a write of our own."""
FAILING_SECONDS = 5
"""A kind whose lists have failed for this long is unavailable, as when its conversion webhook is down."""
THROTTLED_SECONDS = 60
"""A list only adds to the load of a server that answers a watch with 429. But the cache cannot stay behind for ever."""
OUTAGE_SECONDS = 1
"""A server that is away for this long may come back with a restored etcd, which only a list would show."""
MAX_BACKOFF_SECONDS = 10
MAX_COUNTED_EARLY_ENDS = 2
"""Watches that end early, but with no error, count as this many failures at most."""


class Rewound(Exception):
    """etcd was restored from a backup. It ends the process, and the next one starts from what is there."""


class EventHandler(Protocol):
    def on_update(self, kind: Kind, obj: Obj) -> None: ...
    def on_delete(self, kind: Kind, obj: Obj) -> None: ...
    def on_listed(self, kind: Kind, namespace: str, present: set[tuple[str, str]], list_version: int) -> None: ...
    def on_refused(self, kind: Kind, namespace: str, error: ApiError) -> None: ...


class Informer:
    def __init__(
        self, client: Client, kind: Kind, namespace: str, handler: EventHandler, managed_fields: bool = True
    ) -> None:
        """Without `managed_fields`, an object may lack them, and is quicker to parse."""
        self.kind, self.namespace, self._managed_fields = kind, namespace, managed_fields
        self.version = 0
        """Every change up to this resourceVersion has been delivered."""
        self.synced = asyncio.Event()
        """Set once the server has listed the kind, or said that it will not."""
        self.last_contact = time.monotonic()
        self._client, self._handler = client, handler
        self._watch_timeout: asyncio.Timeout | None = None
        self._silent_at = 0.0
        """When the watch is given up, unless it reports something first."""
        self._silence_timer: asyncio.TimerHandle | None = None
        self._needs_list = True
        self._logged_error = ""
        self._failing_since: float | None = None
        self._away_since: float | None = None
        """When a watch first could not be opened."""
        self._opened = False
        self._fell_silent = False

    def expect_event(self) -> None:
        """We changed an object, so a watch that stays quiet now is broken."""
        self._silent_at = min(self._silent_at, time.monotonic() + OWN_WRITE_SECONDS)

    def relist(self) -> None:
        """Start over. `synced` is set again only after a list that began after this call."""
        self._needs_list = True
        self.synced.clear()
        self._end_watch()

    def _end_watch(self) -> None:
        if self._watch_timeout and not self._watch_timeout.expired():
            self._watch_timeout.reschedule(0)

    def _end_watch_when_silent(self) -> None:
        """Each event and each write moves `_silent_at`, so this looks now and then: moving a timer costs far more."""
        seconds = self._silent_at - time.monotonic()
        if seconds > 0:
            loop = asyncio.get_running_loop()
            self._silence_timer = loop.call_later(min(seconds, OWN_WRITE_SECONDS), self._end_watch_when_silent)
        else:
            self._end_watch()

    async def run(self) -> None:
        failures = 0
        while True:
            began, watched_from = time.monotonic(), self.version
            failed = self._opened = False
            try:
                while self._needs_list:
                    await self._list()
                    watched_from = self.version
                if self._fell_silent:
                    await self._check_history()
                if not self._needs_list:  # it may have been asked for meanwhile
                    await self._watch()
            except TimeoutError:
                self._fell_silent = not self._needs_list
            except ApiError as error:
                failed = True
                self._handle_error(error, began)
            # A busy server ends the watches that it cannot feed fast enough, just when there are most events.
            delivered = self.version > watched_from and not self._needs_list
            lasted = time.monotonic() - began > 2
            failures = 0 if delivered or lasted else failures + 1
            if not failed:
                failures = min(failures, MAX_COUNTED_EARLY_ENDS)
            pause = backoff_seconds(failures, first=0.2, limit=MAX_BACKOFF_SECONDS)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    def _handle_error(self, error: ApiError, began: float) -> None:
        list_failed, keeps_failing = self._needs_list, False
        if error.uncertain and not self._opened and self._away_since is None:
            self._away_since = began
        if error.status == 401:
            self._client.credentials.invalidate()
        elif error.status not in (0, 410):  # the server answers, so a restart would not help
            self.last_contact = time.monotonic()
            if self._failing_since is None:
                self._failing_since = began if list_failed else self.last_contact
            patience = THROTTLED_SECONDS if error.status == 429 and not list_failed else FAILING_SECONDS
            keeps_failing = self.last_contact - self._failing_since >= patience
        if error.status in (403, 404, 410, 504) or keeps_failing:
            self._needs_list = True
        if error.status in (403, 404) or (keeps_failing and list_failed):
            self._handler.on_refused(self.kind, self.namespace, error)
            self.synced.set()
        elif error.status != 410 and error.message != self._logged_error:
            self._logged_error = error.message
            log.warning("watch failed", resource=self.kind.resource, error=error.message)

    async def _list(self) -> None:
        present: set[tuple[str, str]] = set()
        list_version = 0
        self._needs_list = False
        try:
            async for page in self._client.pages(self.kind, self.namespace, managed_fields=self._managed_fields):
                list_version = int(page["metadata"]["resourceVersion"])
                self.last_contact = time.monotonic()
                self._check_not_older(list_version)
                for obj in page["items"]:
                    present.add((obj["metadata"].get("namespace", ""), obj["metadata"]["name"]))
                    self._handler.on_update(self.kind, obj)
        except ApiError:
            self._needs_list = True
            raise
        self.version = list_version
        self._logged_error, self._failing_since, self._away_since, self._fell_silent = "", None, None, False
        self._handler.on_listed(self.kind, self.namespace, present, list_version)
        if not self._needs_list:
            self.synced.set()

    async def _check_history(self) -> None:
        """A server accepts a watch from a version that it has not reached, and then says nothing."""
        page = await self._client.call("GET", self._client.served(self.kind).path(self.namespace), query={"limit": "1"})
        self._check_not_older(version(page))
        self._fell_silent = False

    def _check_not_older(self, latest: int) -> None:
        if latest < self.version:
            raise Rewound(f"{self.kind.resource} went back from resourceVersion {self.version} to {latest}")

    async def _watch(self) -> None:
        query = {
            "watch": "1",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self.version),
            "timeoutSeconds": str(random.randint(300, 600)),
            **self.kind.selectors(),
        }
        framer = Framer()
        self._silent_at = time.monotonic() + SILENCE_SECONDS
        self._end_watch_when_silent()
        try:
            async with (
                asyncio.timeout(None) as self._watch_timeout,
                self._client.open("GET", self._client.served(self.kind).path(self.namespace), query) as reply,
            ):
                if reply.status != 200:
                    await asyncio.sleep(retry_after(reply) if reply.status == 429 else 0)
                    decode(reply.status, await reply.read())  # raises the refusal
                self.last_contact, self._opened = time.monotonic(), True
                if self._away_since is not None and self.last_contact - self._away_since >= OUTAGE_SECONDS:
                    self._needs_list = True
                    return
                self._away_since = None
                async for chunk in reply.content.iter_any():
                    if self._needs_list:
                        return
                    self.last_contact = time.monotonic()
                    self._silent_at = self.last_contact + SILENCE_SECONDS
                    for line in framer.feed(chunk):
                        self._deliver(line)
                        self._failing_since = None
        finally:
            self._watch_timeout = None
            if self._silence_timer:
                self._silence_timer.cancel()

    def _deliver(self, line: bytes) -> None:
        change, obj, self.version = parse_event(line if self._managed_fields else without_managed_fields(line))
        if change == "DELETED":
            self._handler.on_delete(self.kind, obj)
        elif change != "BOOKMARK":
            self._handler.on_update(self.kind, obj)
