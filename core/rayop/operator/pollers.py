"""Standing questions, asked beside the passes: to Ray's dashboards, and to plugins' `call_scheduler`.

A pass never waits for one. It is woken when an answer differs from the last."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable

from rayop.controllers.job.spec import RAY_ENDED
from rayop.operator.dashboard import Dashboard
from rayop.reconcile.plan import Call, JobReply, JobRequest
from rayop.scheduling.answers import Reply
from rayop.scheduling.plugin import Plugin, storable

CALL_DEADLINE = 30
SOONEST, LATEST, LATEST_ATTENDED = 0.1, 3, 30


class _Poller:
    """Asks in a loop until it is cancelled. `nudge` cuts its pause short."""

    def __init__(self, tasks: asyncio.TaskGroup, wake: Callable[[], None]) -> None:
        self._wake, self._nudged = wake, asyncio.Event()
        self._task = tasks.create_task(self._run())

    def cancel(self) -> None:
        self._task.cancel()

    async def _once(self) -> float | None:
        """Ask, and return the pause before the next time; None for no next time."""
        raise NotImplementedError

    async def _run(self) -> None:
        while True:
            self._nudged.clear()
            pause = await self._once()
            timer = None if pause is None else asyncio.get_running_loop().call_later(pause, self._nudged.set)
            await self._nudged.wait()
            if timer:
                timer.cancel()


class JobPoller(_Poller):
    """Follows one attempt's job."""

    def __init__(
        self, tasks: asyncio.TaskGroup, wake: Callable[[], None], dashboard: Dashboard, ask: JobRequest
    ) -> None:
        self.ask, self._dashboard, self._began = ask, dashboard, time.time()
        self.answer: JobReply | None = None
        super().__init__(tasks, wake)

    def update(self, ask: JobRequest) -> None:
        changed, self.ask = ask != self.ask, ask
        if changed and not (self.answer and self.answer.status in RAY_ENDED and ask.action == "follow"):
            self._nudged.set()

    async def _once(self) -> float | None:
        ask = self.ask
        answer = await self._dashboard.put(ask, self.answer)
        if answer != self.answer:
            self._wake()
        self.answer = answer
        if answer.status in RAY_ENDED or answer.refused or (ask.action == "greet" and not answer.error):
            return None
        # Noticing a job's end late idles its GPUs, so keep the delay to a small share of its age.
        age = time.time() - (answer.failing_since or min(ask.since + 1 if ask.since else self._began, self._began))
        if answer.error or ask.action == "stop" or (answer.status != "RUNNING" and ask.has_submitter):
            return min(max(age / 2, 5 * SOONEST), LATEST)
        return min(max(age, 1), LATEST_ATTENDED) if ask.has_submitter else min(max(age / 8, SOONEST), LATEST)


class PluginLoops:
    """An event loop for each plugin, on a thread of its own, so that a hook that blocks stops only its own plugin."""

    def __init__(self) -> None:
        self._loops: dict[str, asyncio.AbstractEventLoop] = {}

    async def call(self, plugin: Plugin, call: Call) -> Reply:
        if plugin.name not in self._loops:
            loop = self._loops[plugin.name] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name=plugin.name, daemon=True).start()

        async def invoke() -> Reply:
            try:
                return Reply(request=call.request, value=await plugin.call_scheduler(call.request))
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                return Reply(request=call.request, error=storable(f"{type(error).__name__}: {error}"))

        running = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(invoke(), self._loops[plugin.name]))
        try:
            await asyncio.wait([running], timeout=CALL_DEADLINE)
        finally:
            running.cancel()
        return (
            Reply(request=call.request, error=f"no reply within {CALL_DEADLINE} s")
            if running.cancelled()
            else running.result()
        )


class Caller(_Poller):
    """Carries one workload's requests to one plugin, one at a time, so that a release never overtakes a reserve."""

    def __init__(
        self, tasks: asyncio.TaskGroup, wake: Callable[[], None], plugin_loops: PluginLoops, plugin: Plugin, call: Call
    ) -> None:
        self._plugin_loops, self._plugin, self._call, self._failures = plugin_loops, plugin, call, 0
        self.reply: Reply | None = None
        super().__init__(tasks, wake)

    def update(self, call: Call) -> None:
        changed, self._call = call != self._call, call
        if changed:
            self._nudged.set()

    async def _once(self) -> float | None:
        reply, changed = await self._plugin_loops.call(self._plugin, self._call), True
        with contextlib.suppress(Exception):  # the value is the plugin's, and may refuse to be compared
            changed = bool(reply != self.reply)
        self.reply, self._failures = reply, self._failures + 1 if reply.error else 0
        if changed:
            self._wake()
        return min(0.5 * 2 ** min(self._failures, 10), 60) if reply.error else self._call.every
