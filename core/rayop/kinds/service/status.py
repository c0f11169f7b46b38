"""A RayService's status: the next roles, and what exists. It never depends on the writes of the same pass."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from rayop.api import kinds
from rayop.kinds.cluster.status import MAX_MESSAGE_CHARS, PROGRESS_DELAY_SECONDS, only_times_differ
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.clusters.roles import Role, Roles
from rayop.kinds.service.serve import readiness
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import (
    APPLICATIONS_HEALTHY,
    NOT_APPLIED,
    READY,
    ROLLING_BACK,
    SUSPENDED,
    SUSPENDING,
    UPGRADING,
    WAITING,
)
from rayop.kinds.service.upgrade import traffic
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj, condition, dig
from rayop.reconcile.details import DETAIL_DELAY_SECONDS, only_details_differ
from rayop.reconcile.plan import difference, patch
from rayop.reconcile.problems import summary
from rayop.workload.waits import WaitReason

# The reasons of Ready that later passes go by.
INITIALIZING = "Initializing"
TIMED_OUT = "InitializingTimeout"
NO_ENDPOINTS = "ZeroServeEndpoints"
OURS = (READY, UPGRADING, ROLLING_BACK, SUSPENDING, SUSPENDED, APPLICATIONS_HEALTHY, NOT_APPLIED, WAITING)


class Phase(enum.Enum):
    RUNNING = enum.auto()
    SUSPENDING = enum.auto()
    SUSPENDED = enum.auto()
    QUEUED = enum.auto()
    TIMED_OUT = enum.auto()


@dataclass(frozen=True)
class Outcome:
    """What a state's function decided, for the status to store."""

    roles: Roles
    phase: Phase = Phase.RUNNING
    rolling_back: bool = False


@dataclass(frozen=True)
class Condition:
    type: str
    holds: bool | None
    """None: unknown."""
    reason: str
    message: str = ""

    @property
    def status(self) -> str:
        return "Unknown" if self.holds is None else str(self.holds)


def plan_status(service: Service, outcome: Outcome) -> None:
    stored = service.obj.get("status") or {}
    endpoints = _endpoints(service)
    conditions = list(_conditions(service, outcome, endpoints))
    status = {
        "activeServiceStatus": _cluster_status(service, outcome.roles.active),
        "pendingServiceStatus": _cluster_status(service, outcome.roles.pending),
        "conditions": _merge_conditions(service, conditions),
        "numServeEndpoints": endpoints,
        "serviceStatus": "Running" if conditions[0].holds else "",
        "observedGeneration": service.generation,
        "lastUpdateTime": stored.get("lastUpdateTime"),
    }
    status = {key: value for key, value in status.items() if value}
    changes = difference(stored, status)
    if not changes:
        return
    changes["lastUpdateTime"] = timestamp(service.world.now)
    if outcome.roles != service.roles or any(_changes_state(service, each) for each in conditions):
        max_delay = 0
    else:
        max_delay = DETAIL_DELAY_SECONDS if only_details_differ(stored, status) else PROGRESS_DELAY_SECONDS
    write = patch(kinds.RAY_SERVICE, service.obj, {"status": changes}, service.obj, max_delay=max_delay)
    service.plan.send(write)


def _changes_state(service: Service, new: Condition) -> bool:
    """Whether other programs, or our own next pass, act on this change."""
    stored = condition(service.obj, new.type, new.status)
    return new.type not in (APPLICATIONS_HEALTHY, WAITING) and stored.get("reason") != new.reason


def _endpoints(service: Service) -> int:
    serving = {traffic.serving_cluster(service)}
    if service.roles.weighted:
        serving |= {service.cluster_in(role) for role in service.roles.named if role.share and service.active}
    return sum(cluster.endpoints for cluster in serving if cluster)


def _cluster_status(service: Service, role: Role) -> Obj:
    if not role:
        return {}
    status: Obj = {"rayClusterName": role.cluster}
    if role.share is not None:
        status |= {"targetCapacity": role.capacity or 0, "trafficRoutedPercent": role.share}
    if role.moved_at:
        status["lastTrafficMigratedTime"] = timestamp(role.moved_at)
    if (cluster := service.clusters.get(role.cluster)) is None:
        return status
    copied, current = _stored_part(service, cluster).get("rayClusterStatus"), cluster.obj.get("status")
    if current:
        status["rayClusterStatus"] = copied if only_times_differ(copied, current) else current
    if applications := _applications(service, cluster):
        status["applicationStatuses"] = applications
    return status


def _stored_part(service: Service, cluster: ServiceCluster) -> Obj:
    parts = (dig(service.obj, f"status.{part}ServiceStatus", {}) for part in ("active", "pending"))
    return next((part for part in parts if part.get("rayClusterName") == cluster.name), {})


def _applications(service: Service, cluster: ServiceCluster) -> Obj:
    """What Ray last said, for as long as the head that said it stays ready."""
    if cluster.reply and not cluster.reply.error:
        return dict(cluster.reply.applications)
    if cluster.ready_head is None:
        return {}
    return dict(_stored_part(service, cluster).get("applicationStatuses", {}))


