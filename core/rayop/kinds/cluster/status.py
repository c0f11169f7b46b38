"""A RayCluster's status, from what exists. It never depends on the writes of the same pass."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rayop.api import kinds, names
from rayop.api.fields import MAX_INT32
from rayop.cache.pod import Pod
from rayop.kinds.cluster import auth
from rayop.kinds.cluster.cluster import IDLE, PROVISIONED, SUSPENDED, SUSPENDING, Cluster
from rayop.kinds.cluster.render.policies import missing_rules
from rayop.kinds.cluster.render.start import is_gpu
from rayop.kinds.cluster.spec import GroupSpec, HeadInfo, RayClusterStatus
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj, condition, dig
from rayop.kube.quantity import Quantity, Resources
from rayop.reconcile.details import DETAIL_DELAY_SECONDS, only_details_differ
from rayop.reconcile.plan import difference, patch
from rayop.reconcile.problems import summary
from rayop.workload.waits import WaitReason

HEAD_READY = "HeadPodReady"
REPLICA_FAILURE = "ReplicaFailure"
WAITING = "Waiting"
INVALID = "InvalidSpec"
RULE_MISSING = "NetworkPolicyRuleMissing"
OWN_CONDITIONS = (
    HEAD_READY,
    IDLE,
    PROVISIONED,
    SUSPENDING,
    SUSPENDED,
    REPLICA_FAILURE,
    INVALID,
    RULE_MISSING,
    WAITING,
    auth.NOT_APPLIED,
)
PROGRESS_DELAY_SECONDS = 2
"""How long a change of counts may wait, so that it shares a write with the next."""
MAX_REASON_CHARS = 100
MAX_MESSAGE_CHARS = 4096
TIME_FIELDS = ("lastUpdateTime", "lastTransitionTime", "stateTransitionTimes")
_API_NAMES = {
    name: field.alias or name for model in (RayClusterStatus, HeadInfo) for name, field in model.model_fields.items()
}

State = Literal["ready", "suspended", ""]


# The parts of a status. The models in spec.py name and explain their fields, but cost too much to build in each pass.
@dataclass(frozen=True)
class DesiredTotals:
    desired_worker_replicas: int
    min_worker_replicas: int
    max_worker_replicas: int
    desired_cpu: str
    desired_memory: str
    desired_gpu: str
    desired_tpu: str


@dataclass
class Head:
    pod_name: str
    pod_ip: str
    service_name: str
    service_ip: str


@dataclass
class Found:
    available_worker_replicas: int
    ready_worker_replicas: int
    head: Obj
    endpoints: dict[str, str]
    state: State
    conditions: list[Obj]
    state_transition_times: dict[str, str]
    observed_generation: int | None
    last_update_time: str | None


@dataclass
class Condition:
    type: str
    holds: bool
    reason: str
    message: str = ""


def plan_status(
    cluster: Cluster,
    ready: bool,
    why: WaitReason | None,
    suspension: str = "",
    eviction: str = "",
    idle_condition: Obj | None = None,
) -> Obj:
    """Plan the status write, and return the status.

    `suspension` is the condition that should hold, if any. It has a message only after an eviction: `eviction`."""
    stored, now = cluster.obj.get("status") or {}, timestamp(cluster.world.now)
    state = _state(cluster, ready, suspension)
    transition_times = dict(stored.get("stateTransitionTimes", {}))
    if state and state != stored.get("state"):
        transition_times[state] = now
    conditions = list(_conditions(cluster, state, why, suspension, eviction))
    workers = [group for name, group in cluster.pods.groups.items() if name != names.HEAD_GROUP]
    idle_conditions = [idle_condition] if idle_condition else []
    found = Found(
        available_worker_replicas=sum(group.running for group in workers),
        ready_worker_replicas=sum(group.ready for group in workers),
        head=_as_obj(_head(cluster)),
        endpoints=_endpoints(cluster.service),
        state=state,
        conditions=_merge_conditions(cluster.obj, conditions, now) + idle_conditions,
        state_transition_times=transition_times,
        observed_generation=cluster.obj["metadata"].get("generation"),
        last_update_time=stored.get("lastUpdateTime"),
    )
    desired = cluster.world.memo(("counts", cluster.name), cluster.revision, lambda: _as_obj(_desired(cluster)))
    status = desired | _as_obj(found)

    if changes := difference(stored, status):
        status["lastUpdateTime"] = changes["lastUpdateTime"] = now
        is_minor = only_details_differ(stored, status)
        max_delay = DETAIL_DELAY_SECONDS if is_minor else _max_delay(cluster, state, why, suspension)
        write = patch(kinds.RAY_CLUSTER, cluster.obj, {"status": changes}, cluster.obj, max_delay=max_delay)
        cluster.plan.send(write)
    if cluster.problems:
        cluster.plan.warn(cluster.obj, "InvalidRayClusterSpec", summary(cluster.problems))
    if missing := _missing_rules(cluster):
        cluster.plan.warn(cluster.obj, RULE_MISSING, missing)
    if unapplied := _unapplied_auth(cluster):
        cluster.plan.warn(cluster.obj, auth.NOT_APPLIED, unapplied)
    return status


def _unapplied_auth(cluster: Cluster) -> str:
    head = cluster.pods.head
    if head is None:
        return ""
    return cluster.world.memo(
        ("unapplied auth", cluster.name),
        cluster.revision,
        lambda: auth.why_not_applied(cluster.name, cluster.spec, head.auth),
    )


def _missing_rules(cluster: Cluster) -> str:
    if not cluster.is_isolated or cluster.problems:
        return ""
    missing = cluster.world.memo(
        ("missing rules", cluster.name), cluster.revision, lambda: missing_rules(cluster.blueprint)
    )
    return f"In networkPolicy, {'; '.join(missing)}" if missing else ""


def only_times_differ(old: object, new: object) -> bool:
    """Whether two statuses say the same, but for their times."""
    if old == new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        keys = old.keys() - TIME_FIELDS
        return keys == new.keys() - TIME_FIELDS and all(only_times_differ(old[key], new[key]) for key in keys)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(only_times_differ, old, new))
    return False


def _as_obj(part: DesiredTotals | Found | Head) -> Obj:
    """As the API spells it, with no field that is empty or zero."""
    return {_API_NAMES[name]: value for name, value in vars(part).items() if value}


def _max_delay(cluster: Cluster, state: State, why: WaitReason | None, suspension: str) -> float:
    """For how many seconds the status write may wait."""
    stored = cluster.obj.get("status") or {}
    state_changes = state != stored.get("state", "")
    suspending_changes = cluster.suspending != (suspension == SUSPENDING)
    if state_changes or suspending_changes:
        return 0
    if why and stored and not condition(cluster.obj, WAITING):  # it has just begun to wait
        return why.max_delay
    return PROGRESS_DELAY_SECONDS


def _state(cluster: Cluster, ready: bool, suspension: str) -> State:
    was_ready = dig(cluster.obj, "status.state") == "ready"
    if suspension == SUSPENDED:
        return "suspended"
    if suspension == SUSPENDING:
        return "ready" if was_ready else ""  # it stays ready: Kueue frees its quota when it does not
    if ready or (was_ready and _is_serving(cluster.pods.head)):
        return "ready"
    return ""


def _is_serving(head: Pod | None) -> bool:
    return head is not None and head.ready and not head.terminating


def _desired(cluster: Cluster) -> DesiredTotals:
    invalid = {problem.group for problem in cluster.problems}
    groups = []
    if None not in invalid:  # a problem with no group concerns them all
        groups = [g for g in cluster.spec.worker_group_specs if not g.suspend and g.group_name not in invalid]
    total = _requests(cluster.spec.head_group_spec, pods=1)
    for group in groups:
        total += _requests(group, group.pods)
    return DesiredTotals(
        desired_worker_replicas=sum(group.pods for group in groups),
        min_worker_replicas=sum(group.min_replicas * group.num_of_hosts for group in groups),
        max_worker_replicas=min(sum(group.max_replicas * group.num_of_hosts for group in groups), MAX_INT32),
        desired_cpu=str(total.get("cpu", 0)),
        desired_memory=str(total.get("memory", 0)),
        desired_gpu=str(sum((amount for name, amount in total.items() if is_gpu(name)), Quantity())),
        desired_tpu=str(total.get("google.com/tpu", 0)),
    )


def _requests(group: GroupSpec, pods: int) -> Resources:
    """What the template's own containers ask for, in that many pods. A limit stands in for a missing request."""
    total = Resources()
    for container in group.containers:
        limits, requests = dig(container, "resources.limits", {}), dig(container, "resources.requests", {})
        total += Resources({**limits, **requests}) * pods
    return total


