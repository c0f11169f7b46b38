"""The steps of an incremental upgrade. A rollback takes the same steps, with the roles swapped.

| While the gaining cluster                       | The step                                                 |
|-------------------------------------------------|----------------------------------------------------------|
| has a smaller share of requests than capacity   | its share rises by the step, once its replicas are ready |
| has as much, and the capacities exceed 100      | the other's capacity falls by the surge                  |
| has as much, and they do not                    | its capacity rises by the surge                          |
| has 100 of both                                 | none: the other is retired, with the capacity that it has|

So requests never run ahead of replicas, and the last replicas of the losing cluster outlive its last requests."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.clusters.roles import Role
from rayop.kinds.service.serve.readiness import why_unfit, why_unready
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import IncrementalOptions

MAX_SETTLE_SECONDS = 30
"""After requests have moved, their old replicas stay for one interval, or for this long if that is less."""


@dataclass(frozen=True)
class Side:
    role: Role
    cluster: ServiceCluster

    @property
    def capacity(self) -> int:
        return self.role.capacity or 0

    @property
    def share(self) -> int:
        return self.role.share or 0

    @property
    def has_everything(self) -> bool:
        return self.capacity == self.share == 100


def step(service: Service, options: IncrementalOptions, gaining: Side, losing: Side) -> tuple[Role, Role]:
    """The next roles of the two clusters, in that order. They are the same while the step has to wait."""
    if gaining.share < gaining.capacity:
        return _move_requests(service, options, gaining, losing)
    if gaining.capacity + losing.capacity > 100 and gaining.share < 100:
        return gaining.role, _shrink(service, options, losing)
    return _grow(service, options, gaining, losing), losing.role


def _move_requests(service: Service, options: IncrementalOptions, gaining: Side, losing: Side) -> tuple[Role, Role]:
    unchanged = gaining.role, losing.role
    # A rollback does not wait to take requests away from a cluster that cannot answer them.
    fleeing = losing.cluster is service.pending and not losing.cluster.is_reachable
    if not fleeing and (why := why_unready(gaining.cluster)):
        service.waits.append(why)
        return unchanged
    if not gaining.cluster.has_served:
        gaining.cluster.record = gaining.cluster.record.replace(served=True)
        return unchanged
    if not fleeing and not service.has_passed(_moved_at(gaining, losing) + options.interval_seconds):
        return unchanged
    share = gaining.capacity if fleeing else min(gaining.share + options.step_size_percent, gaining.capacity)
    now = float(int(service.world.now))
    return gaining.role.replace(share=share, moved_at=now), losing.role.replace(share=100 - share, moved_at=now)


def _shrink(service: Service, options: IncrementalOptions, losing: Side) -> Role:
    if not service.has_passed(_moved_at(losing) + min(options.interval_seconds, MAX_SETTLE_SECONDS)):
        return losing.role
    return losing.role.replace(capacity=max(losing.capacity - options.max_surge_percent, losing.share))


def _grow(service: Service, options: IncrementalOptions, gaining: Side, losing: Side) -> Role:
    """The losing cluster's Ray must have been told to give its room up first, if it can be told anything."""
    reply = losing.cluster.reply
    is_reachable = losing.cluster.ready_head is not None and not (reply and reply.error)
    if is_reachable and not losing.cluster.reply_is_current:
        return gaining.role
    if gaining.capacity == 0 and (why := why_unfit(gaining.cluster)):
        service.waits.append(why)
        return gaining.role
    return gaining.role.replace(capacity=min(gaining.capacity + options.max_surge_percent, 100))


def _moved_at(*sides: Side) -> float:
    """The latest time that the status could mean: it rounds down to the second."""
    return max(side.role.moved_at for side in sides) + 1
