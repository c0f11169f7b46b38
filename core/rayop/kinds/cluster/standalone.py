"""A RayCluster that is a workload in its own right: no live RayJob controls it.

Each pass calls the plugins once, from the function for the state that the cluster is in:

| The cluster                     | Function              | The plugins are told   | Its pods are       |
|---------------------------------|-----------------------|------------------------|--------------------|
| is being deleted                | `_finalize`           | deleted                | deleted            |
| has the condition Suspending    | `_finish_suspending`  | suspended, or evicted  | deleted            |
| has `suspend: true`             | `_suspend`            | suspended              | left for now       |
| is invalid, and has no pods     | `_stay_invalid`       | invalid                | not made           |
| is in any other state           | `_run`                | to submit it           | kept to the spec   |

A suspension or an eviction is stored in the status before a pod is deleted for it."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.api import names
from rayop.kinds.cluster.children.redis import clean_redis
from rayop.kinds.cluster.children.storage import follow_deletion_policy
from rayop.kinds.cluster.cluster import PROVISIONED, SUSPENDED, SUSPENDING, Cluster
from rayop.kinds.cluster.idle import suspend_if_idle
from rayop.kinds.cluster.pods.adoption import adopt_orphans
from rayop.kinds.cluster.pods.fall_back import fall_back
from rayop.kinds.cluster.pods.held_head import release_heads
from rayop.kinds.cluster.pods.make import delete_pods, reconcile_pods
from rayop.kinds.cluster.pods.preemption import evict_if_broken, with_losses
from rayop.kinds.cluster.status import plan_status
from rayop.kinds.cluster.validation.warnings import warn_of_cluster
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, controller, deleting
from rayop.plugin.answers import Verdict
from rayop.plugin.workload import Ending, Workload
from rayop.reconcile.plan import Plan
from rayop.reconcile.world import World
from rayop.workload import sharing
from rayop.workload.admit import plugin_calls, selection
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_chain import PluginChain, identity
from rayop.workload.lost_pods import describe_lost, first_lost, track_lost_pods
from rayop.workload.waits import WaitReason, note_wait, why_waiting

RELEASE_TIMEOUT_SECONDS = 300
"""How long a deletion waits for pods and plugins before it leaves the rest to the garbage collector."""


@dataclass(frozen=True)
class Outcome:
    """What a state's function decided, for the status to show."""

    gang: Gang
    why: WaitReason | None = None
    suspension: str = ""
    """The condition that should hold: SUSPENDING, SUSPENDED or neither."""
    eviction: str = ""
    """Why a plugin evicted the cluster; empty if none did."""


def select_plugins(cluster: Cluster) -> PluginChain:
    """Select its plugins, and put them in its record. A cluster keeps those that it has until its pods are gone."""
    world, held = cluster.world, ""
    pod = next(iter(cluster.pods), None)
    if pod is None and not cluster.suspending and not deleting(cluster.obj):
        cluster.record, held = selection.choose(world, cluster.labels, cluster.record)
    elif not cluster.stored.trusted:
        cluster.record = selection.infer(world, cluster.obj, pod, cluster.record)

    def describe() -> Workload:
        return Workload(
            **identity(cluster.obj),
            pod_sets=cluster.pod_sets,
            attempt=cluster.record.attempt,
            ready=cluster.provisioned,
            suspended=cluster.spec.suspend,
            autoscaling=cluster.spec.enable_in_tree_autoscaling,
            elastic=cluster.starts_small,
        )

    return PluginChain(world, cluster.plan, cluster.obj, cluster.record, describe, [cluster.uid], [cluster.pods], held)


def decide_cluster(world: World, obj: Obj) -> Plan:
    cluster = Cluster(world, Plan(), obj)
    chain = select_plugins(cluster)
    if deleting(obj):
        _finalize(cluster, chain)
        sharing.conclude(chain, cluster.record)
    elif controller(obj).get("kind") != "RayJob":  # else its RayJob is gone, and the garbage collector is on its way
        _reconcile(cluster, chain)
    cluster.plan.independent += release_heads(world.read, cluster.namespace, cluster.name)
    track_lost_pods(cluster.plan, obj, [cluster.pods], world.now)
    return cluster.plan


def _reconcile(cluster: Cluster, chain: PluginChain) -> None:
    if adopt_orphans(cluster, chain):
        cluster.plan.recording = True  # calls to plugins go on as they were
        return
    cluster.update_record()
    follow_deletion_policy(cluster)
    if cluster.suspending:
        outcome = _finish_suspending(cluster, chain)
    elif cluster.spec.suspend:
        outcome = _suspend(cluster, chain)
    elif cluster.problems and not cluster.pods:
        outcome = _stay_invalid(cluster, chain)
    else:
        outcome = _run(cluster, chain)
    fall_back(cluster, outcome.gang)
    resumes = outcome.suspension == SUSPENDED and not cluster.spec.suspend
    cluster.record = sharing.conclude(chain, cluster.record, starting=resumes)
    if (chain.needs_finalizer or chain.has_gang_objects) and names.RELEASE_FINALIZER not in cluster.finalizers:
        cluster.finalizers.append(names.RELEASE_FINALIZER)
    _store(cluster, outcome)


