"""Sends events behind the real work. When they pile up, Normal ones are dropped before any Warning."""

from __future__ import annotations

import asyncio
import secrets
import socket
from collections import deque
from datetime import UTC, datetime

import structlog

from rayop.api.kinds import EVENT
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.runtime import REAL
from rayop.reconcile.plan import Event

log = structlog.get_logger()
MAX_BACKLOG_EVENTS = 5000
MAX_EVENTS_IN_FLIGHT = 4
MAX_NOTE_BYTES = 1024
RETRY_SECONDS = 2
MAX_RETRY_AGE_SECONDS = 600
Backlog = deque[tuple[Event, datetime]]


class EventRecorder:
    def __init__(self, client: Client) -> None:
        self._client, self._host = client, socket.gethostname()[:128]
        self._warnings: Backlog = deque(maxlen=MAX_BACKLOG_EVENTS)
        self._normal: Backlog = deque(maxlen=MAX_BACKLOG_EVENTS)
        self._arrived = asyncio.Event()

    def add(self, event: Event) -> None:
        about = event.about
        write_log = log.warning if event.warning else log.info
        owner = f"{about.kind} {about.namespace}/{about.name}"
        write_log(event.logged or event.message, reason=event.reason, owner=owner)
        if event.log_only:
            return
        backlog = self._warnings if event.warning else self._normal
        backlog.append((event, datetime.fromtimestamp(REAL.now(), UTC)))
        self._arrived.set()

    async def run(self) -> None:
        await asyncio.gather(*(self._send_forever() for _ in range(MAX_EVENTS_IN_FLIGHT)))

    async def _send_forever(self) -> None:
        while True:
            while backlog := self._warnings or self._normal:
                await self._send_next(backlog)
            self._arrived.clear()
            await self._arrived.wait()

    async def _send_next(self, backlog: Backlog) -> None:
        event, at = backlog.popleft()
        try:
            await self._client.call(
                "POST", EVENT.path(event.about.namespace), self._body(event, at), metadata_only=True
            )
        except ApiError as error:
            log.debug("event not sent", reason=event.reason, error=error.message)
            temporary = error.uncertain or error.status == 429
            if temporary and REAL.now() - at.timestamp() < MAX_RETRY_AGE_SECONDS:
                backlog.append((event, at))
                await asyncio.sleep(RETRY_SECONDS)

    def _body(self, event: Event, at: datetime) -> dict[str, object]:
        about = event.about
        return {
            "apiVersion": EVENT.api_version,
            "kind": EVENT.name,
            "metadata": {"name": f"{about.name[:200]}.{secrets.token_hex(8)}"},
            "eventTime": at.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "action": event.reason,
            "note": event.message.encode(errors="replace")[:MAX_NOTE_BYTES].decode(errors="ignore"),
            "regarding": {"apiVersion": "ray.io/v1", **vars(about)},
            "reportingController": f"{about.kind.lower()}-controller",
            "reportingInstance": self._host,
        }
