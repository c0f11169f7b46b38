"""Starts the operator and stops it. Every task is in one group, so none can die unnoticed: the process ends with it."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import importlib
import linecache
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import structlog
from prometheus_client import generate_latest

from rayop.api import names
from rayop.api.leases import SHARED_LEASE
from rayop.cache.store import Reader
from rayop.config.settings import Config, remarks
from rayop.errors import UserError
from rayop.kinds import on_demand_kinds, watched_kinds
from rayop.kube.connection.client import Client
from rayop.kube.connection.credentials import Credentials
from rayop.kube.errors import NoCluster
from rayop.kube.informer import Rewound
from rayop.kube.lease import Lease
from rayop.kube.queue import WorkQueue
from rayop.operator.guard import HookGuard
from rayop.operator.loop import Loop
from rayop.operator.monitoring import endpoints, logs
from rayop.operator.monitoring.metrics import Metrics
from rayop.operator.polling import http_dashboard
from rayop.operator.signing_key import load_signer
from rayop.operator.standby.namespaces import Standby
from rayop.operator.watching.informed_cache import InformedCache
from rayop.plugin.registry import Plugins, activate
from rayop.workload.admit.selection import plugins_in_use

log = structlog.get_logger()
DRAIN_SECONDS = 3
DNS_THREADS = 64
CLAIMS_IN_FLIGHT = 16


class Stop(Exception):
    """Ends the task group, and the process with this exit code."""

    def __init__(self, code: int) -> None:
        self.code = code


def lease_name(config: Config) -> str:
    """With no list of namespaces it is KubeRay's, so that the two never write at once."""
    if config.leader_election_id:
        return config.leader_election_id
    if config.watch_namespace:
        return f"rayop-{names.digest(sorted(set(config.watch_namespace)))}"
    return SHARED_LEASE


def run(config: Config, kubeconfig: str | None = None, context: str | None = None) -> int:
    logs.configure(config)
    guard = HookGuard(config.hook_deadline_seconds)
    plugins = activate(config, guard)
    active = {
        "edit": plugins.edit,
        "admission": ",".join(plugins.admissions) or None,
        "default": plugins.default or None,
        "placement": plugins.enabled,
        "observers": plugins.observers,
    }
    log.info("starting", version=version("rayop"), plugins=active, namespaces=config.watch_namespace or "all")
    for error in plugins.broken.values():
        effect = "its events are kept for it" if error.plugin in plugins.observers else "its workloads are held"
        log.error(f"plugin failed to load: {effect}", plugin=error.plugin, error=str(error))
    for remark in [*remarks(config, os.environ), *(warning for plugin in plugins for warning in plugin.warnings)]:
        log.warning(remark)
    _settle_memory()
    factory: Callable[[], asyncio.AbstractEventLoop] | None = None
    with contextlib.suppress(ImportError):
        from uvloop import new_event_loop as factory
    with asyncio.Runner(loop_factory=factory) as runner:
        try:
            return runner.run(_operate(config, plugins, guard, Credentials(kubeconfig, context)))
        except NoCluster as error:
            raise UserError(str(error)) from None


def _settle_memory() -> None:
    linecache.clearcache()  # the sources in which pydantic found the fields' docstrings
    importlib.invalidate_caches()  # the index of all installed distributions, from finding the plugins
    # The cache is millions of small objects with no cycles: walking it on the usual schedule would only cost time.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


