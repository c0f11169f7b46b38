"""An API server in memory, and an operator that takes one step when it is told to."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence

from rayop.api import kinds
from rayop.cache.store import Store, name_of
from rayop.config.settings import Config
from rayop.kinds import KINDS, WATCHED
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key, Obj
from rayop.kube.queue import WorkQueue
from rayop.offline.polling import MemoryDashboard, Repetitions, Respond, call_plugin, refuse_connection
from rayop.offline.runtime import ManualRuntime, run
from rayop.offline.server import ApiServer
from rayop.offline.transport import Crash, MemoryTransport, MemoryWatch
from rayop.operator.plugin_loops import tell
from rayop.operator.polling.tasks import PollingContext
from rayop.operator.reconciler import Reconciler
from rayop.operator.watching.cache import Cache
from rayop.operator.writer import Writer
from rayop.plugin.events import WorkloadEvent
from rayop.plugin.registry import Plugins
from rayop.reconcile.plan import Event, Plan, Write
from rayop.reconcile.signer import Signer
from rayop.reconcile.world import World
from rayop.sharing.lines import Lines

START = 1_800_000_000
MAX_OVERLAPPING_PASSES = 16


class OfflineCluster:
    """Nothing happens by itself: no time passes, no pod starts, and no scheduler, garbage collector or Ray answers.

    Watches report each change at once, and no write is put off. With `delays`, watches wait for `deliver`, and a write
    that may wait does so until the clock has moved."""

    def __init__(self, config: Config, plugins: Plugins, delays: bool = False) -> None:
        self.config, self.plugins, self._delays = config, plugins, delays
        self._kinds = list(dict.fromkeys([*WATCHED, *(kind for plugin in plugins for kind in plugin.kinds)]))
        self.runtime = ManualRuntime(START, seed=0)
        self.server = ApiServer(self.runtime)
        self.server.watchers.append(self._changed)
        self.transport = MemoryTransport(self.server, [*self._kinds, kinds.SECRET])
        self.dashboards: Respond = refuse_connection
        self.events: list[Event] = []
        self.plans: dict[Key, Plan] = {}
        """Each workload's latest."""
        self.observer_errors: list[str] = []
        self.signer = Signer(b"offline")
        self.restart()

    @property
    def now(self) -> float:
        return self.runtime.now()

    @property
    def store(self) -> Store:
        """What the operator believes."""
        return self._cache.store

    @property
    def lines(self) -> Lines:
        return self._reconciler.lines

    def restart(self) -> None:
        """Start a new operator, which knows only what it lists."""
        runtime = self.runtime
        self.polls, self.calls, self.deliveries = Repetitions(runtime), Repetitions(runtime), Repetitions(runtime)
        self._queue = WorkQueue(1, 1, runtime)
        self._cache = Cache(self.transport, self._queue, runtime)
        self._watches: dict[tuple[str, str], list[MemoryWatch]] = defaultdict(list)
        for kind in self._kinds:
            watch = self._cache.watches[kind, ""] = MemoryWatch(self.server, kind, self._cache)
            self._watches[kind.api_version, kind.name].append(watch)
        polling = PollingContext(
            runtime,
            repeat_poll=self.polls.start,
            repeat_call=self.calls.start,
            new_dashboard=lambda: MemoryDashboard(self.dashboards, self.transport),
            call_plugin=lambda name, call: call_plugin(self.plugins[name], call),
            repeat_delivery=self.deliveries.start,
            tell_observer=self._tell_observer,
        )
        writer = Writer(self.transport, self._cache, runtime, self.write_failed, defer=self._delays)
        self._reconciler = Reconciler(
            self.config, self.plugins, self._cache, self._queue, writer, polling, self, runtime, self.signer
        )

    def deliver(self, late: Collection[str] = ()) -> None:
        """Let the watches catch up, except those of the kinds named."""
        for (_, kind), watches in self._watches.items():
            if kind not in late:
                for watch in watches:
                    watch.deliver()

    def workloads(self) -> list[Key]:
        """Every Ray object, oldest first."""
        return [Key(obj["kind"], *name_of(obj)) for obj in self.server.objects.values() if obj["kind"] in KINDS]

    def doubt_all(self) -> None:
        """Any workload might now be decided otherwise, though nothing that it read has changed."""
        self._queue.woken.update(self.workloads())

    def take_requeued(self) -> list[Key]:
        """Empty the work queue: these are the workloads that the operator would now give a pass."""
        self.runtime.advance(0)
        keys = []
        while len(self._queue):
            keys.append(key := run(self._queue.take()))
            self._queue.done(key)
        return sorted(keys)

    def reconcile(self, key: Key) -> Plan:
        """Run one pass, and return its plan. If a fault of the transport kills the operator, a new one starts."""
        self.plans[key] = Plan()
        try:
            run(self._reconciler.reconcile(key))
        except Crash:
            self.restart()
        return self.plans[key]

    def reconcile_together(self, keys: Sequence[Key]) -> list[Plan]:
        """Run a pass of each, as a real operator does: a pass starts while earlier ones wait for their first write."""
        for start in range(0, len(keys), MAX_OVERLAPPING_PASSES):
            self._overlap(list(keys[start : start + MAX_OVERLAPPING_PASSES]))
        return [self.plans[key] for key in keys]

    def _overlap(self, waiting: list[Key]) -> None:
        def start_the_rest() -> None:
            while waiting:
                self.reconcile(waiting.pop(0))

        self.transport.meanwhile = start_the_rest
        try:
            start_the_rest()
        finally:
            self.transport.meanwhile = None

    def settle(self, key: Key, passes: int = 2000) -> Plan:
        """Run passes until one sends no write, and return its plan."""
        for _ in range(passes):
            writes = self.transport.writes
            plan = self.reconcile(key)
            if self.transport.writes == writes:
                return plan
        raise RuntimeError(f"{key.kind} {key.name} is still writing after {passes} passes: {plan.writes[0]}")

    def world(self, key: Key) -> World:
        """What the workload's next pass would decide from."""
        return self._reconciler.world(key)

    def decided(self, key: Key, world: World, plan: Plan) -> None:
        self.plans[key] = plan

    def announce(self, event: Event) -> None:
        """What holds for a while is listed once, even if it comes back. What a write did is listed each time."""
        standing = any(event in plan.events for plan in self.plans.values())
        if not (standing and event in self.events):
            self.events.append(event)

    def forget(self, key: Key) -> None:
        """The workload is gone. Nothing is kept here that would have to go with it."""

    def write_failed(self, write: Write, error: ApiError) -> None:
        """The operator would log it. Here the event is enough."""

    async def _tell_observer(self, name: str, event: WorkloadEvent) -> bool:
        if error := asyncio.run(tell(self.plugins[name], event)):
            self.observer_errors.append(f"plugin {name}: on_event failed: {error}")
        return not error

    def _changed(self, obj: Obj, gone: bool) -> None:
        for watch in self._watches.get((obj["apiVersion"], obj["kind"]), ()):
            watch.record(obj, gone)
            if not self._delays:
                watch.deliver()
