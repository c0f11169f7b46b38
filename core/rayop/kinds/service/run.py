"""A service that should be serving: look after the clusters that the stored roles name, and decide the next roles."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.cluster.cluster import SUSPENDED
from rayop.kinds.cluster.status import WAITING
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.clusters.create import admitted_as_a_whole, create_pending
from rayop.kinds.service.clusters.retire import retire_unnamed
from rayop.kinds.service.serve import port
from rayop.kinds.service.serve.deploy import look_after
from rayop.kinds.service.serve.readiness import why_unready
from rayop.kinds.service.service import Service
from rayop.kinds.service.status import Outcome
from rayop.kinds.service.upgrade import gateway, in_place, traffic
from rayop.kinds.service.upgrade import steps as upgrade
from rayop.kinds.service.upgrade.steps import Goal, Switch
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition

RESUME_AFTER_SECONDS = 3


def run(service: Service) -> Outcome:
    goal = upgrade.find_goal(service)
    if service.serve_config.error:
        service.leave_unapplied("ServeConfigUnreadable", service.serve_config.error)
    for role in service.roles.named:
        if cluster := service.cluster_in(role):
            _keep_up(service, cluster, goal, role.capacity)
    unrouted = gateway.route_requests(service) if service.incremental else None
    step = upgrade.next_roles(service, goal, unrouted)
    roles, serving = (service.roles, step.to) if isinstance(step, Switch) else (step, service.active)
    if unrouted:
        service.waits.append(unrouted)
    if roles == service.roles:
        _carry_out(service, goal, serving)
    retire_unnamed(service)
    rolling_back = service.incremental and roles.upgrading and service.pending is not None and not goal.keeps_pending
    return Outcome(roles, rolling_back=rolling_back)


def _keep_up(service: Service, cluster: ServiceCluster, goal: Goal, capacity: int | None) -> None:
    takes_edits = cluster is goal.takes_edits
    if takes_edits:
        in_place.update_in_place(service, cluster)
        cluster.record = cluster.record.replace(gave_up="")
    if cluster is service.active:
        in_place.count_worker_groups(cluster)
    if cluster.ray.annotations.get(names.UPGRADE_OF, cluster.name) not in service.clusters:
        cluster.set_annotation(names.UPGRADE_OF, None)
    _follow_serve_port(service, cluster)
    _resume_if_forgotten(service, cluster)
    look_after(service, cluster, capacity, takes_edits)


def _follow_serve_port(service: Service, cluster: ServiceCluster) -> None:
    """Only where Serve was started with the options that the config has now."""
    config = service.serve_config
    if not config.start_options or cluster.record.start_options != config.start_options or cluster.ray.problems:
        return
    cluster.set_annotation(names.SERVE_PORT, port.port_to_follow(config, cluster.ray.spec))
    if doubt := port.doubt(config, cluster.ray.spec):
        service.plan.warn(service.obj, "ServePortDiffers", doubt)


def _resume_if_forgotten(service: Service, cluster: ServiceCluster) -> None:
    """A job queue suspends the clusters of a service that it has not admitted, and never resumes them.

    A cluster that waits in a queue in its own right says so, and is left to that queue."""
    suspended = condition(cluster.obj, SUSPENDED)
    if not (cluster.ray.spec.suspend and suspended and admitted_as_a_whole(service)) or condition(cluster.obj, WAITING):
        return
    if service.has_passed(epoch(suspended.get("lastTransitionTime")) + RESUME_AFTER_SECONDS):
        cluster.spec_changes["suspend"] = False


def _carry_out(service: Service, goal: Goal, serving: ServiceCluster | None) -> None:
    """Do what the stored roles ask for, now that they are known to stand."""
    if serving:
        traffic.point_services_at(service, serving)
    if service.roles.pending and service.pending is None and goal.keeps_pending:
        create_pending(service)
    is_down = service.active is not None and not service.active.is_reachable
    if service.active and is_down and not service.roles.pending and (why := why_unready(service.active)):
        service.waits.append(why)
