"""Leader election by Lease, in the form that client-go uses, so that rayop and KubeRay can wait for each other.

A leader stops writing 10 s after it *sent* its last good renewal; a standby takes over 15 s after it *saw* that
renewal. Both go by their own clocks, so the two never overlap, whatever the clocks say."""

from __future__ import annotations

import asyncio
import contextlib
import math
import socket
import time
import uuid
from datetime import UTC, datetime

import structlog

from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, dig

log = structlog.get_logger()
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
DURATION_SECONDS = 15
RENEW_DEADLINE_SECONDS = 10
RENEW_INTERVAL_SECONDS = 2
RENEW_TIMEOUT_SECONDS = 4
"""A renewal that hangs is given up in time for another."""
ACQUIRE_INTERVAL_SECONDS = 1


class Lease:
    """Give it a client of its own, so that a renewal never queues behind other writes."""

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client, self._namespace, self._name = client, namespace, name
        self._identity = f"rayop_{socket.gethostname()}_{uuid.uuid4()}"
        self._lease: Obj | None = None
        self._changed_at = -math.inf
        """When we last saw the lease change."""
        self._safe_until = -math.inf
        """Until then, no one else can be leading."""
        self.others_may_have_led = True
        """Since `observe`. They cannot have if the lease was free then, and we were the next to change it."""

    def fence(self) -> None:
        """Raise ApiError unless it is safe to write."""
        if time.monotonic() >= self._safe_until:
            raise ApiError(0, "this operator does not hold the lease")

    async def observe(self) -> None:
        """Read the lease, and leave it as it is. If it is held, the wait for it to run out starts here."""
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(RENEW_INTERVAL_SECONDS):
                await self._read()
            self.others_may_have_led = bool(dig(self._lease, "spec.holderIdentity"))

    async def acquire(self) -> None:
        logged = None
        while (why := await self._acquire_or_renew(RENEW_DEADLINE_SECONDS, reread=True)) is not None:
            if why != logged:
                logged = why
                log.info("waiting for the lease", lease=f"{self._namespace}/{self._name}", why=why)
            await asyncio.sleep(ACQUIRE_INTERVAL_SECONDS)
        log.info("leading", lease=f"{self._namespace}/{self._name}")

    async def hold(self) -> str:
        """Renew until that fails; then say why."""
        why, tried_at = None, time.monotonic()
        while True:
            await asyncio.sleep(tried_at + RENEW_INTERVAL_SECONDS - time.monotonic())
            tried_at = time.monotonic()
            if (left := self._safe_until - tried_at) <= 0:
                return why or "it was not renewed in time"
            why = await self._acquire_or_renew(min(left, RENEW_TIMEOUT_SECONDS), reread=why is not None)

    async def release(self) -> None:
        """Hand over at once. Call it only when no write is in flight."""
        if time.monotonic() >= self._safe_until:
            return
        self._safe_until = -math.inf
        for _ in range(2):  # a renewal that was cancelled may still land between the read and the write
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(RENEW_INTERVAL_SECONDS):
                    lease = await self._client.get(LEASE, self._namespace, self._name)
                    if lease and lease["spec"].get("holderIdentity") == self._identity:
                        lease["spec"].update(holderIdentity="", leaseDurationSeconds=1)
                        await self._client.call("PUT", LEASE.path(self._namespace, self._name), lease)
                return

    async def _acquire_or_renew(self, seconds: float, reread: bool) -> str | None:
        """Take or renew the lease: None on success, else what stands in the way."""
        try:
            async with asyncio.timeout(seconds):
                if reread:
                    await self._read()
                spec = (self._lease or {}).get("spec", {})
                holder = spec.get("holderIdentity")
                expires = self._changed_at + spec.get("leaseDurationSeconds", DURATION_SECONDS)
                if holder and holder != self._identity and time.monotonic() < expires:
                    self._safe_until = -math.inf
                    return f"{holder} holds it"
                await self._write(spec)
        except (ApiError, TimeoutError) as error:
            return str(error) or "the API server did not answer in time"
        return None

    async def _read(self) -> None:
        lease = await self._client.get(LEASE, self._namespace, self._name)
        if lease != self._lease:
            self._lease, self._changed_at = lease, time.monotonic()
            self.others_may_have_led = True

    async def _write(self, spec: Obj) -> None:
        sent, now = time.monotonic(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = {**spec, "holderIdentity": self._identity, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": now}
        body = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": {"name": self._name}}
        method, name = ("PUT", self._name) if self._lease else ("POST", "")
        path = LEASE.path(self._namespace, name)
        self._lease = await self._client.call(method, path, {**body, **(self._lease or {}), "spec": spec})
        self._safe_until = sent + RENEW_DEADLINE_SECONDS
