"""The last line that a running job has printed. The operator does not know it, so `explain` asks Ray."""

from __future__ import annotations

import asyncio
import contextlib

from rayop.api import kinds
from rayop.diagnose.logs.text import lines_of, shown
from rayop.diagnose.ray_access import proxied_dashboard
from rayop.diagnose.snapshot import Snapshot
from rayop.kinds.job.life import find_attempt
from rayop.kinds.job.log.polls import log_path
from rayop.kinds.job.spec import State
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Obj
from rayop.operator.polling.dashboard import DashboardError
from rayop.reconcile.plan import Plan

MAX_SECONDS = 2
LINES = 10
"""The very last may be empty."""
MAX_BYTES = 8192
MAX_CHARS = 300


async def last_line(snapshot: Snapshot, client: Client, obj: Obj) -> str | None:
    """None if no driver runs, or if Ray does not tell this user in time."""
    job = find_attempt(snapshot.world(), Plan(), obj) if obj["kind"] == kinds.RAY_JOB.name else None
    if job is None or job.cluster is None or (job.state, job.stored.job_status) != (State.RUNNING, "RUNNING"):
        return None
    with contextlib.suppress(TimeoutError, ApiError, DashboardError):
        async with asyncio.timeout(MAX_SECONDS), proxied_dashboard(client, snapshot.config) as dashboard:
            if service := await client.get(kinds.HEAD_SERVICE, job.namespace, job.cluster.blueprint.head_service):
                snapshot.store.put(kinds.HEAD_SERVICE, service)
            address = job.cluster.dashboard_address
            if address and (end := await dashboard.read_end(address, log_path(job.job_id, LINES), MAX_BYTES)):
                lines = lines_of(dashboard.quote(end.raw.decode(errors="replace"), MAX_BYTES).rstrip())
                return shown(lines[-1])[-MAX_CHARS:] if lines else ""
    return None
