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

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.config.settings import Config
from rayop.controllers import decide
from rayop.kube.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.operator.cache import Cache
from rayop.operator.dashboard import Dashboard
from rayop.operator.events import Events
from rayop.operator.metrics import Metrics
from rayop.operator.plugin_loops import PluginLoops
from rayop.operator.polling import PollingContext, WorkloadPolls
from rayop.operator.writer import Writer, WriteState
from rayop.reconcile.plan import Event, Ref
from rayop.reconcile.world import Memo, World
from rayop.scheduling.registry import Plugins

log = structlog.get_logger()
LONGEST_SLEEP = 3600


@dataclass
class WorkloadState:
    """What the shell holds for one workload between passes. None of it is needed to be right after a restart."""

    uid: str
    polls: WorkloadPolls
    write_state: WriteState = field(default_factory=WriteState)
    memo: Memo = field(default_factory=dict)
    announced: frozenset[Event] = frozenset()
    crashes: int = 0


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
        self._events = Events(self.client)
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
            self.tasks.create_task(self._turn(await self.queue.take()))

    async def _turn(self, key: Key) -> None:
        began, result = time.monotonic(), "success"
        try:
            await self._pass(key)
        except ApiError:  # a write is still in doubt, and deciding now could repeat it
            result = "error"
            self._back_off(key, longest=10)
        except Exception as error:
            result = "error"
            self._crashed(key, error)
        finally:
            self.queue.done(key)
            self.metrics.passed(key.kind, result, time.monotonic() - began)

    def _back_off(self, key: Key, longest: float) -> WorkloadState:
        state = self._states.setdefault(key, self._new_state(key, ""))
        state.crashes += 1
        self.queue.add_after(key, min(2 ** min(state.crashes, 10) / 2, longest) * random.uniform(0.5, 1))
        return state

    def _crashed(self, key: Key, error: Exception) -> None:
        log.exception("pass failed", owner=f"{key.kind} {key.namespace}/{key.name}")
        state = self._back_off(key, longest=300)
        if state.crashes == 1 and state.uid:
            self._events.add(
                Event(
                    Ref(*key, state.uid),
                    "InternalError",
                    f"A fault in rayop, please report it: {error!r}",
                    warning=True,
                )
            )

    async def _pass(self, key: Key) -> None:
        if (state := self._states.get(key)) and state.write_state.unconfirmed:
            await self._writer.confirm(state.write_state)
        if (state := self._state(key)) is None:
            return
        if self.cache.blind(key.namespace):
            self.queue.add_after(key, 2)
            return
        read = Reader(self.cache.store)
        world = World(
            read,
            time.time(),
            self.config,
            self.plugins,
            os.urandom,
            state.write_state.failures,
            state.polls.poll_replies,
            state.polls.plugin_replies,
            state.memo,
        )
        try:
            plan = decide(world, *key)
        finally:
            self.cache.subscribe(key, read.topics)
        state.memo, state.crashes = world.kept, 0
        self.metrics.decided(key, plan.summary)
        state.polls.update(plan)
        for event in dict.fromkeys(plan.events):
            if event not in state.announced:
                self._events.add(event)
        state.announced = frozenset(plan.events)
        outcome = await self._writer.apply(
            plan, state.write_state, busy=len(self.queue) > self.config.reconcile_concurrency
        )
        for event in outcome.events:
            self._events.add(event)
        if plan.wake_at is not None:
            outcome.again(min(max(plan.wake_at - time.time(), 0) + 0.01, LONGEST_SLEEP))
        self.queue.add_after(key, outcome.again_in)

    def _state(self, key: Key) -> WorkloadState | None:
        """None once the object is gone. A new object of the same name starts afresh."""
        obj = self.cache.store.table(kinds.RAY_KINDS[key.kind]).items.get(key[1:])
        uid = obj["metadata"]["uid"] if obj else None
        if (state := self._states.get(key)) and state.uid != uid:
            self._states.pop(key).polls.close()
        if uid is None:
            self.cache.subscribe(key, set())
            self.queue.add_after(key, None)
            self.metrics.forget(key)
            return None
        return self._states.get(key) or self._states.setdefault(key, self._new_state(key, uid))

    def _new_state(self, key: Key, uid: str) -> WorkloadState:
        return WorkloadState(uid, WorkloadPolls(self._polling, functools.partial(self.queue.add, key)))
