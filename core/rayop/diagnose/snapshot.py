"""What this user may see of a cluster, listed once into a Store. A kind that is forbidden or absent is no error."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

from rayop.api import kinds
from rayop.api.leases import RAYOP_HOLDER, SHARED_LEASE, holder
from rayop.cache.store import Reader, Store
from rayop.config.settings import Config
from rayop.diagnose.findings import Finding
from rayop.errors import UserError
from rayop.kinds import CLUSTER_TRAITS, KINDS
from rayop.kube.clock import epoch
from rayop.kube.connection.client import Client
from rayop.kube.connection.credentials import Credentials
from rayop.kube.errors import ApiError, NoCluster
from rayop.kube.kinds import Kind, Obj, dig
from rayop.kube.lease import LEASE
from rayop.kube.runtime import REAL
from rayop.plugin.registry import Plugins
from rayop.reconcile.world import World

WARNINGS = Kind.events("type=Warning")
ALWAYS_LISTED = (*(row.kind for row in KINDS.values()), kinds.POD, kinds.SUBMITTER_POD, kinds.JOB, *kinds.POD_DEFAULTS)
MAX_CLOCK_SKEW_SECONDS = 30


@contextlib.asynccontextmanager
async def connect(kubeconfig: str | None, context: str | None) -> AsyncIterator[Client]:
    """Whatever goes wrong with the connection ends as a UserError."""
    try:
        async with Client(Credentials(kubeconfig, context), in_flight=16) as client:
            yield client
    except NoCluster as error:
        raise UserError(str(error)) from None
    except ApiError as error:
        fix = "log in again" if error.status == 401 else "check --context and --kubeconfig"
        raise UserError(f"cannot read the cluster: {error.message}: {fix}") from None


@dataclass
class Snapshot:
    config: Config
    plugins: Plugins
    now: float = field(default_factory=REAL.now)
    store: Store = field(default_factory=Store)
    forbidden: set[Kind] = field(default_factory=set)
    absent: set[Kind] = field(default_factory=set)
    partial: set[Kind] = field(default_factory=set)
    """Listed in one namespace only, where all were wanted."""
    quick: bool = False
    """For figures over thousands of workloads, which may be a moment old: see `Client.pages`."""

    @functools.cached_property
    def read(self) -> Reader:
        """One for all, so that each object is unpacked once."""
        return Reader(self.store)

    def world(self) -> World:
        return World(self.read, self.now, self.config, self.plugins, os.urandom, CLUSTER_TRAITS)

    def knows(self, kind: Kind) -> bool:
        return kind not in self.forbidden and kind not in self.absent

    def unchecked(self, about: str, *needed: Kind) -> Finding | None:
        """What to say in place of a check's result, if this user may not list a kind that it rests on."""
        hidden = sorted({kind.resource for kind in needed if kind in self.forbidden})
        return Finding("note", about, f"not checked: you may not list {', '.join(hidden)}") if hidden else None

    async def take(self, client: Client, namespace: str, extra: Iterable[Kind] = ()) -> None:
        """With no namespace, all. A queue spans namespaces, so schedulers' objects are listed in all if allowed."""
        owned = {kind for plugin in self.plugins for kind in plugin.declaration.owns} | {LEASE}
        plugin_kinds = {kind for plugin in self.plugins for kind in plugin.kinds}
        shared = {LEASE, *(kind for kind in plugin_kinds if kind.namespaced and kind.group)}
        wanted = {*ALWAYS_LISTED, *extra, *shared, *plugin_kinds}
        lists = (self._list(client, kind, namespace, everywhere=kind in owned | shared) for kind in wanted)
        for error in await asyncio.gather(*lists, return_exceptions=True):
            if error:
                raise error
        self.now = REAL.now()  # the replies have set the clock

    async def _list(self, client: Client, kind: Kind, namespace: str, everywhere: bool) -> None:
        try:
            async for page in client.pages(kind, "" if everywhere else namespace, self.quick):
                for obj in page["items"]:
                    self.store.put(kind, obj)
        except ApiError as error:
            if error.status == 403 and everywhere and namespace:
                self.partial.add(kind)
                await self._list(client, kind, namespace, everywhere=False)
                return
            if error.status == 403:
                self.forbidden.add(kind)
            elif error.status == 404:
                self.absent.add(kind)
            else:
                raise
            self.store.set_unavailable(kind, "", error.message, absent=error.status == 404)

    def operator_leases(self) -> list[Obj]:
        """rayop's and KubeRay's, held or not."""
        return [
            lease
            for lease in self.read.everywhere(LEASE)
            if lease["metadata"]["name"] == SHARED_LEASE or holder(lease).startswith(RAYOP_HOLDER)
        ]

    def held(self, lease: Obj) -> bool:
        expires = epoch(dig(lease, "spec.renewTime")) + dig(lease, "spec.leaseDurationSeconds", 0)
        return bool(holder(lease)) and self.now < expires + MAX_CLOCK_SKEW_SECONDS


def title(obj: Obj) -> str:
    return f"{obj['kind']} {obj['metadata']['namespace']}/{obj['metadata']['name']}"