def _conditions(service: Service, outcome: Outcome, endpoints: int) -> Iterator[Condition]:
    """Ready comes first."""
    if outcome.phase in (Phase.SUSPENDING, Phase.SUSPENDED):
        yield from _suspension_conditions(service, outcome.phase)
    else:
        yield (ready := _ready(service, outcome, endpoints))
        yield _upgrading(outcome.roles, ready)
        if outcome.rolling_back:
            yield Condition(ROLLING_BACK, True, "DesiredClusterSpecChanged", "Requests are moving back")
        if condition(service.obj, SUSPENDED, None):
            yield Condition(SUSPENDING, False, "SuspendComplete")
            yield Condition(SUSPENDED, False, "RayServiceResumed")
    if active := service.cluster_in(outcome.roles.active):
        yield _applications_healthy(service, active)
    if service.problems:
        yield Condition(NOT_APPLIED, True, "ValidationFailed", summary(service.problems))
    elif service.unapplied:
        yield Condition(NOT_APPLIED, True, service.unapplied[0].reason, "; ".join(e.message for e in service.unapplied))
    if why := why_waiting(service):
        yield Condition(WAITING, True, why.reason, why.message)


def why_waiting(service: Service) -> WaitReason | None:
    """A write that was refused comes before anything that follows from it."""
    for failure in service.world.failures:
        if failure.write.verb != "status":
            return WaitReason(failure.write.failure_reason, f"cannot {failure.write}: {failure.message}")
    return next(iter(service.waits), None)


def _suspension_conditions(service: Service, phase: Phase) -> Iterator[Condition]:
    is_done = phase is Phase.SUSPENDED
    reason = "SuspendComplete" if is_done else "SuspendInProgress"
    for name in (READY, UPGRADING, ROLLING_BACK):
        yield Condition(name, False, reason, "The service is suspended")
    if is_done or condition(service.obj, SUSPENDING):
        yield Condition(SUSPENDING, not is_done, reason)
    else:
        yield Condition(SUSPENDING, True, "SuspendRequested")
    if is_done:
        yield Condition(SUSPENDED, True, reason)


def _ready(service: Service, outcome: Outcome, endpoints: int) -> Condition:
    stored = condition(service.obj, READY, None)
    was_ready = stored.get("status") == "True"
    # A job queue gives the service's quota away once Ready is not true, so it stays true until the last pod is gone.
    holds_quota = was_ready and outcome.phase is Phase.QUEUED and any(c.ray.pods for c in service.clusters.values())
    if holds_quota or (endpoints and outcome.phase is Phase.RUNNING):
        return Condition(READY, True, "NonZeroServeEndpoints", "Ready pods take its requests")
    serving = traffic.serving_cluster(service)
    if outcome.phase is Phase.RUNNING and serving and serving.is_reachable and serving.record.no_proxy:
        return Condition(READY, True, "ProxiesDisabled", "Its head is ready, and Serve runs no proxy")
    if outcome.phase is Phase.QUEUED:
        return Condition(READY, False, "SuspendComplete", "rayClusterConfig.suspend is true")
    if outcome.phase is Phase.TIMED_OUT:
        return Condition(READY, False, TIMED_OUT, "It did not become ready in time")
    if service.problems and not outcome.roles.named:
        return Condition(READY, False, "ValidationFailed", summary(service.problems))
    if was_ready or stored.get("reason") == NO_ENDPOINTS:
        return Condition(READY, False, NO_ENDPOINTS, "No ready pod takes its requests")
    return Condition(READY, False, INITIALIZING, "It has not been ready yet")


def _upgrading(roles: Roles, ready: Condition) -> Condition:
    if roles.upgrading:
        message = f"RayCluster {roles.pending.cluster} is to replace {roles.active.cluster}"
        return Condition(UPGRADING, True, "BothActivePendingClustersExist", message)
    if roles.active:
        return Condition(UPGRADING, False, "NoPendingCluster")
    if ready.holds or ready.reason == NO_ENDPOINTS:
        return Condition(UPGRADING, None, "NoActiveCluster")
    return Condition(UPGRADING, False, INITIALIZING)


def _applications_healthy(service: Service, active: ServiceCluster) -> Condition:
    if active.ready_head is None:
        return Condition(APPLICATIONS_HEALTHY, None, "HeadPodNotReady", "There is no head to ask")
    if active.reply and active.reply.error:
        return Condition(APPLICATIONS_HEALTHY, None, "DashboardUnreachable", active.reply.error)
    applications = _applications(service, active)
    if applications and all(application.get("status") == "RUNNING" for application in applications.values()):
        return Condition(APPLICATIONS_HEALTHY, True, "ApplicationsRunning")
    reason = "ApplicationFailed" if readiness.has_failed(applications) else "ApplicationsDeploying"
    return Condition(APPLICATIONS_HEALTHY, False, reason, readiness.describe(applications))


def _merge_conditions(service: Service, conditions: list[Condition]) -> list[Obj]:
    """Ours, each with the time at which it last changed, and then those of other controllers as they are."""
    merged = []
    for new in conditions:
        stored = condition(service.obj, new.type, new.status)
        since = None if _starts_a_clock(service, new, stored) else stored.get("lastTransitionTime")
        merged.append(
            {
                "type": new.type,
                "status": new.status,
                "reason": new.reason,
                "message": new.message[:MAX_MESSAGE_CHARS],
                "lastTransitionTime": since or timestamp(service.world.now),
                "observedGeneration": service.generation,
            }
        )
    return merged + [other for other in dig(service.obj, "status.conditions", ()) if other["type"] not in OURS]


def _starts_a_clock(service: Service, new: Condition, stored: Obj) -> bool:
    """The initializing time-out counts from Ready's time, anew for each edit. Waiting's time says when it ran out."""
    if new.type == READY and new.reason == INITIALIZING:
        return (stored.get("reason"), stored.get("observedGeneration")) != (INITIALIZING, service.generation)
    return new.type == WAITING and new.reason == TIMED_OUT and stored.get("reason") != TIMED_OUT
