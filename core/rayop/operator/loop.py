"""Runs passes: one workload at a time decides from the cache, and the shell carries the plan out."""

from __future__ import annotations

import asyncio
import functools
import os
import random
import time
from dataclasses import dataclass, field

import aiohttp
import structlog

from rayop.cache.store import Reader
from rayop.config.settings import Config
from rayop.controllers import KINDS, decide
from rayop.kube.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.operator.cache import Cache
from rayop.operator.dashboard import Dashboard
from rayop.operator.events import EventRecorder
from rayop.operator.metrics import Metrics
from rayop.operator.plugin_loops import PluginLoops
from rayop.operator.polling import PollingContext, WorkloadPolls
from rayop.operator.writer import TIMER_SLACK_SECONDS, Writer, WriteState
from rayop.reconcile.plan import Event, Plan, Ref
from rayop.reconcile.world import Memo, World
from rayop.scheduling.registry import Plugins

log = structlog.get_logger()
MAX_REQUEUE_SECONDS = 3600
MAX_CONFIRM_BACKOFF_SECONDS = 10
MAX_CRASH_BACKOFF_SECONDS = 300
UNDECIDABLE_RETRY_SECONDS = 2


@dataclass
class WorkloadState:
    """What the shell holds for one workload between passes. None of it is needed to be right after a restart."""

    uid: str
    polls: WorkloadPolls
    write_state: WriteState = field(default_factory=WriteState)
    memo: Memo = field(default_factory=dict)
    announced: frozenset[Event] = frozenset()
    failed_passes: int = 0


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

    def __post_init__(self) -> None:
        self._writer = Writer(self.client, self.cache)
        self._events = EventRecorder(self.client)
        plugin_loops = PluginLoops()
        self._polling = PollingContext(
            self.tasks,
            new_dashboard=lambda: Dashboard(self.http, self.client, self.config),
            call_plugin=lambda name, call: plugin_loops.call(self.plugins[name], call),
        )
        self._states: dict[Key, WorkloadState] = {}

    async def run(self) -> None:
        self.tasks.create_task(self._events.run())
        while True:
            self.tasks.create_task(self._process(await self.queue.take()))

    async def _process(self, key: Key) -> None:
        began, result = time.monotonic(), "success"
        try:
            await self._pass(key)
        except ApiError:  # a write is still unconfirmed, and deciding now could repeat it
            result = "error"
            self._back_off(key, MAX_CONFIRM_BACKOFF_SECONDS)
        except Exception as error:
            result = "error"
            self._report_crash(key, error)
        finally:
            self.queue.done(key)
            self.metrics.observe_pass(key.kind, result, time.monotonic() - began)

    def _back_off(self, key: Key, max_seconds: float) -> WorkloadState:
        state = self._states.setdefault(key, self._new_state(key, ""))
        state.failed_passes += 1
        pause = min(0.5 * 2 ** min(state.failed_passes, 10), max_seconds)
        self.queue.add_after(key, pause * random.uniform(0.5, 1))
        return state

    def _report_crash(self, key: Key, error: Exception) -> None:
        log.exception("pass failed", owner=f"{key.kind} {key.namespace}/{key.name}")
        state = self._back_off(key, MAX_CRASH_BACKOFF_SECONDS)
        if state.failed_passes == 1 and state.uid:
            message = f"A fault in rayop, please report it: {error!r}"
            self._events.add(Event(Ref(*key, state.uid), "InternalError", message, warning=True))

    async def _pass(self, key: Key) -> None:
        state = self._states.get(key)
        if state and state.write_state.unconfirmed:
            await self._writer.confirm(state.write_state)
        state = self._sync_state(key)
        if state is None:
            return
        if self.cache.why_undecidable(key.namespace):
            self.queue.add_after(key, UNDECIDABLE_RETRY_SECONDS)
            return
        plan = self._decide(key, state)
        self.metrics.observe_summary(key, plan.summary)
        state.polls.update(plan)
        self._announce(plan.events, state)
        busy = len(self.queue) > self.config.reconcile_concurrency
        outcome = await self._writer.apply(plan, state.write_state, busy)
        for event in outcome.events:
            self._events.add(event)
        if plan.wake_at is not None:
            until_wake = max(plan.wake_at - time.time(), 0) + TIMER_SLACK_SECONDS
            outcome.requeue_within(min(until_wake, MAX_REQUEUE_SECONDS))
        self.queue.add_after(key, outcome.requeue_after)

    def _decide(self, key: Key, state: WorkloadState) -> Plan:
        read = Reader(self.cache.store)
        world = World(
            read=read,
            now=time.time(),
            config=self.config,
            plugins=self.plugins,
            entropy=os.urandom,
            failures=state.write_state.failures,
            poll_replies=state.polls.poll_replies,
            replies=state.polls.plugin_replies,
            remembered=state.memo,
        )
        try:
            plan = decide(world, *key)
        finally:
            self.cache.subscribe(key, read.topics)
        state.memo = world.kept
        state.failed_passes = 0
        return plan

    def _announce(self, events: list[Event], state: WorkloadState) -> None:
        """Send those that the last plan did not have."""
        for event in dict.fromkeys(events):
            if event not in state.announced:
                self._events.add(event)
        state.announced = frozenset(events)

    def _sync_state(self, key: Key) -> WorkloadState | None:
        """Return the workload's state; None once it is gone. A new object of the same name starts afresh."""
        obj = self.cache.store.table(KINDS[key.kind].kind).items.get((key.namespace, key.name))
        uid = obj["metadata"]["uid"] if obj else None
        if key in self._states and self._states[key].uid != uid:
            self._states.pop(key).polls.close()
        if uid is None:
            self.cache.subscribe(key, set())
            self.queue.add_after(key, None)
            self.metrics.forget(key)
            return None
        if key not in self._states:
            self._states[key] = self._new_state(key, uid)
        return self._states[key]

    def _new_state(self, key: Key, uid: str) -> WorkloadState:
        return WorkloadState(uid, WorkloadPolls(self._polling, functools.partial(self.queue.add, key)))
