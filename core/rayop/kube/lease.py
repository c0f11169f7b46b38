"""Leader election by Lease, in the form that client-go uses, so that rayop and KubeRay can wait for each other.

A leader stops writing RENEW_DEADLINE after it *sent* its last good renewal; a standby takes over DURATION after it
*saw* that renewal. Both go by their own clocks, so the two never overlap, whatever the clocks say."""

from __future__ import annotations

import asyncio
import contextlib
import math
import socket
import time
import uuid
from datetime import UTC, datetime

import structlog

from rayop.kube.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj

log = structlog.get_logger()
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
DURATION, RENEW_DEADLINE, RENEW_EVERY, STANDBY_EVERY = 15, 10, 2, 1


class Lease:
    """Give it a client of its own, so that a renewal never queues behind other writes."""

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client, self._namespace, self._name = client, namespace, name
        self._identity = f"rayop_{socket.gethostname()}_{uuid.uuid4()}"
        self._lease: Obj | None = None
        self._seen = self._safe_until = -math.inf

    def fence(self) -> None:
        if time.monotonic() >= self._safe_until:
            raise ApiError(0, "this operator does not hold the lease")

    async def acquire(self) -> None:
        said = None
        while (why := await self._try(RENEW_DEADLINE, reread=True)) is not None:
            if why != said:
                log.info("waiting for the lease", lease=f"{self._namespace}/{self._name}", why=(said := why))
            await asyncio.sleep(STANDBY_EVERY)
        log.info("leading", lease=f"{self._namespace}/{self._name}")

    async def hold(self) -> str:
        """Renew until that fails; then say why."""
        why = None
        while True:
            await asyncio.sleep(RENEW_EVERY)
            if (left := self._safe_until - time.monotonic()) <= 0:
                return why or "it was not renewed in time"
            why = await self._try(left, reread=why is not None)

    async def release(self) -> None:
        """Hand over at once. Call it only when no write is in flight."""
        held, self._safe_until = time.monotonic() < self._safe_until, -math.inf
        for _ in range(2 * held):  # a renewal that was cancelled may still land between the read and the write
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(RENEW_EVERY):
                    lease = await self._client.get(LEASE, self._namespace, self._name)
                    if lease and lease["spec"].get("holderIdentity") == self._identity:
                        lease["spec"].update(holderIdentity="", leaseDurationSeconds=1)
                        await self._client.call("PUT", LEASE.path(self._namespace, self._name), lease)
                return

    async def _try(self, seconds: float, reread: bool) -> str | None:
        """Take or renew the lease: None on success, else what stands in the way."""
        try:
            async with asyncio.timeout(seconds):
                if reread:
                    lease = await self._client.get(LEASE, self._namespace, self._name)
                    if lease != self._lease:
                        self._lease, self._seen = lease, time.monotonic()
                spec = (self._lease or {}).get("spec", {})
                holder = spec.get("holderIdentity")
                expires = self._seen + spec.get("leaseDurationSeconds", DURATION)
                if holder and holder != self._identity and time.monotonic() < expires:
                    self._safe_until = -math.inf
                    return f"{holder} holds it"
                await self._write(spec)
        except (ApiError, TimeoutError) as error:
            return str(error) or "the API server did not answer in time"
        return None

    async def _write(self, spec: Obj) -> None:
        sent, now = time.monotonic(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = {**spec, "holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        body = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": {"name": self._name}}
        method, name = ("PUT", self._name) if self._lease else ("POST", "")
        path = LEASE.path(self._namespace, name)
        self._lease = await self._client.call(method, path, {**body, **(self._lease or {}), "spec": spec})
        self._safe_until = sent + RENEW_DEADLINE
