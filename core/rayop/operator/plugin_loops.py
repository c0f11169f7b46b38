"""Runs plugins' `call_scheduler` hooks, the only ones that do I/O."""

from __future__ import annotations

import asyncio
import threading

from rayop.plugin.answers import Reply
from rayop.plugin.plugin import Plugin, storable
from rayop.reconcile.plan import Call

CALL_DEADLINE_SECONDS = 30


class PluginLoops:
    """An event loop for each plugin, on a thread of its own, so that a hook that blocks stops only its own plugin."""

    def __init__(self) -> None:
        self._loops: dict[str, asyncio.AbstractEventLoop] = {}

    async def call(self, plugin: Plugin, call: Call) -> Reply:
        """A hook that fails or takes too long gives a reply with an error."""
        if plugin.name not in self._loops:
            loop = self._loops[plugin.name] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name=plugin.name, daemon=True).start()
        running = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(invoke(plugin, call), self._loops[plugin.name]))
        try:
            await asyncio.wait([running], timeout=CALL_DEADLINE_SECONDS)
        finally:
            running.cancel()
        if running.cancelled():
            return Reply(request=call.request, error=f"no reply within {CALL_DEADLINE_SECONDS} s")
        return running.result()


async def invoke(plugin: Plugin, call: Call) -> Reply:
    try:
        return Reply(request=call.request, value=await plugin.call_scheduler(call.request))
    except asyncio.CancelledError:
        raise
    except BaseException as error:
        return Reply(request=call.request, error=storable(f"{type(error).__name__}: {error}"))