async def _operate(config: Config, plugins: Plugins, guard: HookGuard, credentials: Credentials) -> int:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(DNS_THREADS))
    queue = WorkQueue(config.reconcile_concurrency, 4 * config.reconcile_concurrency)
    await credentials.refresh()  # while a signal still ends the process: a login may wait for its user
    ready, stopping = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        with contextlib.suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with (
        Client(credentials, qps=config.qps, burst=config.burst) as client,
        Client(credentials) as lease_client,
        Client(credentials, in_flight=CLAIMS_IN_FLIGHT) as claim_client,
        http_dashboard.session() as http,
    ):
        cache = InformedCache(client, queue, config.watch_namespace)
        metrics = Metrics(cache, queue, config.enable_metrics)
        queue.round_trip = lambda: client.round_trip
        client.observe, guard.observe = metrics.observe_request, metrics.observe_hook
        lease_namespace = config.leader_election_namespace or credentials.namespace
        lease = Lease(lease_client, lease_namespace, lease_name(config))
        standby = Standby(claim_client, cache, f"{lease_namespace}/{lease_name(config)}", config.watch_namespace)

        renewing: list[asyncio.Task[None]] = []

        async def lead(tasks: asyncio.TaskGroup) -> None:
            if config.enable_leader_election:
                standby.watch(tasks)
                await lease.observe()
            await _fill_cache(cache, config, plugins, guard, tasks)
            ready.set()
            log.info("ready")
            if config.enable_leader_election:
                client.fence = claim_client.fence = lease.fence
                await lease.acquire()
                renewing.append(tasks.create_task(renew_lease()))
                if lease.others_may_have_led:
                    await cache.catch_up()
                await standby.begin()
            metrics.leading = True
            signer = await load_signer(client, cache.store, lease_namespace, f"{lease_name(config)}-key")
            serves = standby.serves if config.enable_leader_election else lambda key: True
            await Loop(config, plugins, client, http, queue, cache, metrics, tasks, signer, serves).run()

        async def renew_lease() -> None:
            log.error("lost the lease", why=await lease.hold())
            raise Stop(1)

        code = 0
        async with endpoints.serve(_pages(config, cache, metrics, standby, ready)):
            try:
                async with asyncio.TaskGroup() as tasks:
                    leading = tasks.create_task(lead(tasks))
                    await stopping.wait()
                    leading.cancel()
                    if await _drain(queue):
                        for task in renewing:
                            task.cancel()
                        await lease.release()
                    raise Stop(0)
            except* Stop as stops:
                code = max(stop.code for stop in stops.exceptions if isinstance(stop, Stop))
            except* Rewound as rewound:
                log.error("etcd was restored, so the operator must start again", why=str(rewound.exceptions[0]))
                code = 1
        log.info("stopped")
        return code


async def _fill_cache(
    cache: InformedCache, config: Config, plugins: Plugins, guard: HookGuard, tasks: asyncio.TaskGroup
) -> None:
    cache.watch([*watched_kinds(config), *(kind for plugin in plugins for kind in plugin.kinds)], tasks)
    cache.watch_on_demand(on_demand_kinds(config), tasks)
    await cache.wait_until_filled()
    if retired := plugins_in_use(Reader(cache.store)) - plugins.aliases.keys():
        log.warning(
            "plugins that are not enabled are kept for the workloads that run under them", plugins=sorted(retired)
        )
        plugins.keep(retired, config, guard)
        cache.watch((kind for plugin in plugins for kind in plugin.kinds), tasks)
        await cache.wait_until_filled()


async def _drain(queue: WorkQueue) -> bool:
    """Wait for the passes under way, and return whether they ended in time.

    If not, a write may still land, and the lease has to run out."""
    deadline = time.monotonic() + DRAIN_SECONDS
    while queue.active and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return not queue.active


def _pages(
    config: Config, cache: InformedCache, metrics: Metrics, standby: Standby, ready: asyncio.Event
) -> dict[str, dict[str, endpoints.Page]]:
    def healthz() -> tuple[int, str]:
        if stuck := cache.stuck_watches():
            return 500, f"stuck watches: {', '.join(stuck)}\n"
        return 200, "ok\n"

    def readyz() -> tuple[int, str]:
        if why := cache.why_undecidable():
            return 503, f"{why}\n"
        if not ready.is_set():
            return 503, "the caches are not filled yet\n"
        # It stays ready, or a rolling upgrade would never end.
        reasons = (f"standing by in {namespace}: {why}\n" for namespace, why in sorted(standby.reasons.items()))
        return 200, "ok\n" + "".join(reasons)

    pages: dict[str, dict[str, endpoints.Page]] = defaultdict(dict)
    pages[config.probe_addr] |= {"/healthz": healthz, "/readyz": readyz}
    pages[config.metrics_addr] |= {"/metrics": lambda: (200, generate_latest(metrics.registry).decode())}
    return pages
