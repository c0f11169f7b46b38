"""Repeats a plan's polls of Ray, and its calls to plugins, beside the passes.

A pass never waits for one. The workload is requeued when a reply differs from the last."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from rayop.kube.backoff import backoff_seconds
from rayop.kube.runtime import Runtime
from rayop.operator.polling.dashboard import Dashboard
from rayop.operator.polling.pollers import POLLERS
from rayop.plugin.answers import Reply
from rayop.plugin.events import WorkloadEvent
from rayop.reconcile.plan import Call, Plan
from rayop.reconcile.polls import PollReply, PollRequest

MAX_CALL_BACKOFF_SECONDS = 60
MIN_PAUSE_UNDER_LOAD_SECONDS = 1


Send = Callable[[], Coroutine[Any, Any, float | None]]
"""Sends one request. Returns the seconds until the next time; None to wait until the request changes."""


class Repetition(Protocol):
    """Calls a `Send`, never two at once, until it is cancelled."""

    def hasten(self) -> None:
        """End the pause before the next call."""

    def cancel(self) -> None: ...


class RepeatingTask:
    """A Repetition on the event loop."""

    def __init__(self, tasks: asyncio.TaskGroup, send: Send) -> None:
        self._due = asyncio.Event()
        self._task: asyncio.Task[None] | None = tasks.create_task(self._run(send))

    def hasten(self) -> None:
        self._due.set()

    def cancel(self) -> None:
        """A cancelled task keeps its frames, which refer to us. To hold on to it would make a cycle."""
        if self._task:
            self._task.cancel()
            self._task = None

    async def _run(self, send: Send) -> None:
        while True:
            self._due.clear()
            pause = await send()
            timer = None if pause is None else asyncio.get_running_loop().call_later(pause, self._due.set)
            await self._due.wait()
            if timer:
                timer.cancel()


@dataclass(frozen=True)
class PollingContext:
    """What the polls of all workloads share."""

    runtime: Runtime
    repeat_poll: Callable[[Send], Repetition]
    repeat_call: Callable[[Send], Repetition]
    new_dashboard: Callable[[], Dashboard]
    call_plugin: Callable[[str, Call], Awaitable[Reply]]
    repeat_delivery: Callable[[Send], Repetition]
    tell_observer: Callable[[str, WorkloadEvent], Awaitable[bool]]
    is_busy: Callable[[], bool] = lambda: False
    """Whether many workloads wait for a pass."""


class WorkloadPolls:
    """One workload's running polls and calls."""

    def __init__(self, context: PollingContext, requeue: Callable[[], None]) -> None:
        self._context, self._requeue = context, requeue
        self._polls: dict[str, _PollTask] = {}
        self._calls: dict[str, _CallTask] = {}

    @property
    def poll_replies(self) -> dict[str, PollReply]:
        return {key: task.poller.reply for key, task in self._polls.items() if task.poller.reply}

    @property
    def plugin_replies(self) -> dict[str, Reply]:
        return {plugin: task.reply for plugin, task in self._calls.items() if task.reply}

    @property
    def calling(self) -> list[str]:
        return [plugin for plugin, task in self._calls.items() if task.reply and task.sent != task.reply.request]

    def update(self, plan: Plan) -> None:
        """Start, change and stop them to match the plan."""
        if plan.recording:
            requests = {key: task.request for key, task in self._polls.items()} | plan.polls
            self._update_polls({key: request for key, request in requests.items() if not request.needs_record})
        else:
            self._update_polls(plan.polls)
            self._update_calls(plan.calls)

    def close(self) -> None:
        self._update_polls({})
        self._update_calls({})

    def _update_polls(self, requests: Mapping[str, PollRequest]) -> None:
        for key, task in list(self._polls.items()):
            if key not in requests or requests[key].subject != task.request.subject:
                self._polls.pop(key).repetition.cancel()
        for key, request in requests.items():
            if key in self._polls:
                self._polls[key].update(request)
            else:
                self._polls[key] = _PollTask(self._context, self._requeue, request)

    def _update_calls(self, calls: Mapping[str, Call]) -> None:
        for plugin in self._calls.keys() - calls.keys():
            self._calls.pop(plugin).repetition.cancel()
        for plugin, call in calls.items():
            if plugin in self._calls:
                self._calls[plugin].update(call)
            else:
                self._calls[plugin] = _CallTask(self._context, self._requeue, plugin, call)


class _PollTask:
    def __init__(self, context: PollingContext, requeue: Callable[[], None], request: PollRequest) -> None:
        self.request = request
        self.poller = POLLERS[type(request)](context.new_dashboard(), context.runtime)
        self._context, self._requeue = context, requeue
        self.repetition = context.repeat_poll(self._send)

    def update(self, request: PollRequest) -> None:
        if request != self.request and self.poller.cannot_wait(request):
            self.repetition.cancel()
            self.repetition = self._context.repeat_poll(self._send)
        elif request != self.request and not self.poller.is_answered(request):
            self.repetition.hasten()
        self.request = request  # even if it is equal: some fields are left out of the comparison

    async def _send(self) -> float | None:
        last = self.poller.reply
        reply = await self.poller.poll(self.request)
        if reply != last:
            self._requeue()
        pause = self.poller.interval(reply)
        if pause is not None and self.poller.yields_to_load(reply) and self._context.is_busy():
            return max(pause, MIN_PAUSE_UNDER_LOAD_SECONDS)
        return pause


class _CallTask:
    """One workload's requests to one plugin go one at a time, so that a release never overtakes a reserve."""

    def __init__(self, context: PollingContext, requeue: Callable[[], None], plugin: str, call: Call) -> None:
        self.reply: Reply | None = None
        self.sent = call.request
        """The latest request that was sent, whether it has a reply or not."""
        self._plugin, self._call = plugin, call
        self._failures = 0
        self._context, self._requeue = context, requeue
        self.repetition = context.repeat_call(self._send)

    def update(self, call: Call) -> None:
        if call != self._call:
            self.repetition.hasten()
        self._call = call

    async def _send(self) -> float | None:
        self.sent = self._call.request
        reply = await self._context.call_plugin(self._plugin, self._call)
        changed = True
        with contextlib.suppress(Exception):  # the value is the plugin's, and may refuse to be compared
            changed = bool(reply != self.reply)
        self.reply = reply
        if changed:
            self._requeue()
        if not reply.error:
            self._failures = 0
            return self._call.every
        self._failures += 1
        return backoff_seconds(self._failures, first=1, limit=MAX_CALL_BACKOFF_SECONDS)
