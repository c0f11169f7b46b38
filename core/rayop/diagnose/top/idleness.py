"""How long each cluster has been idle: by its condition where the operator watches it, and else by asking Ray."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence

from rayop.api import kinds
from rayop.config.settings import Config
from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.top.rows import Row
from rayop.kinds.cluster.cluster import IDLE, Cluster
from rayop.kinds.cluster.idle import activity_request, may_be_idle, ray_started_at
from rayop.kube.clock import epoch
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import condition
from rayop.kube.runtime import REAL
from rayop.operator.polling import http_dashboard
from rayop.operator.polling.pollers.activity import ActivityPoller

MAX_SECONDS = 1.5
"""For all dashboards together. One that has not answered by then shows no idle time."""
MAX_CLUSTERS_AT_ONCE = 12


async def add_idle_times(rows: Sequence[Row], snapshot: Snapshot, client: Client) -> None:
    """Dashboards are reached through the API server, with this user's own rights, in the order of `rows`."""
    unwatched = []
    for row in rows:
        cluster = row.subject.cluster
        runs_a_job = row.subject.job is not None and not row.subject.finished
        if cluster is None or not row.pods or runs_a_job or not may_be_idle(cluster):
            continue
        if not condition(cluster.obj, IDLE, None):
            unwatched.append((row, cluster))
        elif idle := condition(cluster.obj, IDLE):
            row.idle_since = epoch(idle.get("lastTransitionTime"))
    if not unwatched:
        return
    remaining = iter(unwatched)
    config = Config.model_validate({"useKubernetesProxy": True})
    async with http_dashboard.session() as http:

        async def ask_in_turn() -> None:
            for row, cluster in remaining:
                await _add_head_service(cluster, snapshot, client)
                poller = ActivityPoller(http_dashboard.HttpDashboard(http, client, config), REAL)
                row.idle_since = await _idle_since(cluster, poller)

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(MAX_SECONDS), asyncio.TaskGroup() as tasks:
                for _ in range(MAX_CLUSTERS_AT_ONCE):
                    tasks.create_task(ask_in_turn())


async def _add_head_service(cluster: Cluster, snapshot: Snapshot, client: Client) -> None:
    """A snapshot has no Services, since few are needed."""
    with contextlib.suppress(ApiError):
        if service := await client.get(kinds.HEAD_SERVICE, cluster.namespace, cluster.blueprint.head_service):
            snapshot.store.put(kinds.HEAD_SERVICE, service)


async def _idle_since(cluster: Cluster, poller: ActivityPoller) -> float | None:
    """With one look, all that Ray can tell is when its last program ended."""
    request, head = activity_request(cluster, limit=0), cluster.pods.head
    if request is None or head is None:
        return None
    reply = await poller.poll(request)
    if reply.error or reply.busy or reply.last_driver is None:
        return None
    return max(reply.last_driver, ray_started_at(head))
