"""The operator's shell, reduced to what can go wrong with it: late watches, failed writes, lost replies, restarts."""

from collections import deque
from types import SimpleNamespace

from rayop.api import kinds
from rayop.cache.store import Store, name_of
from rayop.controllers.job.polls import JOB_POLL
from rayop.kube.clock import timestamp
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key, version
from rayop.offline import OfflineCluster, address, over_the_wire
from rayop.operator.dashboard import Dashboard
from rayop.operator.pollers.job import JobPoller
from rayop.reconcile.plan import Failure


class Conversation(Dashboard):
    """The real dashboard client, with the simulated Ray in place of HTTP."""

    def __init__(self, ray):
        super().__init__(None, SimpleNamespace(fence=lambda: None), None)
        self.ray, self.poller = ray, JobPoller(self)

    async def call(self, address, method, path, body=None, *, expected):
        return self.ray(address.service, method, path, body)

    def answer(self, ask):
        try:
            self.poller.poll(ask).send(None)
        except StopIteration as done:
            return done.value
        raise AssertionError("nothing here waits")


class Shell(OfflineCluster):
    """`objects` is the truth. `store` is what the operator believes."""

    foreground = True

    def __init__(self, config, plugins, ray):
        super().__init__(config, plugins)
        self.ray, self.writes = ray, 0
        self.restart()

    def restart(self):
        self.store, self.answers, self.failures, self.asks, self.memos = Store(), {}, {}, {}, {}
        self.backlog = {kind: deque() for kind in self.kinds}
        self.watched_to = dict.fromkeys(self.kinds, 0)
        for obj in sorted(self.objects.values(), key=version):
            self.show(obj)
        self.deliver()

    def remove(self, obj):
        gone = self.objects.pop(address(obj))
        self.show({**gone, "metadata": {**gone["metadata"], "resourceVersion": str(next(self._versions))}}, gone=True)

    def show(self, obj, gone=False):
        for kind in self.kinds:
            if kind.name == obj["kind"] and kind.api_version == obj["apiVersion"] and kind.selects(obj):
                self.backlog[kind].append((obj, gone))

    def deliver(self, replace=()):
        """Let the watches catch up, except those of the kinds named."""
        for kind, events in self.backlog.items():
            while events and kind.name not in replace:
                obj, gone = events.popleft()
                self.watched_to[kind] = version(obj)
                if gone:
                    self.store.drop(kind, name_of(obj), version(obj))
                else:
                    self.store.put(kind, over_the_wire(obj))

    def workloads(self):
        return [Key(kind.name, *name) for kind in kinds.RAY_KINDS.values() for name in self.store.table(kind).items]

    def run_pass(self, key, fault=None, at=0):
        """`fault` strikes write number `at`: it is refused, its reply is lost, or the operator dies just after it."""
        plan = self.decide(key)
        self._pose(key, plan.polls.get(JOB_POLL))
        self.failures[key] = []
        blocked = False
        staged = sum(map(len, plan.stages))
        for number, write in enumerate(plan.writes):
            if blocked and number < staged:
                continue
            striking = fault if number == at else None
            self.writes += 1
            try:
                if striking == "refused":
                    raise ApiError(403, "refused")
                self.apply(write)
                if striking == "crash":
                    return self.restart()
                if striking == "lost":
                    raise ApiError(0, "no answer")
            except ApiError as error:
                blocked = True
                if error.status in (0, 403):
                    self.failures[key].append(Failure(write, error.message))
                if error.status != 403:
                    self._look_up(write)
            else:
                self._take_reply(write)
        return plan

    def _take_reply(self, write):
        name = (write.owner.namespace, write.name)
        if write.verb == "delete":
            self.store.mark_deleted(write.kind, name, write.body["preconditions"]["uid"], timestamp(self.now))
        else:
            self._look_up(write)

    def _look_up(self, write):
        kind, name = write.kind, (write.owner.namespace, write.name)
        if kind not in self.backlog:
            return
        if (obj := self.objects.get((kind.api_version, kind.name, *name))) is None:
            self.store.drop(kind, name)
        elif version(obj) > self.watched_to[kind] or not kind.selects(obj):
            self.store.put(kind, over_the_wire(obj))

    def _pose(self, key, ask):
        if ask is None or (key in self.asks and self.asks[key][0].subject != ask.subject):
            self.asks.pop(key, None)
            self.answers.pop(key, None)
        if ask:
            self.asks[key] = ask, self.asks[key][1] if key in self.asks else Conversation(self.ray)

    def ask_ray(self):
        for key, (ask, conversation) in self.asks.items():
            self.answers[key] = conversation.answer(ask)
