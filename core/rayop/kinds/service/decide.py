"""A RayService makes, switches and retires standalone RayClusters. Each of those has its own gang and passes.

| The service                             | Function              | Its clusters are                       |
|-----------------------------------------|-----------------------|----------------------------------------|
| may still be KubeRay's                  | `takeover.claim`      | left alone                             |
| is being deleted                        |                       | left to the garbage collector          |
| has a cluster with no record            | `takeover.adopt`      | given one                              |
| has `suspend: true`, or is Suspending   | `stop.suspend`        | deleted, and its Services too          |
| has `rayClusterConfig.suspend: true`    | `stop.wait_in_queue`  | deleted                                |
| did not become ready in time            | `stop.stay_timed_out` | retired                                |
| has a role for a cluster with no owner  | `orphans`             | adopted                                |
| is in any other state                   | `run.run`             | looked after, and replaced for an edit |

A pass acts on the roles that the status has stored. What it decides about them takes effect in the next pass."""

from __future__ import annotations

from rayop.kinds.service import orphans, stop, takeover
from rayop.kinds.service.run import run
from rayop.kinds.service.serve import config_copy
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import SUSPENDING
from rayop.kinds.service.status import Outcome, plan_status
from rayop.kinds.service.upgrade.events import news_of
from rayop.kube.kinds import Obj, condition, deleting
from rayop.reconcile.plan import Plan
from rayop.reconcile.problems import summary
from rayop.reconcile.world import World
from rayop.workload.observers.dispatch import dispatch


def decide_service(world: World, obj: Obj) -> Plan:
    plan = Plan()
    if not takeover.claim(world, plan, obj) or deleting(obj):
        return plan
    service = Service(world, plan, obj)
    dispatch(plan, news := news_of(service))
    if news.goes_first:
        plan.record(news.goes_first)
        return plan
    if not takeover.adopt(service):
        plan_status(service, _decide_state(service))
    for cluster in service.clusters.values():
        if write := cluster.write(obj):
            plan.send(write)
        else:
            config_copy.plan_copy(service, cluster)
    if service.problems:
        is_metadata = service.problems[0].path[0] == "metadata"
        plan.warn(obj, f"InvalidRayService{'Metadata' if is_metadata else 'Spec'}", summary(service.problems))
    return plan


def _decide_state(service: Service) -> Outcome:
    left = orphans.orphaned_clusters(service)
    if outcome := _stop_if_due(service):
        orphans.adopt_clusters(service, left)
        orphans.adopt_services(service)
        return outcome
    if (roles := orphans.roles_with(service, left)) != service.roles:
        return Outcome(roles)
    orphans.adopt_clusters(service, left)
    if {cluster.name for cluster in left} & {role.cluster for role in roles.named}:
        return Outcome(roles)
    return run(service)


def _stop_if_due(service: Service) -> Outcome | None:
    if service.spec.suspend or condition(service.obj, SUSPENDING):
        return stop.suspend(service)
    if service.cluster_config.get("suspend") is True:
        return stop.wait_in_queue(service)
    if stop.has_timed_out(service):
        return stop.stay_timed_out(service)
    return None
