"""The cache of a running operator: it starts the informers, and notes which kinds they cannot list."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

import structlog

from rayop.cache.store import NOT_LISTED_YET, Reader, name_of
from rayop.cache.tables import Name
from rayop.kinds import KINDS, REQUIRED
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.informer import Informer, Rewound
from rayop.kube.kinds import Key, Kind, Obj, version
from rayop.kube.queue import WorkQueue
from rayop.operator.watching.cache import Cache

log = structlog.get_logger()
MAX_WATCH_SILENCE_SECONDS = 180
"""After this long with nothing from the server, a watch counts as stuck."""
LAST_VERSION = 2**63
MAX_ERROR_CHARS = 500


class InformedCache(Cache):
    def __init__(self, client: Client, queue: WorkQueue, namespaces: Sequence[str]) -> None:
        super().__init__(client, queue)
        self.informers: dict[tuple[Kind, str], Informer] = {}
        self.observe_workload: Callable[[Obj], None] = lambda workload: None
        """Sees each state of each Ray object whole, before the store strips it."""
        self._client, self._namespaces = client, namespaces or [""]
        self._on_demand: dict[Kind, asyncio.TaskGroup] = {}

    def watch(self, wanted: Iterable[Kind], tasks: asyncio.TaskGroup) -> None:
        for kind in wanted:
            for namespace in self._namespaces if kind.namespaced else [""]:
                if (kind, namespace) not in self.informers:
                    informer = Informer(self._client, kind, namespace, self, managed_fields=_is_observed(kind))
                    self.informers[kind, namespace] = self.watches[kind, namespace] = informer
                    tasks.create_task(informer.run())

    def watch_on_demand(self, kinds: Iterable[Kind], tasks: asyncio.TaskGroup) -> None:
        """A kind whose CRD is missing is asked for again and again, so these are left until a workload needs them."""
        for kind in kinds:
            self._on_demand[kind] = tasks
            for namespace in self._namespaces:
                self.store.set_unavailable(kind, namespace, NOT_LISTED_YET)

    def demand(self, wanted: set[Kind]) -> None:
        for kind in wanted & self._on_demand.keys():
            self.watch([kind], self._on_demand.pop(kind))

    async def wait_until_filled(self) -> None:
        for informer in list(self.informers.values()):
            # No decision uses an unavailable kind, and its list may hang. A new list makes it available again.
            if not Reader(self.store).unavailable(informer.kind, informer.namespace):
                await informer.synced.wait()
        while self.why_undecidable():
            await asyncio.sleep(0.5)

    async def catch_up(self) -> None:
        """List everything again. A standby's watches may be behind on the last leader's writes."""
        for informer in self.informers.values():
            informer.relist()
        await self.wait_until_filled()

    def stuck_watches(self) -> list[str]:
        oldest = time.monotonic() - MAX_WATCH_SILENCE_SECONDS
        return [informer.kind.resource for informer in self.informers.values() if informer.last_contact < oldest]

    def requeue(self, namespace: str) -> None:
        """Give each workload of the namespace a pass."""
        for row in KINDS.values():
            for name in self._names(row.kind, namespace):
                if (key := Key(row.kind.name, *name)) in self._subscriptions:
                    self._queue.add(key, patient=True)
                elif workload := Reader(self.store).get(row.kind, *name):
                    self._enqueue_if_new(row.kind, workload)

    def on_update(self, kind: Kind, obj: Obj) -> None:
        self._check_not_rewound(kind, obj)
        if _is_observed(kind):
            self.observe_workload(obj)
        super().on_update(kind, obj)

    def _check_not_rewound(self, kind: Kind, obj: Obj) -> None:
        """A restored etcd may have moved past our version, or been told to jump ahead. Then only an object shows it."""
        table, name = self.store.table(kind), name_of(obj)
        if name in table.items and (watch := self._watch_of(kind, name[0])):
            held = table.identity(table.items[name]).version
            if version(obj) < held <= watch.version:
                raise Rewound(f"{kind.name} {name[1]} went back from resourceVersion {held} to {version(obj)}")

    def on_listed(self, kind: Kind, namespace: str, present: set[Name], list_version: int) -> None:
        self.store.table(kind).served = self._client.served(kind)
        for name in self._names(kind, namespace):
            if name not in present:
                self._drop(kind, name, list_version)
        if topics := self.store.set_unavailable(kind, namespace, ""):
            log.info("available now", resource=kind.resource)
            self._subscriptions.notify(topics)

    def on_refused(self, kind: Kind, namespace: str, error: ApiError) -> None:
        crd_missing = error.status == 404
        where = f" in namespace {namespace}" if namespace else ""
        if crd_missing:
            why = f"the CRD {kind.resource} ({kind.api_version}) is not installed"
        elif error.status == 403:
            why = f"the operator may not list {kind.resource}{where}: apply the RBAC that `rayop manifests` prints"
        elif self.store.table(kind).unavailable.get(namespace) not in (None, "", NOT_LISTED_YET):
            return  # such an error's text may differ each time, and each change would requeue its readers
        else:
            why = f"the API server cannot list {kind.resource}{where}: {error.message[:MAX_ERROR_CHARS]}"
        if not (topics := self.store.set_unavailable(kind, namespace, why, absent=crd_missing)):
            return
        report = log.error if kind in REQUIRED else log.warning
        report("cannot watch", resource=kind.resource, why=why)
        if crd_missing:  # its objects went with it
            for name in self._names(kind, namespace):
                self._drop(kind, name, LAST_VERSION)
        self._subscriptions.notify(topics)

    def _names(self, kind: Kind, namespace: str) -> list[Name]:
        return [name for name in self.store.table(kind).items if namespace in ("", name[0])]


def _is_observed(kind: Kind) -> bool:
    return kind.group == "ray.io"