def _run(cluster: Cluster, chain: PluginChain) -> Outcome:
    warn_of_cluster(cluster.world, cluster.plan, cluster.obj, None if cluster.problems else cluster.spec, cluster.pods)
    gang = plugin_calls.submit(chain, keep_existing=bool(cluster.problems))
    if not cluster.head_is_final:  # else a new attempt would bring the head that the user has ruled out
        gang = evict_if_broken(cluster, gang, needs_same_head=not cluster.blueprint.fault_tolerant)
    if gang.verdict is Verdict.EVICT:
        _record_placement(cluster)
        return Outcome(gang, suspension=SUSPENDING, eviction=f"Evicted: {gang.reason}")
    suspend_if_idle(cluster, chain)
    gang = reconcile_pods(cluster, gang)
    return Outcome(gang, with_losses(cluster, gang, why_waiting(gang, [cluster.pods], cluster.blocker)))


def _stay_invalid(cluster: Cluster, chain: PluginChain) -> Outcome:
    gang = plugin_calls.end(chain, Ending(how="invalid"))
    return Outcome(gang, why_waiting(gang, [cluster.pods]))


def _suspend(cluster: Cluster, chain: PluginChain) -> Outcome:
    gang = plugin_calls.end(chain, Ending(how="suspended", pods=len(cluster.pods)))
    if cluster.pods:
        _record_placement(cluster)
        return Outcome(gang, suspension=SUSPENDING)
    return Outcome(gang, _why_not_admitted(gang), SUSPENDED)


def _finish_suspending(cluster: Cluster, chain: PluginChain) -> Outcome:
    stored = condition(cluster.obj, SUSPENDING)
    # KubeRay's API fixes this condition's reason. What marks an eviction is that it has a message, of any wording.
    eviction = stored.get("message", "")
    gang = plugin_calls.end(chain, Ending(how="evicted" if eviction else "suspended", pods=len(cluster.pods)))
    if cluster.pods or not gang.settled:
        return Outcome(reconcile_pods(cluster, gang), suspension=SUSPENDING, eviction=eviction)
    # The key names this suspension, so that it counts as one attempt however many passes see it end.
    key = f"{stored['lastTransitionTime']} {cluster.provisioned}"
    if cluster.record.key != key:
        cluster.record = cluster.record.replace(attempt=cluster.record.attempt + 1, key=key, placed=None)
    return Outcome(gang, _why_not_admitted(gang), SUSPENDED, eviction)


def _record_placement(cluster: Cluster) -> None:
    """Keep the time when the cluster's wait ended, before the pods that show it are deleted."""
    if cluster.provisioned and cluster.pods and cluster.record.placed is None:
        provisioned_at = epoch(condition(cluster.obj, PROVISIONED).get("lastTransitionTime"))
        cluster.record = cluster.record.replace(placed=min(provisioned_at, cluster.pods.last_placed))


def _why_not_admitted(gang: Gang) -> WaitReason | None:
    """A job queue suspends a cluster to make it wait, so a suspended one shows what the admission plugin says."""
    for _plugin, wait in gang.waits(only="admission"):
        return WaitReason("Held", wait.message, hopeless=wait.hopeless)
    return None


def _why_pods_remain(cluster: Cluster) -> WaitReason | None:
    lost = first_lost([cluster.pods], cluster.world.now) if cluster.awaits_last_pod else None
    return WaitReason("Blocked", f"waiting for its pods to go: {describe_lost(lost)}") if lost else None


def _store(cluster: Cluster, outcome: Outcome) -> None:
    """Plan the status write. A change to the record or the finalizers goes first, in a pass of its own."""
    why, suspension = _why_pods_remain(cluster) or outcome.why, outcome.suspension
    note_wait(cluster.plan, why)
    if write := cluster.metadata_write():
        failure = cluster.plan.record(write, cluster.world.failures)
        if failure is None:
            return
        why = WaitReason(write.failure_reason, f"cannot update the RayCluster: {failure.message}")
        suspension = SUSPENDING if cluster.suspending else ""
    ready = not suspension and cluster.all_pods_ready(outcome.gang.workload.pod_sets)
    plan_status(cluster, ready, why, suspension, outcome.eviction)


def _finalize(cluster: Cluster, chain: PluginChain) -> None:
    """Release what the plugins hold, then clean Redis. A deletion that orphans the pods does neither."""
    orphaning = "orphan" in cluster.finalizers
    if names.RELEASE_FINALIZER in cluster.finalizers:
        deadline = cluster.world.deadline("release", RELEASE_TIMEOUT_SECONDS)
        released = False
        if not orphaning:
            delete_pods(cluster, "the cluster is being deleted")
            gang = plugin_calls.end(chain, Ending(how="deleted", pods=cluster.pods.holding))
            released = gang.settled and not cluster.pods.holding
        if orphaning or released or cluster.world.now >= deadline:
            cluster.finalizers.remove(names.RELEASE_FINALIZER)
        cluster.plan.wake(deadline)
    elif names.REDIS_FINALIZER in cluster.finalizers and not orphaning:
        plugin_calls.end(chain, Ending(how="deleted", pods=cluster.pods.holding))
    if not cluster.plan.independent and not orphaning and names.RELEASE_FINALIZER not in cluster.finalizers:
        clean_redis(cluster, chain)
    if write := cluster.metadata_write():
        cluster.plan.independent.append(write)
