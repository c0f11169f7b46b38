"""Takes workloads from the queue and gives each a pass, with the real network, logs, events and metrics."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp
import structlog

from rayop.config.settings import Config
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.kube.runtime import REAL
from rayop.operator.monitoring.events import EventRecorder
from rayop.operator.monitoring.metrics import Metrics
from rayop.operator.pacing import Pacer
from rayop.operator.plugin_loops import PluginLoops
from rayop.operator.polling.http_dashboard import LARGE_REPLIES_AT_ONCE, HttpDashboard
from rayop.operator.polling.tasks import PollingContext, RepeatingTask
from rayop.operator.reconciler import Reconciler
from rayop.operator.watching.cache import Cache
from rayop.operator.writer import Writer
from rayop.plugin.events import WorkloadEvent
from rayop.plugin.registry import Plugins
from rayop.reconcile.plan import Event, Plan, Ref, Write
from rayop.reconcile.signer import Signer
from rayop.reconcile.world import World
from rayop.workload.usage.bookkeeping import last_seen

log = structlog.get_logger()
MAX_CONFIRM_BACKOFF_SECONDS = 10
MAX_CRASH_BACKOFF_SECONDS = 300
REST_UNDER_LOAD_SECONDS = 1
"""While the queue is long, a steady workload's passes are at least this far apart."""


@dataclass
class Loop:
    config: Config
    plugins: Plugins
    client: Client
    http: aiohttp.ClientSession
    queue: WorkQueue
    cache: Cache
    metrics: Metrics
    tasks: asyncio.TaskGroup
    signer: Signer
    serves: Callable[[Key], bool]

    def __post_init__(self) -> None:
        self._events = EventRecorder(self.client)
        self._pacer = Pacer()
        self._plugin_loops = PluginLoops()
        large_reply_turns = asyncio.Semaphore(LARGE_REPLIES_AT_ONCE)
        repeat = functools.partial(RepeatingTask, self.tasks)
        polling = PollingContext(
            REAL,
            repeat_poll=repeat,
            repeat_call=repeat,
            new_dashboard=lambda: HttpDashboard(self.http, self.client, self.config, large_reply_turns),
            call_plugin=lambda name, call: self._plugin_loops.call(self.plugins[name], call),
            repeat_delivery=repeat,
            tell_observer=self._tell_observer,
            is_busy=lambda: self._reconciler.is_busy,
        )
        writer = Writer(self.client, self.cache, REAL, _log_failure)
        self._reconciler = Reconciler(
            self.config, self.plugins, self.cache, self.queue, writer, polling, self, REAL, self.signer, self.serves
        )

    async def run(self) -> None:
        self.tasks.create_task(self._events.run())
        while True:
            key = await self.queue.take()
            if seconds := self._pacer.claim_turn(key):  # it waits outside the queue, so as to hold no other up
                self.queue.done(key)
                self.queue.add_after(key, seconds)
            else:
                self.tasks.create_task(self._process(key))

    async def _process(self, key: Key) -> None:
        await self._pacer.wait_out_pause(key)
        began, result = time.monotonic(), "success"
        try:
            await self._reconciler.reconcile(key)
        except ApiError:  # a write is still unconfirmed, and deciding now could repeat it
            result = "error"
            self._reconciler.back_off(key, MAX_CONFIRM_BACKOFF_SECONDS)
        except Exception as error:
            result = "error"
            self._report_crash(key, error)
        finally:
            self.queue.done(key)
            self.metrics.observe_pass(key.kind, result, time.monotonic() - began)

    async def _tell_observer(self, name: str, event: WorkloadEvent) -> bool:
        """The error may name what only an administrator should see, so it is logged and is no Event on the workload."""
        began = time.monotonic()
        error = await self._plugin_loops.tell(self.plugins[name], event)
        self.metrics.observe_hook(name, "on_event", time.monotonic() - began, failed=bool(error))
        if error:
            workload = event.workload
            owner = f"{workload.kind} {workload.namespace}/{workload.name}"
            log.warning("an observer did not take an event", plugin=name, owner=owner, type=event.type, error=error)
        return not error

    def _report_crash(self, key: Key, error: Exception) -> None:
        log.exception("pass failed", owner=f"{key.kind} {key.namespace}/{key.name}")
        state = self._reconciler.back_off(key, MAX_CRASH_BACKOFF_SECONDS)
        if state.failed_passes == 1 and state.uid:
            message = f"A fault in rayop, please report it: {error!r}"
            self._events.add(Event(Ref(*key, state.uid), "InternalError", message, warning=True))

    def decided(self, key: Key, world: World, plan: Plan) -> None:
        self._pacer.record(key, REAL.now() - world.now)
        if plan.steady and self._reconciler.is_busy:
            self.queue.rest(key, REST_UNDER_LOAD_SECONDS)
        if plan.summary.waiting or not plan.recording:  # a pass that only records does not learn why it waits
            self.metrics.observe_summary(key, plan.summary)
        if seen := last_seen(world):
            self.metrics.usage.observe(key, seen.meter, plan.finished)

    def announce(self, event: Event) -> None:
        self._events.add(event)

    def forget(self, key: Key) -> None:
        self._pacer.forget(key)
        self.metrics.forget(key)


def _log_failure(write: Write, error: ApiError) -> None:
    workload = f"{write.owner.kind} {write.owner.namespace}/{write.owner.name}"
    log.warning("write failed", owner=workload, write=str(write), error=error.message)
