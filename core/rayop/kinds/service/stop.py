"""The states in which a service has no cluster, or is on its way there: suspended, queued and timed out."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kinds.cluster.pods.pod_sets import cluster_pod_sets
from rayop.kinds.service import render
from rayop.kinds.service.clusters.retire import delete_cluster, retire_unnamed
from rayop.kinds.service.clusters.roles import Roles
from rayop.kinds.service.service import Service
from rayop.kinds.service.spec import INITIALIZING_TIMEOUT, READY, SUSPENDED, SUSPENDING, WAITING, Strategy
from rayop.kinds.service.status import INITIALIZING, TIMED_OUT, Outcome, Phase
from rayop.kinds.service.upgrade import gateway, traffic
from rayop.kinds.service.validation import timeout_seconds
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition, deleting
from rayop.plugin.workload import Workload
from rayop.reconcile.plan import Summary
from rayop.workload.admit import selection
from rayop.workload.admit.plugin_chain import PluginChain, identity
from rayop.workload.record import Record


def suspend(service: Service) -> Outcome:
    """The suspension is stored before anything is deleted for it. It then finishes, whatever the spec says."""
    if not condition(service.obj, SUSPENDING) and not condition(service.obj, SUSPENDED):
        return Outcome(Roles(), Phase.SUSPENDING)
    _delete_clusters(service, "the service is suspended")
    services = traffic.stable_services(service)
    service.plan.send(*[traffic.deletion(service, kinds.SERVICE, s) for s in services if not deleting(s)])
    gateway_is_gone = service.strategy is not Strategy.INCREMENTAL or gateway.remove_gateway(service)
    if service.clusters or services or not gateway_is_gone:
        return Outcome(Roles(), Phase.SUSPENDING)
    return Outcome(Roles(), Phase.SUSPENDED)


def wait_in_queue(service: Service) -> Outcome:
    """`rayClusterConfig.suspend` is how a job queue holds a service back, and how it evicts one.

    The Services stay, so the service comes back at the same address."""
    if not service.roles.named:  # else that is stored first
        _delete_clusters(service, "rayClusterConfig.suspend is set")
    if not service.clusters:
        service.plan.conclude(Summary(waiting="Held"))  # at any other time, its cluster is the one that is counted
        service.wait("Held", _why_not_admitted(service) or "rayClusterConfig.suspend is true")
    return Outcome(Roles(), Phase.QUEUED)


def _delete_clusters(service: Service, why: str) -> None:
    for cluster in service.clusters.values():
        if not cluster.deleting:
            delete_cluster(service, cluster, why)
        service.wait("ClusterStopping", f"waiting for the pods of RayCluster {cluster.name} to go")


def _why_not_admitted(service: Service) -> str:
    """What the admission plugins say. There is no cluster to ask about, so they are shown the service itself."""
    world = service.world

    def describe() -> Workload:
        cluster = render.blueprint(service, service.name)
        return Workload(
            **identity(service.obj),
            pod_sets=cluster_pod_sets(world, cluster, service.problems),
            suspended=True,
            autoscaling=cluster.spec.enable_in_tree_autoscaling,
        )

    record, _ = selection.choose(world, service.labels, Record(of=service.uid))
    chain = PluginChain(world, service.plan, service.obj, record, describe, [service.uid], [])
    return next((wait.message for _plugin, wait in chain.waits(only="admission")), "")


def has_timed_out(service: Service) -> bool:
    """Whether the first start, or a resume, has taken too long. An edit or a longer time-out starts a new try."""
    ready = condition(service.obj, READY, "False")
    seconds = timeout_seconds(service.annotations.get(INITIALIZING_TIMEOUT, ""))
    if seconds is None or ready.get("reason") not in (INITIALIZING, TIMED_OUT):
        return False
    if ready.get("observedGeneration") != service.generation:
        return False
    if ready["reason"] == TIMED_OUT:
        stopped_at = epoch(condition(service.obj, WAITING).get("lastTransitionTime"))
        return epoch(ready.get("lastTransitionTime")) + seconds <= (stopped_at or service.world.now) + 1
    return service.has_passed(epoch(ready.get("lastTransitionTime")) + seconds)


def stay_timed_out(service: Service) -> Outcome:
    """The status keeps what the service last waited for, since the cluster that showed it goes."""
    stored = condition(service.obj, WAITING)
    message = stored.get("message", "")
    if stored.get("reason") != TIMED_OUT:
        timeout = service.annotations[INITIALIZING_TIMEOUT]
        message = f"it did not become ready within {timeout}. Edit it to try again. {message}".strip()
    service.wait(TIMED_OUT, message)
    service.plan.warn(service.obj, "RayServiceInitializingTimeout", message, logged="It did not become ready in time")
    retire_unnamed(service)
    return Outcome(Roles(), Phase.TIMED_OUT)
