"""Sends events behind the real work. When they pile up, Normal ones are dropped before any Warning."""

from __future__ import annotations

import asyncio
import secrets
import socket
from collections import deque
from datetime import UTC, datetime

import structlog

from rayop.api.kinds import EVENT
from rayop.kube.client import Client
from rayop.kube.errors import ApiError
from rayop.reconcile.plan import Event

log = structlog.get_logger()
BACKLOG = 5000
SENDERS = 4
NOTE_BYTES = 1024


class Events:
    def __init__(self, client: Client) -> None:
        self._client, self._host = client, socket.gethostname()[:128]
        self._warnings: deque[tuple[Event, datetime]] = deque(maxlen=BACKLOG)
        self._normal: deque[tuple[Event, datetime]] = deque(maxlen=BACKLOG)
        self._arrived = asyncio.Event()

    def add(self, event: Event) -> None:
        about = event.about
        say = log.warning if event.warning else log.info
        say(event.message, reason=event.reason, owner=f"{about.kind} {about.namespace}/{about.name}")
        (self._warnings if event.warning else self._normal).append((event, datetime.now(UTC)))
        self._arrived.set()

    async def run(self) -> None:
        await asyncio.gather(*(self._send_all() for _ in range(SENDERS)))

    async def _send_all(self) -> None:
        while True:
            while line := self._warnings or self._normal:
                event, at = entry = line.popleft()
                try:
                    await self._client.call(
                        "POST", EVENT.path(event.about.namespace), self._event(event, at), metadata_only=True
                    )
                except ApiError as error:
                    log.debug("event not sent", reason=event.reason, error=error.message)
                    if (error.uncertain or error.status == 429) and (datetime.now(UTC) - at).total_seconds() < 600:
                        line.append(entry)
                        await asyncio.sleep(2)
            self._arrived.clear()
            await self._arrived.wait()

    def _event(self, event: Event, at: datetime) -> dict[str, object]:
        about = event.about
        return {
            "apiVersion": EVENT.api_version,
            "kind": EVENT.name,
            "metadata": {"name": f"{about.name[:200]}.{secrets.token_hex(8)}"},
            "eventTime": at.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "action": event.reason,
            "note": event.message.encode(errors="replace")[:NOTE_BYTES].decode(errors="ignore"),
            "regarding": {"apiVersion": "ray.io/v1", **vars(about)},
            "reportingController": f"{about.kind.lower()}-controller",
            "reportingInstance": self._host,
        }
