"""A RayCluster that is a workload in its own right: no live RayJob controls it."""

from __future__ import annotations

from rayop.api import names
from rayop.controllers.cluster.cluster import SUSPENDED, SUSPENDING, Cluster
from rayop.controllers.cluster.pods import delete_pods, reconcile_pods
from rayop.controllers.cluster.redis import clean_redis
from rayop.controllers.cluster.status import report
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, controller, deleting
from rayop.reconcile import plugin_calls, selection
from rayop.reconcile.plan import Plan
from rayop.reconcile.plugin_chain import PluginChain, identity
from rayop.reconcile.waits import Why, why_waiting
from rayop.reconcile.world import World
from rayop.scheduling.answers import Verdict
from rayop.scheduling.workload import Ending, Workload

EVICTED = "Evicted: "
RELEASE_TIMEOUT = 300
"""How long a deletion waits for pods and plugins before it leaves the rest to the garbage collector."""


def chain_of(cluster: Cluster) -> PluginChain:
    world, held = cluster.world, ""
    if (pod := next(iter(cluster.pods), None)) is None and not cluster.suspending and not deleting(cluster.obj):
        cluster.record, held = selection.choose(world, cluster.labels, cluster.record)
    elif cluster.stored is None:
        cluster.record = selection.infer(world, cluster.obj, pod, cluster.record)

    def describe() -> Workload:
        return Workload(
            **identity(cluster.obj),
            pod_sets=cluster.pod_sets,
            attempt=cluster.record.attempt,
            ready=cluster.provisioned,
            suspended=cluster.spec.suspend,
            autoscaling=cluster.spec.enable_in_tree_autoscaling,
        )

    return PluginChain(world, cluster.plan, cluster.obj, cluster.record, describe, [cluster.uid], [cluster.pods], held)


def decide_cluster(world: World, obj: Obj) -> Plan:
    cluster = Cluster(world, Plan(), obj)
    chain = chain_of(cluster)
    if deleting(obj):
        _leave(cluster, chain)
    elif controller(obj).get("kind") != "RayJob":  # else its RayJob is gone, and the garbage collector is on its way
        _live(cluster, chain)
    return cluster.plan


def _live(cluster: Cluster, chain: PluginChain) -> None:
    cluster.note_changes()
    suspension = condition(cluster.obj, SUSPENDING)
    cause = suspension.get("message", "")
    why: Why | None = None
    if cluster.resting:
        gang = plugin_calls.end(
            chain, Ending(how="evicted" if cause.startswith(EVICTED) else "suspended", pods=len(cluster.pods))
        )
    elif cluster.problems and not cluster.pods:
        gang = plugin_calls.end(chain, Ending(how="invalid"))
    else:
        gang = plugin_calls.submit(chain, keep_existing=bool(cluster.problems))
        if gang.verdict is Verdict.EVICT:
            cause = EVICTED + gang.reason
    state = ""
    if cluster.suspending:
        state = SUSPENDING if cluster.pods or not gang.settled else SUSPENDED
        if state == SUSPENDED and cluster.record.key != (
            key := f"{suspension['lastTransitionTime']} {cluster.provisioned}"
        ):
            cluster.record = cluster.record.replace(attempt=cluster.record.attempt + 1, key=key, placed=None)
    elif cluster.spec.suspend or cause:
        state = SUSPENDING if cluster.pods or cause else SUSPENDED
        if state == SUSPENDING and cluster.provisioned and cluster.pods and cluster.record.placed is None:
            placed = epoch(condition(cluster.obj, "RayClusterProvisioned").get("lastTransitionTime"))
            cluster.record = cluster.record.replace(placed=min(placed, cluster.pods.last_placed))
    if (cluster.suspending or not state) and (cluster.pods or not cluster.problems):
        gang = reconcile_pods(cluster, gang)
    if not state:
        why = why_waiting(gang, [cluster.pods], cluster.obstacle)
    elif state == SUSPENDED and (said := next(gang.waits(only="admission"), None)):
        why = Why("Held", said[1].message)
    cluster.plan.summary.waiting = why.reason if why else ""
    if chain.needs_finalizer and names.RELEASE_FINALIZER not in cluster.finalizers:
        cluster.finalizers.append(names.RELEASE_FINALIZER)
    if write := cluster.metadata_write():
        if not (failure := cluster.plan.record(write, cluster.world.failures)):
            return
        why = Why(write.failure_reason, f"cannot update the RayCluster: {failure.message}")
        state = SUSPENDING if cluster.suspending else ""
    ready = not state and cluster.reached(gang.workload.pod_sets, "ready", "count")
    report(cluster, ready, why, state, cause)


def _leave(cluster: Cluster, chain: PluginChain) -> None:
    orphaning = "orphan" in cluster.finalizers
    if names.RELEASE_FINALIZER in cluster.finalizers:
        deadline = epoch(cluster.obj["metadata"]["deletionTimestamp"]) + RELEASE_TIMEOUT
        released = False
        if not orphaning:
            delete_pods(cluster, "the cluster is being deleted")
            gang = plugin_calls.end(chain, Ending(how="deleted", pods=cluster.pods.holding))
            released = gang.settled and not cluster.pods.holding
        if orphaning or cluster.world.now >= deadline or released:
            cluster.finalizers.remove(names.RELEASE_FINALIZER)
        cluster.plan.wake(deadline)
    elif names.REDIS_FINALIZER in cluster.finalizers and not orphaning:
        plugin_calls.end(chain, Ending(how="deleted", pods=cluster.pods.holding))
    if not cluster.plan.independent and not orphaning:
        clean_redis(cluster, chain)
    if write := cluster.metadata_write():
        cluster.plan.independent.append(write)