def _head(cluster: Cluster) -> Head:
    pod = cluster.pods.head
    pod_ip = pod.address if pod else ""
    cluster_ip = dig(cluster.service, "spec.clusterIP", "")
    return Head(
        pod_name=pod.name if pod else "",
        pod_ip=pod_ip,
        service_name=dig(cluster.service, "metadata.name", ""),
        service_ip=pod_ip if cluster_ip == "None" else cluster_ip,
    )


def _endpoints(service: Obj | None) -> dict[str, str]:
    ports = (port for port in dig(service, "spec.ports", ()) if port.get("name"))
    return {port["name"]: str(port.get("nodePort") or port.get("targetPort") or port["port"]) for port in ports}


def _conditions(
    cluster: Cluster, state: State, why: WaitReason | None, suspension: str, eviction: str
) -> Iterator[Condition]:
    yield _head_condition(cluster.pods.head)
    ready = state == "ready" and not suspension
    if suspension != SUSPENDED and (ready or cluster.provisioned or _is_up_with_unready_workers(cluster)):
        yield Condition(PROVISIONED, True, "AllPodRunningAndReadyFirstTime", "All pods have been ready at once")
    else:
        yield Condition(PROVISIONED, False, "RayClusterPodsProvisioning", "Not all pods have been ready yet")
    for name in (SUSPENDING, SUSPENDED):
        holds = suspension == name
        yield Condition(name, holds, reason=name, message=eviction if holds else "")
    for failure in reversed(cluster.world.failures):
        write = failure.write
        if failure.undone:
            continue
        if write.kind is kinds.POD and write.owner.uid == cluster.uid and write.verb != "patch":
            yield Condition(REPLICA_FAILURE, True, write.failure_reason.replace("FailedTo", "Failed"), failure.message)
            break
    if cluster.problems:
        yield Condition(INVALID, True, "InvalidRayClusterSpec", summary(cluster.problems))
    if missing := _missing_rules(cluster):
        yield Condition(RULE_MISSING, True, RULE_MISSING, missing)
    if unapplied := _unapplied_auth(cluster):
        yield Condition(auth.NOT_APPLIED, True, auth.NOT_APPLIED, unapplied)
    if why:
        yield Condition(WAITING, True, why.reason, why.message)


