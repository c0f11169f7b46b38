"""Follows each Lease that has the name of KubeRay's, in every namespace, to know which other operators run.

Whoever may make a Lease can make one of these. So none of them alone keeps rayop from a workload for long."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

import structlog

from rayop.api.leases import RAYOP_HOLDER, holder
from rayop.cache.tables import Name
from rayop.kube.clock import epoch
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, dig
from rayop.kube.runtime import REAL

log = structlog.get_logger()
SILENCE_SECONDS = 30
"""Twice a Lease's duration, so that an operator that restarts is not taken for gone."""
RENEWAL_SECONDS = 4
"""A Lease that is in use changes within this time, whatever the clocks say of its age."""


@dataclass(frozen=True)
class Leader:
    lease: Obj
    runs_until: float
    """By our monotonic clock. The other times are the cluster's."""

    @property
    def name(self) -> str:
        return "{namespace}/{name}".format_map(self.lease["metadata"])

    @property
    def runs(self) -> bool:
        return bool(holder(self.lease)) and time.monotonic() < self.runs_until

    @property
    def is_rayop(self) -> bool:
        return holder(self.lease).startswith(RAYOP_HOLDER)

    @property
    def installed_at(self) -> float:
        return epoch(self.lease["metadata"]["creationTimestamp"])

    def ran_at(self, moment: float) -> bool:
        """Whether its last holder led then. A tenant can backdate `acquireTime`, but not the Lease's creation."""
        began = max(int(epoch(dig(self.lease, "spec.acquireTime"))), self.installed_at)
        ended = math.inf if self.runs else epoch(dig(self.lease, "spec.renewTime")) + RENEWAL_SECONDS
        return began <= moment <= ended


class Leaders:
    """An informer's handler."""

    def __init__(self) -> None:
        self.hidden = False
        """We may not list Leases in every namespace."""
        self._by_namespace: dict[str, Leader] = {}

    @property
    def kuberays(self) -> list[Leader]:
        """Whether they run or not."""
        return [leader for leader in self._by_namespace.values() if not leader.is_rayop]

    def has_older_rayop(self, installation: str) -> bool:
        rayops = {leader.name: leader for leader in self._by_namespace.values() if leader.is_rayop and leader.runs}
        ours = rayops.pop(installation, None)
        return any(ours is None or other.installed_at < ours.installed_at for other in rayops.values())

    def on_update(self, kind: Kind, obj: Obj) -> None:
        namespace = obj["metadata"]["namespace"]
        known = self._by_namespace.get(namespace)
        if known is None:
            age = max(REAL.now() - epoch(dig(obj, "spec.renewTime")), 0)
            self._by_namespace[namespace] = Leader(obj, time.monotonic() + max(SILENCE_SECONDS - age, RENEWAL_SECONDS))
        elif known.lease.get("spec") != obj.get("spec"):
            self._by_namespace[namespace] = Leader(obj, time.monotonic() + SILENCE_SECONDS)

    def on_delete(self, kind: Kind, obj: Obj) -> None:
        """It is kept, to run out: its holder may make it again, and when it stopped still matters."""

    def on_listed(self, kind: Kind, namespace: str, present: set[Name], list_version: int) -> None:
        self.hidden = False

    def on_refused(self, kind: Kind, namespace: str, error: ApiError) -> None:
        if not self.hidden:
            log.warning("cannot watch", resource=kind.resource, why=f"a KubeRay is known only by its writes: {error}")
        self.hidden = True
