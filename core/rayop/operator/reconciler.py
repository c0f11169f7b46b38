"""One pass of one workload: decide from the cache, then carry the plan out. It is the same online and offline."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from rayop.cache.store import Reader
from rayop.config.settings import Config
from rayop.kinds import CLUSTER_TRAITS, KINDS, decide
from rayop.kube.backoff import backoff_seconds
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.kube.runtime import Runtime
from rayop.operator.deliveries import Deliveries
from rayop.operator.polling.tasks import PollingContext, WorkloadPolls
from rayop.operator.watching.cache import Cache
from rayop.operator.writer import TIMER_SLACK_SECONDS, Writer, WriteState
from rayop.plugin.registry import Plugins
from rayop.reconcile.plan import Event, Plan
from rayop.reconcile.signer import Signer
from rayop.reconcile.world import Memo, World
from rayop.sharing.lines import Lines
from rayop.sharing.turns import Standings, Turns
from rayop.workload.record import Record

MAX_REQUEUE_SECONDS = 3600
UNDECIDABLE_RETRY_SECONDS = 2
TRIES_BEFORE_LOSING_TURN = 6
"""A write that has failed this often, over some 7 s, costs its workload its place in line until it succeeds."""
MAX_QUIET_MEMOS = 32
QUIET_SECONDS = 5
"""A memo is half of what is kept for a workload. One that runs and has had no pass for this long can do without."""


class Observer(Protocol):
    """Is told what passes do."""

    def decided(self, key: Key, world: World, plan: Plan) -> None:
        """Called before any of the plan is carried out."""

    def announce(self, event: Event) -> None: ...

    def forget(self, key: Key) -> None:
        """The workload is gone."""


@dataclass
class WorkloadState:
    """What the shell holds for one workload between passes. None of it is needed to be right after a restart."""

    uid: str
    polls: WorkloadPolls
    write_state: WriteState = field(default_factory=WriteState)
    memo: Memo = field(default_factory=dict)
    announced: frozenset[Event] = frozenset()
    failed_passes: int = 0
    trying_since: dict[str, float] = field(default_factory=dict)


@dataclass
class Reconciler:
    config: Config
    plugins: Plugins
    cache: Cache
    queue: WorkQueue
    writer: Writer
    polling: PollingContext
    observer: Observer
    runtime: Runtime
    signer: Signer
    serves: Callable[[Key], bool] = lambda key: True
    """Whether the workload is ours to act on, and not another operator's."""
    lines: Lines = field(default_factory=Lines, init=False)
    _states: dict[Key, WorkloadState] = field(default_factory=dict, init=False)
    _records: dict[Key, dict[str, tuple[str, Record]]] = field(default_factory=dict, init=False)
    """Kept for a suspended job too, which has no other state."""
    _decided_at: OrderedDict[Key, float] = field(default_factory=OrderedDict, init=False)
    """For the workloads that have a memo and wait for nothing. The one that has been quiet longest is first."""

    def __post_init__(self) -> None:
        self._turns = Turns(self.cache.unseen, self.cache.notify, self.queue, self._preview, self._is_stuck, self.lines)
        polling = self.polling
        self._deliveries = Deliveries(self.runtime, polling.repeat_delivery, polling.tell_observer, self.queue.add)
        self._shares_out = any(plugin.declaration.shares_out for plugin in self.plugins)

    @property
    def is_busy(self) -> bool:
        return len(self.queue) > self.config.reconcile_concurrency

    async def reconcile(self, key: Key) -> None:
        """Raises ApiError if an earlier write is still unconfirmed."""
        try:
            await self._run_pass(key)
        finally:
            state = self._states.get(key)
            self._turns.end(key, confirmed=state is None or not state.write_state.unconfirmed)

    async def _run_pass(self, key: Key, after_dry_runs: bool = False) -> None:
        state = self._states.get(key)
        if state and state.write_state.unconfirmed:
            try:
                await self.writer.confirm(state.write_state)
            except ApiError:
                state.trying_since.clear()
                raise
        state = self._sync_state(key)
        if state is None:
            return
        if not self.serves(key):
            state.trying_since.clear()
            self._stand_by(key, state)
            return
        if self.cache.why_undecidable(key.namespace):
            state.trying_since.clear()
            self.queue.add_after(key, UNDECIDABLE_RETRY_SECONDS)
            return
        if self._shares_out and not self._turns.survey():
            self.queue.add(key)
            return
        plan = self._decide(key, state)
        if dry_runs := self.writer.due_dry_runs(plan, state.write_state, retry=not after_dry_runs):
            if after_dry_runs:  # a template changed meanwhile, and other workloads get their turn first
                self.queue.add(key)
            else:
                await self.writer.send_dry_runs(dry_runs, state.write_state)
                await self._run_pass(key, after_dry_runs=True)
            return
        if not self._turns.begin(key, plan.standings):
            return
        self.cache.demand(plan.watches)
        state.polls.update(plan)
        self._deliveries.update(key, plan.deliveries)
        self._announce(plan, state)
        outcome = await self.writer.apply(plan, state.write_state, self.is_busy)
        for event in outcome.events:
            self.observer.announce(event)
        if plan.wake_at is not None:
            until_wake = max(plan.wake_at - self.runtime.now(), 0) + TIMER_SLACK_SECONDS
            outcome.requeue_within(min(until_wake, MAX_REQUEUE_SECONDS))
        self.queue.add_after(key, outcome.requeue_after)
        if _needs_no_state(plan):
            del self._states[key]

    def _stand_by(self, key: Key, state: WorkloadState) -> None:
        """Nothing is written or polled. What the workload holds still counts in its line, but it takes no turn."""
        state.polls.update(Plan())
        self._deliveries.drop(key)
        self.observer.forget(key)
        read = Reader(self.cache.store)
        read.get(KINDS[key.kind].kind, key.namespace, key.name)
        self.cache.subscribe(key, read.topics)
        if self._shares_out:
            self.cache.unseen.add(key)

    def back_off(self, key: Key, max_seconds: float) -> WorkloadState:
        """Requeue a workload whose pass raised."""
        state = self._states.setdefault(key, self._new_state(key, ""))
        state.failed_passes += 1
        pause = backoff_seconds(state.failed_passes, first=1, limit=max_seconds)
        self.queue.add_after(key, pause * self.runtime.uniform(0.5, 1))
        return state

    def world(self, key: Key) -> World:
        """All that the workload's next pass would decide from."""
        state = self._states.get(key) or self._new_state(key, "")
        return World(
            read=Reader(self.cache.store),
            now=self.runtime.now(),
            config=self.config,
            plugins=self.plugins,
            entropy=self.runtime.random_bytes,
            cluster_traits=CLUSTER_TRAITS,
            failures=state.write_state.failures,
            poll_replies=state.polls.poll_replies,
            replies=state.polls.plugin_replies,
            calling=state.polls.calling,
            receipts=self._deliveries.receipts(key),
            dry_run_replies=state.write_state.dry_run_replies,
            lines=self.lines,
            remembered=state.memo,
            signer=self.signer,
            last_trusted=self._records.get(key, {}),
            trying_since=state.trying_since,
        )

    def _decide(self, key: Key, state: WorkloadState) -> Plan:
        world = self.world(key)
        try:
            plan = decide(world, *key)
        finally:
            self.cache.subscribe(key, world.read.topics)
        state.memo = world.kept
        self._drop_quiet_memos(key, plan)
        if world.last_trusted and (not plan.finished or plan.writes):
            self._records[key] = world.last_trusted
        else:
            self._records.pop(key, None)
        state.failed_passes = 0
        self.observer.decided(key, world, plan)
        return plan

    def _drop_quiet_memos(self, decided: Key, plan: Plan) -> None:
        now = self.runtime.monotonic()
        self._decided_at.pop(decided, None)
        if not plan.dormant and not plan.summary.waiting:
            self._decided_at[decided] = now
        while len(self._decided_at) > MAX_QUIET_MEMOS and next(iter(self._decided_at.values())) < now - QUIET_SECONDS:
            key, _ = self._decided_at.popitem(last=False)
            if state := self._states.get(key):
                state.memo = {}

    def _preview(self, key: Key) -> Standings | None:
        state = self._sync_state(key)
        if state is None or self.cache.why_undecidable(key.namespace):
            return None
        world = self.world(key)
        try:
            plan = decide(world, *key)
        except Exception:  # its own pass meets the same fault, and reports it
            return None
        state.memo = {} if plan.dormant else world.kept
        return plan.standings

    def _is_stuck(self, key: Key) -> bool:
        backoffs = self._states[key].write_state.backoffs.values() if key in self._states else ()
        return not self.serves(key) or any(backoff.tries >= TRIES_BEFORE_LOSING_TURN for backoff in backoffs)

    def _announce(self, plan: Plan, state: WorkloadState) -> None:
        """Send the events that the last plan did not have. A pass that only records has not looked at all of them."""
        for event in dict.fromkeys(plan.events):
            if event not in state.announced:
                self.observer.announce(event)
        state.announced = state.announced.union(plan.events) if plan.recording else frozenset(plan.events)

    def _sync_state(self, key: Key) -> WorkloadState | None:
        """Return the workload's state; None once it is gone. A new object of the same name starts afresh."""
        row = KINDS[key.kind]
        table = self.cache.store.table(row.kind)
        item = table.items.get((key.namespace, key.name))
        uid = table.identity(item).uid if item else None
        if uid is None and row.has_remains(Reader(self.cache.store), key.namespace, key.name):
            uid = ""
        if key in self._states and self._states[key].uid != uid:
            self._states.pop(key).polls.close()
        if uid is None:
            self.cache.subscribe(key, set())
            self.queue.add_after(key, None)
            self._records.pop(key, None)
            self._turns.forget(key)
            self._deliveries.outlive(key)
            self.observer.forget(key)
            return None
        if key not in self._states:
            self._states[key] = self._new_state(key, uid)
        return self._states[key]

    def _new_state(self, key: Key, uid: str) -> WorkloadState:
        return WorkloadState(uid, WorkloadPolls(self.polling, functools.partial(self.queue.add, key)))


def _needs_no_state(plan: Plan) -> bool:
    """Nothing is left to write, poll or keep from being announced twice. Most of a long history is like that."""
    return plan.dormant and not (plan.writes or plan.polls or plan.calls or plan.events or plan.recording)
