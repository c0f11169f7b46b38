"""Polls of Ray and calls to plugins, sent when the caller says instead of by tasks of their own."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from rayop.api import kinds
from rayop.kube.kinds import Obj
from rayop.kube.runtime import Runtime
from rayop.kube.transport import Transport
from rayop.offline.runtime import run
from rayop.operator.plugin_loops import invoke
from rayop.operator.polling.dashboard import NO_LOG, BodyEnd, Dashboard, DashboardError, post_secret, secret_text
from rayop.operator.polling.tasks import Send
from rayop.plugin.answers import Reply
from rayop.plugin.plugin import Plugin
from rayop.reconcile.plan import Call
from rayop.reconcile.polls import DashboardAddress

Respond = Callable[[DashboardAddress, str, str, Obj | None], tuple[int, bytes]]
"""Plays every dashboard: from a request's address, method, path and body, to a status and a body or DashboardError."""


def refuse_connection(address: DashboardAddress, method: str, path: str, body: Obj | None) -> tuple[int, bytes]:
    raise DashboardError("connection refused")


class MemoryDashboard(Dashboard):
    def __init__(self, respond: Respond, transport: Transport | None = None) -> None:
        self._respond, self._transport = respond, transport

    async def read_secret(self, namespace: str, name: str, key: str) -> str:
        return secret_text(await self._transport.get(kinds.SECRET, namespace, name), key) if self._transport else ""

    async def create_secret(self, secret: Obj) -> None:
        if self._transport:
            await post_secret(self._transport, secret)

    async def read_end(self, address: DashboardAddress, path: str, max_bytes: int) -> BodyEnd | None:
        status, raw = await self.call(address, "GET", path, expected=(200, *NO_LOG))
        return BodyEnd(raw[-max_bytes:], len(raw)) if status == 200 else None

    def forget_token(self) -> None:
        """It sends none."""

    def require_leadership(self) -> None:
        """There is no other operator."""

    async def call(
        self, address: DashboardAddress, method: str, path: str, body: Obj | None = None, *, expected: tuple[int, ...]
    ) -> tuple[int, bytes]:
        status, raw = self._respond(address, method, path, body)
        if status not in expected:
            raise DashboardError(f"HTTP {status}: {raw.decode()}")
        return status, raw


async def call_plugin(plugin: Plugin, call: Call) -> Reply:
    """The hook may do I/O, so it gets a real event loop."""
    return asyncio.run(invoke(plugin, call))


@dataclass
class _Repetition:
    send: Send
    due: float = 0
    cancelled: bool = False

    def hasten(self) -> None:
        self.due = 0

    def cancel(self) -> None:
        self.cancelled = True


class Repetitions:
    """All the polls, or all the calls, that plans have asked for."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._started: list[_Repetition] = []

    def start(self, send: Send) -> _Repetition:
        self._started.append(repetition := _Repetition(send))
        return repetition

    def send(self, early: bool = False) -> None:
        """Send those that are due. With `early`, also those that would be due later."""
        now = self._runtime.now()
        self._started = [each for each in self._started if not each.cancelled]
        for each in self._started:
            if each.due <= now or (early and each.due < math.inf):
                pause = run(each.send())
                each.due = math.inf if pause is None else now + pause
