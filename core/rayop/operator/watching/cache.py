"""Feeds the store from watches and from our own writes, and requeues the workloads that read what changed."""

from __future__ import annotations

from typing import Protocol

from rayop.api import kinds, names
from rayop.cache.store import Reader, Store, name_of
from rayop.cache.tables import Name, Topic
from rayop.kinds import KINDS, REQUIRED, WATCHED, owning_job
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Key, Kind, Obj, deleting, version
from rayop.kube.queue import WorkQueue
from rayop.kube.runtime import REAL, Runtime
from rayop.kube.transport import Transport
from rayop.operator.watching.subscriptions import Subscriptions

UNWATCHED_TTL_SECONDS = 20
"""How long to keep an object that no watch reports: someone else's, found under a name that we wanted."""


class Watch(Protocol):
    version: int
    """Every change up to this resourceVersion has been delivered."""

    def expect_event(self) -> None: ...


class Cache:
    """The `on_` methods are for its watches. `put_reply`, `mark_deleted` and `refresh` are for the writer."""

    def __init__(self, transport: Transport, queue: WorkQueue, runtime: Runtime = REAL) -> None:
        self.store = Store()
        self.watches: dict[tuple[Kind, str], Watch] = {}
        """By kind and namespace. An empty namespace stands for all."""
        self.unseen: set[Key] = set()
        """The workloads that nothing has decided on yet."""
        self._transport, self._queue, self._runtime = transport, queue, runtime
        self._subscriptions = Subscriptions(queue, runtime)

    def why_undecidable(self, namespace: str | None = None) -> str:
        """Why no workload (in that namespace) can be decided: a kind that all of them need cannot be listed."""
        for kind in REQUIRED:
            for where, why in self.store.table(kind).unavailable.items():
                if why and (namespace is None or where in ("", namespace)):
                    return why
        return ""

    def demand(self, wanted: set[Kind]) -> None:
        """Start the watches that a plan asks for. This cache has all its watches from the start."""

    def subscribe(self, key: Key, topics: set[Topic]) -> None:
        """From now on, requeue `key` for these topics and no others."""
        self.unseen.discard(key)
        self._subscriptions.subscribe(key, topics)

    def notify(self, topics: list[Topic]) -> None:
        """Requeue the workloads that read something outside the store, which has changed."""
        self._subscriptions.notify(topics)

    def on_update(self, kind: Kind, obj: Obj) -> None:
        if not (topics := self.store.put(kind, obj)):
            return
        if kind.group == "ray.io" and kind in WATCHED:
            self._enqueue_if_new(kind, obj)
        elif kind is kinds.POD and deleting(obj) and names.HEAD_FINALIZER in obj["metadata"].get("finalizers", ()):
            meta = obj["metadata"]  # its job and its cluster may both be gone
            self._queue.add(Key(kinds.RAY_CLUSTER.name, meta["namespace"], meta["labels"].get(names.CLUSTER, "")))
        self._subscriptions.notify(topics)

    def _enqueue_if_new(self, kind: Kind, obj: Obj) -> None:
        """A workload that has had no pass is subscribed to nothing yet."""
        key = Key(kind.name, *name_of(obj))
        if key in self._subscriptions:
            return
        if kind is kinds.RAY_CLUSTER and (job := owning_job(Reader(self.store), obj)):
            self._enqueue_if_new(kinds.RAY_JOB, job)  # it may wait in the background, from before its cluster was seen
            return
        self.unseen.add(key)
        if self._is_history(kind, obj):
            self._queue.add_to_background(key)
        else:
            self._queue.add(key, patient=True)

    def _is_history(self, kind: Kind, obj: Obj) -> bool:
        """It has ended and left no cluster, so no one is likely to be waiting for its pass."""
        if not KINDS[kind.name].has_ended(obj) or deleting(obj):
            return False
        meta = obj["metadata"]
        return not Reader(self.store).owned(kinds.RAY_CLUSTER, meta["namespace"], meta["uid"])

    def on_delete(self, kind: Kind, obj: Obj) -> None:
        self._drop(kind, name_of(obj), version(obj))

    def _drop(self, kind: Kind, name: Name, gone_at_version: int) -> None:
        table = self.store.table(kind)
        cached = table.items.get(name)
        self._subscriptions.notify(self.store.drop(kind, name, gone_at_version))
        if cached and kind is kinds.RAY_JOB:  # its clusters are on their own from here
            for cluster in Reader(self.store).owned(kinds.RAY_CLUSTER, name[0], table.identity(cached).uid):
                self._queue.add(Key(kinds.RAY_CLUSTER.name, *name_of(cluster)))

    def _watch_of(self, kind: Kind, namespace: str) -> Watch | None:
        return self.watches.get((kind, "")) or self.watches.get((kind, namespace))

    def put_reply(self, kind: Kind, obj: Obj) -> None:
        """Take in the server's reply, so that the next pass knows of our write even if the watch is behind."""
        name, at = name_of(obj), version(obj)
        if (watch := self._watch_of(kind, name[0])) is None:
            return
        if not kind.selects(obj):
            if kind not in (kinds.POD, kinds.SUBMITTER_POD):
                self._subscriptions.notify(self.store.put(kind, obj))
                self._runtime.call_later(UNWATCHED_TTL_SECONDS, self._drop, kind, name, at)
        elif at > watch.version:  # else the watch has shown this state, and perhaps its deletion since
            watch.expect_event()
            self.on_update(kind, obj)

    def mark_deleted(self, kind: Kind, name: Name, uid: str) -> None:
        """The server accepted our delete. The watch will say when the object is gone."""
        topics = self.store.mark_deleted(kind, name, uid, timestamp(self._runtime.now()))
        if topics and (watch := self._watch_of(kind, name[0])):
            watch.expect_event()
        self._subscriptions.notify(topics)

    async def refresh(self, kind: Kind, name: Name) -> None:
        """Ask the server about one object, after a write that showed our copy to be wrong or left it in doubt."""
        if self._watch_of(kind, name[0]) is None:
            return
        table = self.store.table(kind)
        cached = table.items.get(name)
        if obj := await self._transport.get(kind, *name):
            self.put_reply(kind, obj)
        elif cached is not None:
            self._drop(kind, name, table.identity(cached)[1])
