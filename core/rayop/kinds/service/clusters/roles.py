"""Which cluster is active and which is pending. They are stored in the status before anything is done about them."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, dig


@dataclass(frozen=True)
class Role:
    """The active or the pending part of the status, without what is only reported there."""

    cluster: str = ""
    """The cluster's name. Empty if no cluster has this role."""
    capacity: int | None = None
    share: int | None = None
    """With `capacity`, under the incremental strategy: its percentage of the replicas, and of the requests."""
    moved_at: float = 0
    """When its share last changed."""

    def __bool__(self) -> bool:
        return bool(self.cluster)

    @staticmethod
    def of(status: Obj) -> Role:
        if not status.get("rayClusterName"):
            return Role()
        moved_at = epoch(status.get("lastTrafficMigratedTime"))
        return Role(
            status["rayClusterName"], status.get("targetCapacity"), status.get("trafficRoutedPercent"), moved_at
        )

    def replace(self, **changes: Any) -> Role:
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True)
class Roles:
    active: Role = Role()
    pending: Role = Role()

    @staticmethod
    def of(service: Obj) -> Roles:
        active, pending = (dig(service, f"status.{part}ServiceStatus", {}) for part in ("active", "pending"))
        return Roles(Role.of(active), Role.of(pending))

    @property
    def named(self) -> list[Role]:
        """Those that a cluster has, the active one first."""
        return [role for role in (self.active, self.pending) if role]

    @property
    def upgrading(self) -> bool:
        return bool(self.active and self.pending)

    @property
    def weighted(self) -> bool:
        """An HTTPRoute shares the requests out."""
        return any(role.share is not None for role in self.named)
