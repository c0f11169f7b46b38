"""Feeds the store from watches and from our own writes, and requeues the workloads that read what changed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Sequence

import structlog

from rayop.api import kinds
from rayop.cache.store import Name, Reader, Store, Topic, name_of
from rayop.controllers import REQUIRED, WATCHED, owning_job
from rayop.kube.client import Client
from rayop.kube.clock import timestamp
from rayop.kube.errors import ApiError
from rayop.kube.informer import Informer
from rayop.kube.kinds import Key, Kind, Obj, version
from rayop.kube.queue import WorkQueue
from rayop.operator.subscriptions import Subscriptions

log = structlog.get_logger()
UNWATCHED_TTL_SECONDS = 20
"""How long to keep an object that no watch reports: someone else's, found under a name that we wanted."""
MAX_WATCH_SILENCE_SECONDS = 180
"""After this long with nothing from the server, a watch counts as stuck."""
LAST_VERSION = 2**63


class Cache:
    """The `on_` methods are for its informers. `put_reply`, `mark_deleted` and `refresh` are for the writer."""

    def __init__(self, client: Client, queue: WorkQueue, namespaces: Sequence[str]) -> None:
        self.store = Store()
        self.informers: dict[tuple[Kind, str], Informer] = {}
        self._client, self._queue = client, queue
        self._namespaces = namespaces or [""]
        self._subscriptions = Subscriptions(queue)

    def watch(self, wanted: Iterable[Kind], tasks: asyncio.TaskGroup) -> None:
        for kind in wanted:
            for namespace in self._namespaces if kind.namespaced else [""]:
                if (kind, namespace) not in self.informers:
                    informer = self.informers[kind, namespace] = Informer(self._client, kind, namespace, self)
                    tasks.create_task(informer.run())

    async def wait_until_filled(self) -> None:
        for informer in list(self.informers.values()):
            await informer.synced.wait()
        while self.why_undecidable():
            await asyncio.sleep(0.5)

    async def catch_up(self) -> None:
        """List everything again. A standby's watches may be behind on the last leader's writes."""
        for informer in self.informers.values():
            informer.relist()
        await self.wait_until_filled()

    def why_undecidable(self, namespace: str | None = None) -> str:
        """Why no workload (in that namespace) can be decided: a kind that all of them need cannot be listed."""
        for kind in REQUIRED:
            for where, why in self.store.table(kind).unavailable.items():
                if why and (namespace is None or where in ("", namespace)):
                    return why
        return ""

    def stuck_watches(self) -> list[str]:
        oldest = time.monotonic() - MAX_WATCH_SILENCE_SECONDS
        return [informer.kind.resource for informer in self.informers.values() if informer.last_contact < oldest]

    def subscribe(self, key: Key, topics: set[Topic]) -> None:
        """From now on, requeue `key` for these topics and no others."""
        self._subscriptions.subscribe(key, topics)

    def on_update(self, kind: Kind, obj: Obj) -> None:
        if not (topics := self.store.put(kind, obj)):
            return
        if kind.group == "ray.io" and kind in WATCHED:
            self._enqueue_if_new(kind, obj)
        self._subscriptions.notify(topics)

    def _enqueue_if_new(self, kind: Kind, obj: Obj) -> None:
        """A workload that has had no pass is subscribed to nothing yet."""
        key = Key(kind.name, *name_of(obj))
        if key in self._subscriptions:
            return
        if kind is kinds.RAY_CLUSTER and owning_job(Reader(self.store), obj):
            return
        self._queue.add(key, patient=True)

    def on_delete(self, kind: Kind, obj: Obj) -> None:
        self._drop(kind, name_of(obj), version(obj))

    def on_listed(self, kind: Kind, namespace: str, present: set[Name], list_version: int) -> None:
        for name in self._names(kind, namespace):
            if name not in present:
                self._drop(kind, name, list_version)
        if topics := self.store.set_unavailable(kind, namespace, ""):
            log.info("available now", resource=kind.resource)
            self._subscriptions.notify(topics)

    def on_refused(self, kind: Kind, namespace: str, error: ApiError) -> None:
        crd_missing = error.status == 404
        if crd_missing:
            why = f"the CRD {kind.resource} ({kind.api_version}) is not installed"
        else:
            where = f" in namespace {namespace}" if namespace else ""
            why = f"the operator may not list {kind.resource}{where}: apply the RBAC that `rayop manifests` prints"
        if not (topics := self.store.set_unavailable(kind, namespace, why)):
            return
        report = log.error if kind in REQUIRED else log.warning
        report("cannot watch", resource=kind.resource, why=why)
        if crd_missing:  # its objects went with it
            for name in self._names(kind, namespace):
                self._drop(kind, name, LAST_VERSION)
        self._subscriptions.notify(topics)

    def _names(self, kind: Kind, namespace: str) -> list[Name]:
        return [name for name in self.store.table(kind).items if namespace in ("", name[0])]

    def _drop(self, kind: Kind, name: Name, gone_at_version: int) -> None:
        cached = self.store.table(kind).items.get(name)
        self._subscriptions.notify(self.store.drop(kind, name, gone_at_version))
        if cached and kind is kinds.RAY_JOB:  # its clusters are on their own from here
            for cluster in Reader(self.store).owned(kinds.RAY_CLUSTER, name[0], cached["metadata"]["uid"]):
                self._queue.add(Key(kinds.RAY_CLUSTER.name, *name_of(cluster)))

    def _informer(self, kind: Kind, namespace: str) -> Informer | None:
        return self.informers.get((kind, "")) or self.informers.get((kind, namespace))

    def put_reply(self, kind: Kind, obj: Obj) -> None:
        """Take in the server's reply, so that the next pass knows of our write even if the watch is behind."""
        name, at = name_of(obj), version(obj)
        if (informer := self._informer(kind, name[0])) is None:
            return
        if not kind.selects(obj):
            if kind not in (kinds.POD, kinds.SUBMITTER_POD):
                self._subscriptions.notify(self.store.put(kind, obj))
                asyncio.get_running_loop().call_later(UNWATCHED_TTL_SECONDS, self._drop, kind, name, at)
        elif at > informer.version:  # else the watch has shown this state, and perhaps its deletion since
            informer.expect_event()
            self.on_update(kind, obj)

    def mark_deleted(self, kind: Kind, name: Name, uid: str) -> None:
        """The server accepted our delete. The watch will say when the object is gone."""
        topics = self.store.mark_deleted(kind, name, uid, timestamp(time.time()))
        if topics and (informer := self._informer(kind, name[0])):
            informer.expect_event()
        self._subscriptions.notify(topics)

    async def refresh(self, kind: Kind, name: Name) -> None:
        """Ask the server about one object, after a write that showed our copy to be wrong or left it in doubt."""
        if self._informer(kind, name[0]) is None:
            return
        table = self.store.table(kind)
        cached = table.items.get(name)
        if obj := await self._client.get(kind, *name):
            self.put_reply(kind, obj)
        elif cached is not None:
            self._drop(kind, name, table.identity(cached)[1])
