"""Says whether a workload is ours to act on, and requeues a namespace's workloads when that changes."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import structlog

from rayop.api.leases import SHARED_LEASES
from rayop.cache.store import Reader
from rayop.kinds import KINDS
from rayop.kinds.cron.spec import RAY_CRON_JOB
from rayop.kube.connection.client import Client
from rayop.kube.informer import Informer
from rayop.kube.kinds import Key, dig
from rayop.operator.standby.claim import Claim
from rayop.operator.standby.kuberay import TRIAL_SECONDS, KubeRay
from rayop.operator.standby.leaders import Leaders
from rayop.operator.watching.informed_cache import InformedCache

log = structlog.get_logger()
REVIEW_SECONDS = 1


class _State(NamedTuple):
    claimed: bool = False
    why_not_ours: str = ""
    open_to_new_workloads: bool = False
    on_trial: bool = False


class Standby:
    """Give it a client of its own, so that a claim's renewal never queues behind other writes."""

    def __init__(self, client: Client, cache: InformedCache, installation: str, listed: Sequence[str]) -> None:
        self._client, self._cache, self._installation, self._listed = client, cache, installation, listed
        self._leaders = Leaders()
        self._informer = Informer(client, SHARED_LEASES, "", self._leaders)
        self._kuberay = KubeRay(self._leaders, we_serve_all=not listed)
        self._claims: dict[str, Claim] = {}
        self._renewals: dict[str, asyncio.Task[None]] = {}
        self._states: dict[str, _State] = {}

    def watch(self, tasks: asyncio.TaskGroup) -> None:
        """Call it before the cache is filled. It writes nothing."""
        self._tasks = tasks
        self._cache.observe_workload = self._kuberay.observe
        tasks.create_task(self._informer.run())

    async def begin(self) -> None:
        """Claim what there is before any pass, so that no workload is requeued for it."""
        await self._informer.synced.wait()
        self._kuberay.listening = True
        self._claims = {namespace: self._new_claim(namespace) for namespace in self._wanted()}
        await asyncio.gather(*(claim.take_or_renew() for claim in self._claims.values()))
        for namespace, claim in self._claims.items():
            self._renewals[namespace] = self._tasks.create_task(self._renew(namespace, claim.seconds_to_next_try))
            self._store_state(namespace)
        self._tasks.create_task(self._review_for_ever())

    @property
    def reasons(self) -> dict[str, str]:
        """Why we stand by, for each namespace in which we do."""
        return {namespace: state.why_not_ours for namespace, state in self._states.items() if state.why_not_ours}

    def serves(self, key: Key) -> bool:
        namespace = key.namespace
        if namespace not in self._claims:
            self._claims[namespace] = self._new_claim(namespace)
            self._renewals[namespace] = self._tasks.create_task(self._renew(namespace, 0))
        awaits_kuberay = self._kuberay.may_want_new_workloads(namespace) and self._is_new(key)
        if awaits_kuberay:
            self._kuberay.begin_trial(namespace)
        state = self._review(namespace)
        return state.claimed and not state.why_not_ours and not awaits_kuberay

    def _is_new(self, key: Key) -> bool:
        """A RayCronJob has no status until its first run, so KubeRay's silence about one shows nothing."""
        kind = KINDS[key.kind].kind
        workload = Reader(self._cache.store).get(kind, key.namespace, key.name)
        return kind is not RAY_CRON_JOB and not dig(workload, "status")

    def _wanted(self) -> set[str]:
        """An operator of all namespaces claims only those that have workloads."""
        tables = (self._cache.store.table(row.kind) for row in KINDS.values())
        return set(self._listed) or {namespace for table in tables for namespace, _ in table.items}

    def _new_claim(self, namespace: str) -> Claim:
        """Two operators of all namespaces hear of a new one at once. The one that was installed first gets it."""
        is_later = not self._listed and self._leaders.has_older_rayop(self._installation)
        return Claim(self._client, namespace, self._installation, TRIAL_SECONDS if is_later else 0)

    async def _renew(self, namespace: str, seconds: float) -> None:
        claim = self._claims[namespace]
        while True:
            await asyncio.sleep(seconds)
            await claim.take_or_renew()
            self._review(namespace)
            seconds = claim.seconds_to_next_try

    async def _review_for_ever(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            for namespace in self._claims.keys() - self._wanted():
                self._renewals.pop(namespace).cancel()
                self._states.pop(namespace, None)
                self._kuberay.forget(namespace)
                del self._claims[namespace]
            for namespace in self._claims:
                self._review(namespace)

    def _review(self, namespace: str) -> _State:
        before = self._states.get(namespace)
        state = self._store_state(namespace)
        if before not in (None, state):
            self._cache.requeue(namespace)
        return state

    def _store_state(self, namespace: str) -> _State:
        claim, kuberay = self._claims[namespace], self._kuberay
        why = kuberay.why_it_serves(namespace) or claim.obstacle
        if why != self._states.get(namespace, _State()).why_not_ours:
            if why:
                log.warning("standing by", namespace=namespace, why=why)
            else:
                log.info("no longer standing by", namespace=namespace)
        is_open = not kuberay.may_want_new_workloads(namespace)
        self._states[namespace] = _State(claim.held, why, is_open, kuberay.is_on_trial(namespace) and not why)
        return self._states[namespace]
