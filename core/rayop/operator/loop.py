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
from rayop.operator.pollers import Caller, Follower, Sidelines
from rayop.operator.writer import Ledger, Writer
from rayop.reconcile.plan import Notice, Plan, Ref
from rayop.reconcile.world import Memo, World
from rayop.scheduling.registry import Plugins

log = structlog.get_logger()
LONGEST_SLEEP = 3600


@dataclass
class Seat:
    """What the shell holds for one workload between passes. None of it is needed to be right after a restart."""

    uid: str
    ledger: Ledger = field(default_factory=Ledger)
    memo: Memo = field(default_factory=dict)
    announced: frozenset[Notice] = frozenset()
    follower: Follower | None = None
    callers: dict[str, Caller] = field(default_factory=dict)
    crashes: int = 0

    def close(self) -> None:
        for errand in (self.follower, *self.callers.values()):
            if errand:
                errand.cancel()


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
        self._writer, self._events, self._sidelines = Writer(self.client, self.cache), Events(self.client), Sidelines()
        self._seats: dict[Key, Seat] = {}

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

    def _back_off(self, key: Key, longest: float) -> Seat:
        seat = self._seats.setdefault(key, Seat(""))
        seat.crashes += 1
        self.queue.add_after(key, min(2 ** min(seat.crashes, 10) / 2, longest) * random.uniform(0.5, 1))
        return seat

    def _crashed(self, key: Key, error: Exception) -> None:
        log.exception("pass failed", owner=f"{key.kind} {key.namespace}/{key.name}")
        seat = self._back_off(key, longest=300)
        if seat.crashes == 1 and seat.uid:
            self._events.add(
                Notice(
                    Ref(*key, seat.uid), "InternalError", f"A fault in rayop, please report it: {error!r}", warning=True
                )
            )

    async def _pass(self, key: Key) -> None:
        if (seat := self._seats.get(key)) and seat.ledger.doubts:
            await self._writer.settle_doubts(seat.ledger)
        if (seat := self._seat(key)) is None:
            return
        if self.cache.blind(key.namespace):
            self.queue.add_after(key, 2)
            return
        answer = seat.follower.answer if seat.follower else None
        replies = {name: caller.reply for name, caller in seat.callers.items() if caller.reply}
        read = Reader(self.cache.store)
        world = World(
            read, time.time(), self.config, self.plugins, os.urandom, seat.ledger.failures, answer, replies, seat.memo
        )
        try:
            plan = decide(world, *key)
        finally:
            self.cache.subscribe(key, read.topics)
        seat.memo, seat.crashes = world.kept, 0
        self.metrics.decided(key, plan.summary)
        self._run_errands(key, seat, plan)
        for notice in dict.fromkeys(plan.notices):
            if notice not in seat.announced:
                self._events.add(notice)
        seat.announced = frozenset(plan.notices)
        outcome = await self._writer.apply(plan, seat.ledger, busy=len(self.queue) > self.config.reconcile_concurrency)
        for notice in outcome.notices:
            self._events.add(notice)
        if plan.wake_at is not None:
            outcome.again(min(max(plan.wake_at - time.time(), 0) + 0.01, LONGEST_SLEEP))
        self.queue.add_after(key, outcome.again_in)

    def _seat(self, key: Key) -> Seat | None:
        """None once the object is gone. A new object of the same name starts afresh."""
        obj = self.cache.store.table(kinds.RAY_KINDS[key.kind]).items.get(key[1:])
        uid = obj["metadata"]["uid"] if obj else None
        if (seat := self._seats.get(key)) and seat.uid != uid:
            self._seats.pop(key).close()
        if uid is None:
            self.cache.subscribe(key, set())
            self.queue.add_after(key, None)
            self.metrics.forget(key)
            return None
        return self._seats.get(key) or self._seats.setdefault(key, Seat(uid))

    def _run_errands(self, key: Key, seat: Seat, plan: Plan) -> None:
        wake = functools.partial(self.queue.add, key)
        if seat.follower and (plan.ask is None or plan.ask.attempt != seat.follower.ask.attempt):
            seat.follower.cancel()
            seat.follower = None
        if seat.follower and plan.ask:
            seat.follower.pose(plan.ask)
        elif plan.ask:
            seat.follower = Follower(self.tasks, wake, Dashboard(self.http, self.client, self.config), plan.ask)
        if plan.recording:
            return
        for name in seat.callers.keys() - plan.calls.keys():
            seat.callers.pop(name).cancel()
        for name, call in plan.calls.items():
            if name in seat.callers:
                seat.callers[name].pose(call)
            else:
                seat.callers[name] = Caller(self.tasks, wake, self._sidelines, self.plugins[name], call)
