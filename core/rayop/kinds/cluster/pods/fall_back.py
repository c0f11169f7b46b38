"""Turns Ray's autoscaler to another worker group when quota refuses one: `rayop.io/fall-back-after-seconds`.

The autoscaler reads no status, and to it a pending pod is on its way. It does heed `maxReplicas`. So each refused group
goes through these steps, which the cluster's record holds:

| Step      | Ends when                                         | Then                                              |
|-----------|---------------------------------------------------|---------------------------------------------------|
| refused   | the time has passed, and the refused pods exist   | `maxReplicas` falls to what the group was granted |
| capped    | Ray has withdrawn those pods, or has failed to    | a pause, in which Ray asks another group          |
| withdrawn | the pause is over                                 | `maxReplicas` is the user's again                 |

`maxReplicas` is the only lever. The spec and the record change in one write, so the user's value is never lost."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.elasticity import timers_of
from rayop.kinds.cluster.ray_version import WITHDRAWS_PENDING_PODS, autoscaler_is_before, spelt
from rayop.kinds.cluster.spec import WorkerGroupSpec
from rayop.kinds.cluster.validation.rules import runs_v2
from rayop.kube.clock import duration
from rayop.kube.kinds import Obj
from rayop.reconcile.plan import Event, Ref
from rayop.workload.admit.gang import Gang
from rayop.workload.record import FallBack

PAUSE_SECONDS = 30
"""Six of the autoscaler's loops. It asks another group within two."""
MAX_CAPPED_SECONDS = 300
"""How long an autoscaler that withdraws nothing keeps the user's value from its group."""


def fall_back(cluster: Cluster, gang: Gang) -> tuple[dict[str, FallBack], dict[str, Obj]]:
    """Move each group on a step if it is due. Returns the steps, and the fields to set in the spec, by group."""
    before = cluster.record.fall_backs
    if not before and not _is_on(cluster, gang):
        return before, {}
    if not cluster.spec.worker_group_specs and cluster.problems:
        return before, {}  # the groups cannot be read, so the user's values stay in the record until they can
    refused = _refused_groups(cluster, gang)
    after, group_changes = {}, {}
    for group in cluster.spec.worker_group_specs:
        last, state = before.get(group.group_name), None
        if last and last.cap is not None:
            state = _while_capped(cluster, gang, group, last)
        elif group.group_name in refused:
            state = _while_refused(cluster, gang, group, last or FallBack(since=int(cluster.world.now)))
        if change := _spec_change(group, last, state):
            group_changes[group.group_name] = change
        if state:
            after[group.group_name] = state
            _announce(cluster, gang, group, state)
    return after, group_changes


def _spec_change(group: WorkerGroupSpec, before: FallBack | None, after: FallBack | None) -> Obj:
    was_capped = before is not None and before.cap is not None
    if after and after.cap is not None and not was_capped:
        return {"maxReplicas": after.cap}
    if before and after is None and group.max_replicas == before.cap:  # else someone's later value stands
        return {"maxReplicas": before.max_replicas}
    return {}


def _is_on(cluster: Cluster, gang: Gang) -> bool:
    asked = timers_of(gang).fall_back_after_seconds is not None
    return asked and cluster.spec.enable_in_tree_autoscaling and not cluster.wants_no_pods and not cluster.problems


def _refused_groups(cluster: Cluster, gang: Gang) -> set[str]:
    head = cluster.pods.head
    autoscaler_runs = head is not None and head.ready
    any_unplaced = any(group.placed < group.staying for group in cluster.pods.groups.values())
    if not (_is_on(cluster, gang) and gang.proceeds and autoscaler_runs and any_unplaced):
        return set()
    refused = {name for _, wait in gang.waits() for name in wait.refused}
    if refused and runs_v2(cluster.spec) and autoscaler_is_before(cluster.spec, WITHDRAWS_PENDING_PODS):
        message = (
            f"{names.FALL_BACK_AFTER} has no effect: before Ray {spelt(WITHDRAWS_PENDING_PODS)}, autoscaler v2 cannot "
            "withdraw a pending pod, and would stop scaling. Use a later Ray"
        )
        cluster.plan.warn(gang.chain.owner, "FallBackIgnored", message)
        return set()
    return refused


def _while_refused(cluster: Cluster, gang: Gang, group: WorkerGroupSpec, state: FallBack) -> FallBack:
    due = state.since + (timers_of(gang).fall_back_after_seconds or 0)
    if cluster.world.now < due:
        cluster.plan.wake(due)
        return state
    cap = max(_granted_pods(cluster, gang, group) // group.num_of_hosts, group.min_replicas)
    # An autoscaler that is told to take back a request with no pod fails every loop for ten minutes.
    pods_exist = cluster.pods[group.group_name].staying >= group.pods
    if cap * group.num_of_hosts >= group.pods or not pods_exist or not _another_can_grow(cluster, group):
        return state
    return FallBack(since=int(cluster.world.now), cap=cap, max_replicas=group.max_replicas)


def _granted_pods(cluster: Cluster, gang: Gang, group: WorkerGroupSpec) -> int:
    """Pods within a plugin's limit have their quota, even while they wait for nodes."""
    allowed = next(pod_set.count for pod_set in gang.workload.pod_sets if pod_set.name == group.group_name)
    return allowed if allowed < group.pods else cluster.pods[group.group_name].placed


def _another_can_grow(cluster: Cluster, refused: WorkerGroupSpec) -> bool:
    """With nowhere to turn, the pods are better left in the scheduler's queue."""
    others = (group for group in cluster.spec.worker_group_specs if group is not refused)
    return any(cluster.pods[group.group_name].staying < group.max_replicas * group.num_of_hosts for group in others)


def _while_capped(cluster: Cluster, gang: Gang, group: WorkerGroupSpec, state: FallBack) -> FallBack | None:
    if group.max_replicas != state.cap:
        return None
    now = cluster.world.now
    pods_are_withdrawn = cluster.pods[group.group_name].staying <= group.max_replicas * group.num_of_hosts
    if state.withdrawn is None and pods_are_withdrawn:
        state = state.model_copy(update={"withdrawn": int(now)})
    due = state.since + MAX_CAPPED_SECONDS if state.withdrawn is None else state.withdrawn + PAUSE_SECONDS
    if _is_on(cluster, gang) and now < due:
        cluster.plan.wake(due)
        return state
    return None


def _announce(cluster: Cluster, gang: Gang, group: WorkerGroupSpec, state: FallBack) -> None:
    if state.cap != group.max_replicas:  # it is not capped, or that is not stored yet
        return
    waited = duration(timers_of(gang).fall_back_after_seconds or 0)
    message = (
        f"Quota has refused more workers of group {group.group_name} for {waited} ({names.FALL_BACK_AFTER}). Its "
        f"maxReplicas is {state.cap} and not {state.max_replicas} until Ray's autoscaler has turned to another group"
    )
    cluster.plan.announce(Event(Ref.to(gang.chain.owner), "FellBack", message))
