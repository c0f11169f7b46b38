"""An installation's claim on one namespace. It takes no right outside that namespace.

As with the leader's Lease, each side goes by its own clock: the holder stops 25 s after it sent its last renewal, and
another rayop begins 30 s after it saw that renewal."""

from __future__ import annotations

import asyncio
import math
import time
from datetime import UTC, datetime

import structlog

from rayop.api.leases import CLAIM, holder
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Obj
from rayop.kube.lease import LEASE

log = structlog.get_logger()
DURATION_SECONDS = 30
SAFE_SECONDS = 25
RENEW_INTERVAL_SECONDS = 10
RETRY_SECONDS = 2
REFUSALS = (400, 403, 422)
"""By RBAC, a quota or a webhook, or in a namespace that is being deleted, where finalizers still wait for us."""


class Claim:
    def __init__(self, client: Client, namespace: str, installation: str, wait_seconds: float = 0) -> None:
        """For `wait_seconds`, it leaves a namespace that no one has claimed to another."""
        self._client, self._namespace, self._installation = client, namespace, installation
        self._lease: Obj | None = None
        self._free_at = time.monotonic() + wait_seconds
        self._safe_until = -math.inf
        self._rival = ""
        self._error: ApiError | None = None

    @property
    def held(self) -> bool:
        return time.monotonic() < self._safe_until

    @property
    def obstacle(self) -> str:
        """Why it is not held. Empty if it is, or is about to be."""
        if self.held:
            return ""
        if self._rival:
            return f"another rayop serves it, the one whose leader holds Lease {self._rival}"
        return f"its Lease {CLAIM} cannot be written: {self._error.message}" if self._error else ""

    @property
    def seconds_to_next_try(self) -> float:
        is_settled = self.held and (self._error is None or self._error.status in REFUSALS)
        return RENEW_INTERVAL_SECONDS if is_settled else RETRY_SECONDS

    async def take_or_renew(self) -> None:
        try:
            async with asyncio.timeout(RENEW_INTERVAL_SECONDS):
                if self._error or not self.held:
                    await self._read()
                if time.monotonic() >= self._free_at:
                    await self._write()
            self._error = None
        except TimeoutError:
            self._error = ApiError(0, "the API server did not answer in time")
        except ApiError as error:
            if error.status in REFUSALS:
                self._go_on_unclaimed(error)
            self._error = None if error.status == 409 and not self.held else error

    def _go_on_unclaimed(self, refusal: ApiError) -> None:
        if not self._error or self._error.status != refusal.status:
            log.warning("cannot keep other rayops out", namespace=self._namespace, error=refusal.message)
        self._safe_until = time.monotonic() + SAFE_SECONDS

    async def _read(self) -> None:
        """A claim that is deleted runs out as any other, since its holder may not have noticed."""
        lease = await self._client.get(LEASE, self._namespace, CLAIM)
        if holder(lease) == self._installation:
            self._rival, self._free_at = "", -math.inf
        elif holder(lease) and lease != self._lease:
            self._rival, self._free_at = holder(lease), time.monotonic() + DURATION_SECONDS
            self._safe_until = -math.inf
        self._lease = lease

    async def _write(self) -> None:
        sent, now = time.monotonic(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": self._installation, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": now}
        new = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": {"name": CLAIM}}
        method, name = ("PUT", CLAIM) if self._lease else ("POST", "")
        body = {**(self._lease or new), "spec": spec}
        self._lease = await self._client.call(method, LEASE.path(self._namespace, name), body)
        self._rival, self._safe_until = "", sent + SAFE_SECONDS