def _is_up_with_unready_workers(cluster: Cluster) -> bool:
    if not cluster.traits.workers_need_only_run or cluster.wants_no_pods:
        return False
    return _is_serving(cluster.pods.head) and cluster.gang_is_running(cluster.pod_sets)


def _head_condition(head: Pod | None) -> Condition:
    if head is None:
        return Condition(HEAD_READY, False, "HeadPodNotFound", "The head pod does not exist")
    if _is_serving(head):
        return Condition(HEAD_READY, True, "HeadPodRunningAndReady")
    usual_reason = "ContainersNotReady" if head.placed else "Unknown"
    return Condition(HEAD_READY, False, head.reason or usual_reason, head.message)


def _merge_conditions(obj: Obj, conditions: list[Condition], now: str) -> list[Obj]:
    """Ours, each with the time at which it last changed, and then those of other controllers as they are."""
    merged = []
    for new in conditions:
        stored = condition(obj, new.type, str(new.holds))
        merged.append(
            {
                "type": new.type,
                "status": str(new.holds),
                "reason": _valid_reason(new.reason),
                "message": new.message[:MAX_MESSAGE_CHARS],
                "lastTransitionTime": stored.get("lastTransitionTime", now),
            }
        )
    return merged + [other for other in dig(obj, "status.conditions", ()) if other["type"] not in OWN_CONDITIONS]


@functools.lru_cache(maxsize=64)
def _valid_reason(text: str) -> str:
    """The API server takes only letters and digits, a letter first, and a scheduler's reason may be any text."""
    return re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9]", "", text)[:MAX_REASON_CHARS] or "Unknown"
