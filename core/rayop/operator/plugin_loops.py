"""Runs plugins' `call_scheduler` and `on_event` hooks, the only ones that do I/O."""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Coroutine
from typing import Any, TypeVar

from rayop.plugin.answers import Reply
from rayop.plugin.events import WorkloadEvent
from rayop.plugin.plugin import Plugin, storable
from rayop.reconcile.plan import Call

T = TypeVar("T")
CALL_DEADLINE_SECONDS = 30
MAX_EVENTS_IN_FLIGHT = 16
"""For each observer."""


class PluginLoops:
    """An event loop for each plugin, on a thread of its own, so that a hook that blocks stops only its own plugin."""

    def __init__(self) -> None:
        self._loops: dict[str, asyncio.AbstractEventLoop] = {}
        self._in_flight: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MAX_EVENTS_IN_FLIGHT))

    async def call(self, plugin: Plugin, call: Call) -> Reply:
        """A hook that fails or takes too long gives a reply with an error."""
        reply = await self._run(plugin, invoke(plugin, call))
        return reply or Reply(request=call.request, error=_overdue())

    async def tell(self, plugin: Plugin, event: WorkloadEvent) -> str:
        """Why the observer did not take the event. Empty if it did."""
        async with self._in_flight[plugin.name]:
            error = await self._run(plugin, tell(plugin, event))
        return _overdue() if error is None else error

    async def _run(self, plugin: Plugin, hook: Coroutine[Any, Any, T]) -> T | None:
        """None if it took too long."""
        if plugin.name not in self._loops:
            loop = self._loops[plugin.name] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name=plugin.name, daemon=True).start()
        running = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(hook, self._loops[plugin.name]))
        try:
            await asyncio.wait([running], timeout=CALL_DEADLINE_SECONDS)
        finally:
            running.cancel()
        return None if running.cancelled() else running.result()


def _overdue() -> str:
    return f"no reply within {CALL_DEADLINE_SECONDS} s"


async def tell(plugin: Plugin, event: WorkloadEvent) -> str:
    try:
        await plugin.on_event(event)
    except asyncio.CancelledError:
        raise
    except BaseException as error:
        return storable(f"{type(error).__name__}: {error}")
    return ""


async def invoke(plugin: Plugin, call: Call) -> Reply:
    try:
        return Reply(request=call.request, value=await plugin.call_scheduler(call.request))
    except asyncio.CancelledError:
        raise
    except BaseException as error:
        return Reply(request=call.request, error=storable(f"{type(error).__name__}: {error}"))
