"""A RayCluster that is a workload in its own right: no live RayJob controls it. It has no program to wait for.

| The cluster                                  | Its stage             | Its pods are     |
|----------------------------------------------|-----------------------|------------------|
| is being deleted, and has `rayop.io/release` | DELETING              | deleted          |
| is being deleted, and has Redis to clean     | FINISHED              | deleted          |
| has the condition Suspending                 | STOPPING              | deleted          |
| is suspended or invalid, and has no pods     | IDLE                  | not made         |
| is in any other state                        | STARTING, or RUNNING  | kept to the spec |"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from rayop.api import names
from rayop.kinds.cluster.children.redis import clean_redis
from rayop.kinds.cluster.children.storage import follow_deletion_policy
from rayop.kinds.cluster.cluster import PROVISIONED, SUSPENDED, SUSPENDING, Cluster
from rayop.kinds.cluster.idle import announce_idle_suspend, suspend_if_idle
from rayop.kinds.cluster.pods import preemption
from rayop.kinds.cluster.pods.adoption import adopt_orphans
from rayop.kinds.cluster.pods.held_head import release_heads
from rayop.kinds.cluster.pods.make import HeadRule, delete_pods, reconcile_pods
from rayop.kinds.cluster.record import finalizer_removal, revise, revision_write
from rayop.kinds.cluster.status import plan_status
from rayop.kinds.cluster.timeline import suspension_key, timeline
from rayop.kinds.cluster.validation.warnings import warn_of_cluster
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, controller, deleting
from rayop.plugin.workload import Workload
from rayop.reconcile.plan import Plan, Summary, Write
from rayop.reconcile.world import World
from rayop.workload.admit import selection
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_chain import PluginChain, identity
from rayop.workload.endings import Cause
from rayop.workload.life import LIVE, Acted, Deadline, Observed, Progress, Remains, Stage, Step, Timeline
from rayop.workload.lost_pods import describe_lost, first_lost
from rayop.workload.phases import run_pass
from rayop.workload.record import Record
from rayop.workload.waits import WaitReason, why_not_admitted, why_waiting


def decide_cluster(world: World, obj: Obj) -> Plan:
    plan = Plan()
    life = ClusterLife(Cluster(world, plan, obj))
    plan.send(*release_heads(world.read, life.cluster.namespace, life.cluster.name))
    if deleting(obj):
        run_pass(life)
    elif controller(obj).get("kind") == "RayJob":
        pass  # its RayJob is gone, and the garbage collector is on its way
    elif adopt_orphans(life.cluster, life.chain):
        plan.record()  # its record may still name the job that it was made for, which adoption goes by
    else:
        run_pass(life)
    return plan


def plugin_chain(cluster: Cluster) -> PluginChain:
    world = cluster.world
    record, held = selection.select(
        world,
        cluster.obj,
        cluster.record,
        pod=next(iter(cluster.pods), None),
        is_bound=cluster.suspending or deleting(cluster.obj),
        trusted=cluster.record if cluster.stored.trusted else None,
    )

    def describe() -> Workload:
        return Workload(
            **identity(cluster.obj),
            pod_sets=cluster.pod_sets,
            attempt=record.attempt,
            ready=cluster.provisioned,
            suspended=cluster.spec.suspended,
            autoscaling=cluster.spec.enable_in_tree_autoscaling,
            elastic=cluster.starts_small,
        )

    return PluginChain(world, cluster.plan, cluster.obj, record, describe, [cluster.uid], [cluster.pods], held)


def _stage(cluster: Cluster) -> Stage:
    if deleting(cluster.obj):
        if names.RELEASE_FINALIZER in cluster.finalizers:
            return Stage.DELETING
        has_redis_to_clean = names.REDIS_FINALIZER in cluster.finalizers and "orphan" not in cluster.finalizers
        return Stage.FINISHED if has_redis_to_clean else Stage.RELEASED
    if cluster.suspending:
        return Stage.STOPPING
    if not cluster.pods and (cluster.spec.suspended or cluster.problems):
        return Stage.IDLE
    return Stage.RUNNING if cluster.provisioned else Stage.STARTING


class ClusterLife:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster: Final = cluster
        self.chain: Final = plugin_chain(cluster)
        self._stage: Final = _stage(cluster)
        # KubeRay's API fixes this condition's reason, so only its message can tell an eviction from a suspension.
        self._eviction: Final[str] = condition(cluster.obj, SUSPENDING).get("message", "")

    def observe(self) -> Observed:
        cluster = self.cluster
        if deleting(cluster.obj):
            remains = Remains("deleted", cluster.pods.holding, is_clear=False)
        else:
            remains = Remains("evicted" if self._eviction else "suspended", len(cluster.pods), not cluster.pods)
        invalid = bool(cluster.problems)
        return Observed(self._stage, self.chain, cluster.spec.suspended, invalid, remains, can_be_sized=not invalid)

    def timelines(self) -> Sequence[Timeline]:
        return [timeline(self.cluster)]

    def why_broken(self, gang: Gang) -> str:
        if self.cluster.head_is_final:  # a new attempt would bring the head that the user has ruled out
            return ""
        return preemption.why_broken(self.cluster, gang, needs_same_head=not self.cluster.blueprint.fault_tolerant)

    def deadlines(self) -> Sequence[Deadline]:
        return ()

    def progress(self, gang: Gang, interrupted: bool) -> Progress:
        return Progress(awaited=self._stage is Stage.DELETING and self.cluster.pods.holding > 0)

    def metadata_write(self, step: Step) -> Write | None:
        cluster = self.cluster
        if deleting(cluster.obj):
            return finalizer_removal(cluster, names.RELEASE_FINALIZER) if step.transition else None
        holds_share = self.chain.needs_finalizer or self.chain.has_gang_objects or bool(step.record.grants)
        return revision_write(cluster, revise(cluster, step.gang, self._record(step), holds_share))

    def _record(self, step: Step) -> Record:
        cluster, record = self.cluster, step.record
        if self._stage in LIVE and not cluster.head_is_final:
            record = preemption.with_losses_recorded(cluster, step.gang, record, not cluster.blueprint.fault_tolerant)
        if step.transition is None:
            return record
        if step.transition.to is Stage.IDLE:
            key = suspension_key(cluster)
            return record if record.key == key else record.replace(attempt=record.attempt + 1, key=key, placed=None)
        if cluster.provisioned and cluster.pods and record.placed is None:  # before the pods that show it are deleted
            provisioned_at = epoch(condition(cluster.obj, PROVISIONED).get("lastTransitionTime"))
            return record.replace(placed=min(provisioned_at, cluster.pods.last_placed))
        return record

    def act(self, step: Step) -> Acted:
        cluster, gang = self.cluster, step.gang
        if self._stage is Stage.DELETING:
            delete_pods(cluster, "the cluster is being deleted")
        elif self._stage is Stage.FINISHED and not gang.releases:
            clean_redis(cluster, self.chain)
        if deleting(cluster.obj):
            return Acted(gang)
        follow_deletion_policy(cluster)
        announce_idle_suspend(cluster, self.chain)
        if self._stage is Stage.IDLE:
            return Acted(gang, why_not_admitted(gang) if cluster.spec.suspended else why_waiting(gang, [cluster.pods]))
        if self._stage is Stage.STOPPING:
            delete_pods(cluster, "the cluster is suspended")
            unreleased = WaitReason("Blocked", gang.release_error) if gang.release_error else None
            return Acted(gang, _why_pods_remain(cluster) or unreleased)
        warn_of_cluster(
            cluster.world, cluster.plan, cluster.obj, None if cluster.problems else cluster.spec, cluster.pods
        )
        idle_condition = suspend_if_idle(cluster, self.chain)
        gang, blocker = reconcile_pods(cluster, gang, HeadRule())
        why = preemption.with_losses(cluster, gang, why_waiting(gang, [cluster.pods], blocker))
        return Acted(gang, _why_pods_remain(cluster) or why, idle_condition)

    def report(self, step: Step, acted: Acted, summary: Summary) -> None:
        cluster, transition = self.cluster, step.transition
        if deleting(cluster.obj):
            return
        if transition and transition.end:
            evicted = transition.end.cause is not Cause.SUSPENDED
            plan_status(cluster, False, None, SUSPENDING, f"Evicted: {transition.end.message}" if evicted else "")
        elif transition:
            plan_status(cluster, False, why_not_admitted(step.gang), SUSPENDED, self._eviction)
        elif self._stage is Stage.STOPPING:
            plan_status(cluster, False, acted.why, SUSPENDING, self._eviction)
        elif cluster.spec.suspended:
            plan_status(cluster, False, acted.why, SUSPENDED)
        else:
            ready = cluster.all_pods_ready(acted.gang.workload.pod_sets)
            plan_status(cluster, ready, acted.why, idle_condition=acted.for_status)

    def report_refusal(self, step: Step, why: WaitReason) -> None:
        cluster = self.cluster
        if cluster.suspending:
            plan_status(cluster, False, why, SUSPENDING, self._eviction)
        elif not deleting(cluster.obj):
            plan_status(cluster, cluster.all_pods_ready(step.gang.workload.pod_sets), why)


def _why_pods_remain(cluster: Cluster) -> WaitReason | None:
    lost = first_lost([cluster.pods], cluster.world.now) if cluster.awaits_last_pod else None
    return WaitReason("Blocked", f"waiting for its pods to go: {describe_lost(lost)}") if lost else None
