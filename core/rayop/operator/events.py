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
from rayop.reconcile.plan import Notice

log = structlog.get_logger()
BACKLOG = 5000
SENDERS = 4
NOTE_BYTES = 1024


class Events:
    def __init__(self, client: Client) -> None:
        self._client, self._host = client, socket.gethostname()[:128]
        self._warnings: deque[tuple[Notice, datetime]] = deque(maxlen=BACKLOG)
        self._normal: deque[tuple[Notice, datetime]] = deque(maxlen=BACKLOG)
        self._arrived = asyncio.Event()

    def add(self, notice: Notice) -> None:
        about = notice.about
        say = log.warning if notice.warning else log.info
        say(notice.message, reason=notice.reason, owner=f"{about.kind} {about.namespace}/{about.name}")
        (self._warnings if notice.warning else self._normal).append((notice, datetime.now(UTC)))
        self._arrived.set()

    async def run(self) -> None:
        await asyncio.gather(*(self._send_all() for _ in range(SENDERS)))

    async def _send_all(self) -> None:
        while True:
            while line := self._warnings or self._normal:
                notice, at = entry = line.popleft()
                try:
                    await self._client.call(
                        "POST", EVENT.path(notice.about.namespace), self._event(notice, at), metadata_only=True
                    )
                except ApiError as error:
                    log.debug("event not sent", reason=notice.reason, error=error.message)
                    if (error.uncertain or error.status == 429) and (datetime.now(UTC) - at).total_seconds() < 600:
                        line.append(entry)
                        await asyncio.sleep(2)
            self._arrived.clear()
            await self._arrived.wait()

    def _event(self, notice: Notice, at: datetime) -> dict[str, object]:
        about = notice.about
        return {
            "apiVersion": EVENT.api_version,
            "kind": EVENT.name,
            "metadata": {"name": f"{about.name[:200]}.{secrets.token_hex(8)}"},
            "eventTime": at.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "type": "Warning" if notice.warning else "Normal",
            "reason": notice.reason,
            "action": notice.reason,
            "note": notice.message.encode(errors="replace")[:NOTE_BYTES].decode(errors="ignore"),
            "regarding": {"apiVersion": "ray.io/v1", **vars(about)},
            "reportingController": f"{about.kind.lower()}-controller",
            "reportingInstance": self._host,
        }
