"""Feeds the store from watches and from our own writes, and wakes the workloads that read what changed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Sequence

import structlog

from rayop.api import kinds
from rayop.cache.store import Name, Reader, Store, Topic, name_of
from rayop.controllers import owning_job
from rayop.kube.client import Client
from rayop.kube.clock import timestamp
from rayop.kube.errors import ApiError
from rayop.kube.informer import Informer
from rayop.kube.kinds import Key, Kind, Obj, version
from rayop.kube.queue import WorkQueue

log = structlog.get_logger()
GLIMPSE = 20
"""How long to believe in an object that no watch reports: a stranger's, met under a name that we wanted."""
STUCK = 180
CROWD = 16
"""A change that wakes more workloads, such as to the queue that they all wait in, must not hold up those that run."""
REST = 0.005
"""Seconds for each of a crowd, before the same thing wakes it again. A pass takes about a fifth of that."""


class Cache:
    def __init__(self, client: Client, queue: WorkQueue, namespaces: Sequence[str]) -> None:
        self.store = Store()
        self.informers: dict[tuple[Kind, str], Informer] = {}
        self._client, self._queue, self._namespaces = client, queue, namespaces or [""]
        self._readers: dict[Topic, set[Key]] = {}
        self._read: dict[Key, set[Topic]] = {}
        self._missed: dict[Topic, bool] = {}
        """For each crowd that rests, whether there has been a change since it was woken."""

    def watch(self, wanted: Iterable[Kind], tasks: asyncio.TaskGroup) -> None:
        for kind in wanted:
            for namespace in self._namespaces if kind.namespaced else [""]:
                if (kind, namespace) not in self.informers:
                    informer = self.informers[kind, namespace] = Informer(self._client, kind, namespace, self)
                    tasks.create_task(informer.run())

    async def filled(self) -> None:
        for informer in list(self.informers.values()):
            await informer.answered.wait()
        while self.blind():
            await asyncio.sleep(0.5)

    async def catch_up(self) -> None:
        """List everything again. A standby's watches may be behind on the last leader's writes."""
        for informer in self.informers.values():
            informer.relist()
        await self.filled()

    def blind(self, namespace: str | None = None) -> str:
        """Why nothing can be decided safely (in that namespace), if a kind that the core needs cannot be listed."""
        refusals = (pair for kind in kinds.REQUIRED for pair in self.store.table(kind).unavailable.items())
        return next((why for where, why in refusals if why and (namespace is None or where in ("", namespace))), "")

    def stuck(self) -> list[str]:
        now = time.monotonic()
        return [informer.kind.resource for informer in self.informers.values() if now - informer.heard > STUCK]

    def subscribe(self, key: Key, topics: set[Topic]) -> None:
        """From now on, wake `key` for these topics and no others."""
        before = self._read.pop(key, set())
        for topic in before - topics:
            self._readers[topic].discard(key)
            if not self._readers[topic]:
                del self._readers[topic]
        for topic in topics - before:
            self._readers.setdefault(topic, set()).add(key)
        if topics:
            self._read[key] = topics

    def _wake(self, topics: list[Topic]) -> None:
        for topic in dict.fromkeys(topics):  # an update names a topic twice: for the old state and for the new
            if len(readers := self._readers.get(topic, ())) > CROWD:
                self._wake_crowd(topic)
            else:
                for key in readers:
                    self._queue.add(key)

    def _wake_crowd(self, topic: Topic) -> None:
        readers = self._readers[topic]
        if (shared := Key(kinds.RAY_CLUSTER.name, *topic[-2:])) in readers:
            self._queue.add(shared)  # the news is its own, however many jobs run on it
        self._missed[topic] = topic in self._missed
        if not self._missed[topic]:
            asyncio.get_running_loop().call_later(REST * len(readers), self._rested, topic)
            for key in readers:
                self._queue.add(key, patient=True)

    def _rested(self, topic: Topic) -> None:
        if self._missed.pop(topic):
            self._wake([topic])

    def saw(self, kind: Kind, obj: Obj) -> None:
        if not (topics := self.store.put(kind, obj)):
            return
        if kind.group == "ray.io" and kind in kinds.WATCHED:
            key = Key(kind.name, *name_of(obj))
            if key not in self._read and not (kind is kinds.RAY_CLUSTER and owning_job(Reader(self.store), obj)):
                self._queue.add(key, patient=True)
        self._wake(topics)

    def lost(self, kind: Kind, obj: Obj) -> None:
        self._drop(kind, name_of(obj), version(obj))

    def _drop(self, kind: Kind, name: Name, at: int) -> None:
        held = self.store.table(kind).items.get(name)
        self._wake(self.store.drop(kind, name, at))
        if held and kind is kinds.RAY_JOB:  # its clusters are on their own from here
            for cluster in Reader(self.store).owned(kinds.RAY_CLUSTER, name[0], held["metadata"]["uid"]):
                self._queue.add(Key(kinds.RAY_CLUSTER.name, *name_of(cluster)))

    def listed(self, kind: Kind, namespace: str, present: set[Name], at: int) -> None:
        for name in [
            name for name in self.store.table(kind).items if namespace in ("", name[0]) and name not in present
        ]:
            self._drop(kind, name, at)
        if topics := self.store.set_unavailable(kind, namespace, ""):
            log.info("available now", resource=kind.resource)
            self._wake(topics)

    def refused(self, kind: Kind, namespace: str, error: ApiError) -> None:
        where = f" in namespace {namespace}" if namespace else ""
        why = f"the operator may not list {kind.resource}{where}: apply the RBAC that `rayop manifests` prints"
        if error.status == 404:
            why = f"the CRD {kind.resource} ({kind.api_version}) is not installed"
        if topics := self.store.set_unavailable(kind, namespace, why):
            (log.error if kind in kinds.REQUIRED else log.warning)("cannot watch", resource=kind.resource, why=why)
            if error.status == 404:
                for name in [name for name in self.store.table(kind).items if namespace in ("", name[0])]:
                    self._drop(kind, name, 2**63)
            self._wake(topics)

    def _informer(self, kind: Kind, namespace: str) -> Informer | None:
        return self.informers.get((kind, "")) or self.informers.get((kind, namespace))

    def absorb(self, kind: Kind, obj: Obj) -> None:
        """Take in the server's reply, so that the next pass knows of our write even if the watch is behind."""
        name, at = name_of(obj), version(obj)
        if (informer := self._informer(kind, name[0])) is None:
            return
        if not kind.selects(obj):
            if kind not in (kinds.POD, kinds.SUBMITTER_POD):
                self._wake(self.store.put(kind, obj))
                asyncio.get_running_loop().call_later(GLIMPSE, self._drop, kind, name, at)
        elif at > informer.version:  # else the watch has shown this state, and perhaps its deletion since
            informer.expect()
            self.saw(kind, obj)

    def deleted(self, kind: Kind, name: Name, uid: str) -> None:
        if (topics := self.store.mark_deleted(kind, name, uid, timestamp(time.time()))) and (
            informer := self._informer(kind, name[0])
        ):
            informer.expect()
        self._wake(topics)

    async def refresh(self, kind: Kind, name: Name) -> None:
        """Ask the server about one object, after a write that showed our copy to be wrong or left it in doubt."""
        if self._informer(kind, name[0]) is None:
            return
        table = self.store.table(kind)
        held = table.items.get(name)
        if obj := await self._client.get(kind, *name):
            self.absorb(kind, obj)
        elif held is not None:
            self._drop(kind, name, table.identity(held)[1])
