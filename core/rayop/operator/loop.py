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
from rayop.operator.pollers import Caller, JobPoller, PluginLoops
from rayop.operator.writer import Writer, WriteState
from rayop.reconcile.plan import Event, Plan, Ref
from rayop.reconcile.world import Memo, World
from rayop.scheduling.registry import Plugins

log = structlog.get_logger()
LONGEST_SLEEP = 3600


@dataclass
class WorkloadState:
    """What the shell holds for one workload between passes. None of it is needed to be right after a restart."""

    uid: str
    write_state: WriteState = field(default_factory=WriteState)
    memo: Memo = field(default_factory=dict)
    announced: frozenset[Event] = frozenset()
    follower: JobPoller | None = None
    callers: dict[str, Caller] = field(default_factory=dict)
    crashes: int = 0

    def close(self) -> None:
        for poller in (self.follower, *self.callers.values()):
            if poller:
                poller.cancel()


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
        self._writer, self._events, self._plugin_loops = (
            Writer(self.client, self.cache),
            Events(self.client),
            PluginLoops(),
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
        state = self._states.setdefault(key, WorkloadState(""))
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
        answer = state.follower.answer if state.follower else None
        replies = {name: caller.reply for name, caller in state.callers.items() if caller.reply}
        read = Reader(self.cache.store)
        world = World(
            read,
            time.time(),
            self.config,
            self.plugins,
            os.urandom,
            state.write_state.failures,
            answer,
            replies,
            state.memo,
        )
        try:
            plan = decide(world, *key)
        finally:
            self.cache.subscribe(key, read.topics)
        state.memo, state.crashes = world.kept, 0
        self.metrics.decided(key, plan.summary)
        self._update_pollers(key, state, plan)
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
            self._states.pop(key).close()
        if uid is None:
            self.cache.subscribe(key, set())
            self.queue.add_after(key, None)
            self.metrics.forget(key)
            return None
        return self._states.get(key) or self._states.setdefault(key, WorkloadState(uid))

    def _update_pollers(self, key: Key, state: WorkloadState, plan: Plan) -> None:
        wake = functools.partial(self.queue.add, key)
        if state.follower and (plan.ask is None or plan.ask.attempt != state.follower.ask.attempt):
            state.follower.cancel()
            state.follower = None
        if state.follower and plan.ask:
            state.follower.update(plan.ask)
        elif plan.ask:
            state.follower = JobPoller(self.tasks, wake, Dashboard(self.http, self.client, self.config), plan.ask)
        if plan.recording:
            return
        for name in state.callers.keys() - plan.calls.keys():
            state.callers.pop(name).cancel()
        for name, call in plan.calls.items():
            if name in state.callers:
                state.callers[name].update(call)
            else:
                state.callers[name] = Caller(self.tasks, wake, self._plugin_loops, self.plugins[name], call)
