"""Decides the next roles of a running service's clusters: when an upgrade starts, is cancelled, steps and ends."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.clusters.roles import Role, Roles
from rayop.kinds.service.clusters.state_store import shared_claim
from rayop.kinds.service.serve.readiness import why_unfit, why_unready
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import INCREMENTAL_GATE, UPGRADE_TIMEOUT, Strategy
from rayop.kinds.service.upgrade import gateway, incremental, traffic
from rayop.kinds.service.upgrade.incremental import Side
from rayop.kinds.service.validation import timeout_seconds
from rayop.kube.clock import epoch
from rayop.workload.waits import WaitReason


@dataclass(frozen=True)
class Goal:
    """What the spec means for the two clusters that there are."""

    needs_new_cluster: bool = False
    """There is no active cluster, or it is out of date and may be replaced."""
    keeps_pending: bool = False
    """The pending cluster is the one that is wanted, or will be once it is made."""
    takes_edits: ServiceCluster | None = None
    """The cluster that gets the Serve config and the edits that apply in place."""


def find_goal(service: Service) -> Goal:
    active, pending = service.active, service.pending
    if service.problems:  # go on with the last valid spec, which is the one that the newest cluster has
        return Goal(keeps_pending=pending is not None and not service.rolling_back)
    if active and service.is_up_to_date(active):
        return Goal(takes_edits=active)
    if active and active.record.gave_up == service.edit:
        message = f"the upgrade did not finish within {UPGRADE_TIMEOUT}, and was given up. Any edit starts another"
        service.leave_unapplied("UpgradeTimedOut", message)
        service.plan.warn(service.obj, "UpgradeTimedOut", message)
        return Goal()
    if pending and service.is_up_to_date(pending):
        return Goal(needs_new_cluster=True, keeps_pending=True, takes_edits=pending)
    if active and service.strategy is Strategy.RECREATE and service.serve_config.error:
        return Goal()  # the new cluster could not serve, so the old one is not stopped for it
    if active and service.strategy is Strategy.NONE:
        service.leave_unapplied("NeedsNewCluster", _why_never_replaced(service))
        return Goal(takes_edits=active)
    if active and service.strategy is not Strategy.RECREATE and (claim := shared_claim(service)):
        message = f"two clusters cannot share PersistentVolumeClaim {claim}: set upgradeStrategy.type to Recreate"
        service.leave_unapplied("NeedsNewCluster", message)
        return Goal()
    is_not_made_yet = bool(service.roles.pending) and service.roles.pending.cluster not in service.clusters
    was_lost_with_requests = bool(active and service.roles.pending.share)
    return Goal(needs_new_cluster=True, keeps_pending=is_not_made_yet and not was_lost_with_requests)


def _why_never_replaced(service: Service) -> str:
    cause = "upgradeStrategy.type is None"
    if service.spec.upgrade_strategy.type == Strategy.INCREMENTAL:
        cause = f"the feature gate {INCREMENTAL_GATE} is off"
    elif not service.spec.upgrade_strategy.type:
        cause = "the operator's zeroDowntime is off"
    cluster = service.roles.active.cluster
    return f"an edit needs a new cluster, and {cause}: choose a strategy, or delete RayCluster {cluster}"


@dataclass(frozen=True)
class Switch:
    """The roles stay for now, and the Services move to the pending cluster."""

    to: ServiceCluster


def has_switched(service: Service) -> bool:
    """The Services lead to the pending cluster, and only the status is behind."""
    return service.pending is not None and service.pending.name in traffic.selected_clusters(service)


def next_roles(service: Service, goal: Goal, unrouted: WaitReason | None) -> Roles | Switch:
    """`unrouted` says why the Gateway may not be sharing requests out as the stored roles say."""
    roles = service.roles
    if has_switched(service):
        return Roles(active=_in_sole_charge(service, roles.pending))
    if roles.active and service.active is None:
        return _lose_active(service)
    if roles.weighted and not service.incremental:  # the strategy has been changed
        unweighted = Roles(Role(roles.active.cluster), Role(roles.pending.cluster))
        return unweighted if gateway.remove_gateway(service) else roles
    if service.incremental and roles != (weighted := _with_weights(service)):
        return weighted
    if roles.pending and not goal.keeps_pending:
        return _cancel(service, unrouted)
    if not roles.pending:
        return _start(service) if goal.needs_new_cluster else roles
    if service.pending and _is_ready_to_switch(service, service.pending, unrouted):
        return _switch(service, service.pending)
    if (
        service.active
        and service.strategy is Strategy.RECREATE
        and not (service.problems or service.serve_config.error)
    ):
        return Roles(pending=roles.pending)
    if service.active and service.pending:
        _give_up_if_late(service, service.active, service.pending)
        if service.incremental:
            return _step(service, unrouted, gaining=service.pending, losing=service.active)
    return roles


def _in_sole_charge(service: Service, role: Role) -> Role:
    return role.replace(capacity=100, share=100) if service.incremental else Role(role.cluster)


def _lose_active(service: Service) -> Roles:
    pending = service.roles.pending
    if pending and service.incremental:
        message = f"RayCluster {service.roles.active.cluster} is gone, so the upgrade can only go on"
        service.plan.warn(service.obj, "RollbackImpossible", message)
    if service.pending and service.pending.has_served:  # it has requests, so no later edit may simply let it go
        return Roles(active=_in_sole_charge(service, pending))
    return Roles(pending=_in_sole_charge(service, pending) if pending else Role())


def _with_weights(service: Service) -> Roles:
    """The roles, each with a capacity and a share. They lack those if the strategy has only just become incremental."""
    active, pending = service.roles.active, service.roles.pending
    if not active or not pending:
        return Roles(*(_in_sole_charge(service, role) if role else role for role in (active, pending)))
    pending = pending.replace(capacity=pending.capacity or 0, share=pending.share or 0)
    capacity = 100 if active.capacity is None else active.capacity
    return Roles(active.replace(capacity=capacity, share=100 - (pending.share or 0)), pending)


def _start(service: Service) -> Roles:
    active, pending = service.roles.active, Role(f"{service.name}-{service.world.suffix()}")
    if not active or service.strategy is Strategy.RECREATE:
        return Roles(pending=_in_sole_charge(service, pending))
    return Roles(active, pending.replace(capacity=0, share=0) if service.incremental else pending)


def _cancel(service: Service, unrouted: WaitReason | None) -> Roles:
    """Requests that have moved to the pending cluster move back by steps, before it is let go."""
    active, pending = service.active, service.pending
    if active is None:
        return Roles()
    if service.incremental and pending and not Side(service.roles.active, active).has_everything:
        return _step(service, unrouted, gaining=active, losing=pending)
    return Roles(active=_in_sole_charge(service, service.roles.active))


def _is_ready_to_switch(service: Service, pending: ServiceCluster, unrouted: WaitReason | None) -> bool:
    """With no cluster to take requests from, the Services need not wait for endpoints."""
    if service.active and service.incremental:
        return Side(service.roles.pending, pending).has_everything and not unrouted
    if why := why_unready(pending) if service.active else why_unfit(pending):
        service.waits.append(why)
    return why is None


def _switch(service: Service, pending: ServiceCluster) -> Roles | Switch:
    """That it may have requests is stored first, so that it is never deleted as one that had none."""
    if pending.has_served:
        return Switch(pending)
    pending.record = pending.record.replace(served=True)
    return service.roles


def _give_up_if_late(service: Service, active: ServiceCluster, pending: ServiceCluster) -> None:
    seconds = timeout_seconds(service.annotations.get(UPGRADE_TIMEOUT, ""))
    if seconds is None or service.problems:
        return
    if service.has_passed(epoch(pending.obj["metadata"]["creationTimestamp"]) + seconds):
        active.record = active.record.replace(gave_up=service.edit)


def _step(service: Service, unrouted: WaitReason | None, gaining: ServiceCluster, losing: ServiceCluster) -> Roles:
    roles, options = service.roles, service.spec.upgrade_strategy.cluster_upgrade_options
    if unrouted or service.problems or options is None:
        return roles
    by_name = {role.cluster: role for role in roles.named}
    sides = Side(by_name[gaining.name], gaining), Side(by_name[losing.name], losing)
    gained, lost = incremental.step(service, options, *sides)
    return Roles(gained, lost) if gaining is service.active else Roles(lost, gained)
