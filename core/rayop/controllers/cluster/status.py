"""A RayCluster's status, from what exists. It never depends on the writes of the same pass."""

from __future__ import annotations

import re

from rayop.api import kinds, names
from rayop.api.fields import MAX_INT32
from rayop.controllers.cluster.cluster import PROVISIONED, SUSPENDED, SUSPENDING, Cluster
from rayop.controllers.cluster.render.start import is_gpu
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj, condition, dig
from rayop.kube.quantity import Quantity, Resources
from rayop.reconcile.plan import difference, patch
from rayop.reconcile.problems import summary
from rayop.reconcile.waits import Why, steady

WAITING, INVALID = "Waiting", "InvalidSpec"
PROGRESS = 2
"""Seconds that a change of counts may wait for the next."""
TIMES = ("lastUpdateTime", "lastTransitionTime", "stateTransitionTimes")


def report(cluster: Cluster, ready: bool, why: Why | None, suspension: str = "", cause: str = "") -> Obj:
    """Plan the status write, and return the status. `suspension` is the condition that should hold, if any."""
    old, now = cluster.obj.get("status") or {}, timestamp(cluster.world.now)
    head = cluster.pods.head
    state = old.get("state")
    if suspension == SUSPENDED:
        state = "suspended"
    elif ready and not suspension:
        state = "ready"
    elif state != "ready" or not (suspension or (head and head.ready and not head.terminating)):
        state = None  # a suspending cluster stays ready: Kueue frees its quota when it does not
    status = {
        **cluster.world.memo(("counts", cluster.name), cluster.revision, lambda: _desired(cluster)),
        **_observed(cluster),
        "state": state,
        "conditions": _conditions(cluster, state == "ready" and not suspension, why, suspension, cause, now),
        "stateTransitionTimes": old.get("stateTransitionTimes", {})
        | ({state: now} if state and state != old.get("state") else {}),
        "observedGeneration": cluster.obj["metadata"].get("generation"),
        "lastUpdateTime": old.get("lastUpdateTime"),
    }
    status = {key: value for key, value in status.items() if value}
    if changes := difference(old, status):
        status["lastUpdateTime"] = changes["lastUpdateTime"] = now
        urgent = "state" in changes or cluster.suspending != (suspension == SUSPENDING)
        max_delay = 0 if urgent else why.max_delay if why and not condition(cluster.obj, WAITING) and old else PROGRESS
        cluster.plan.independent.append(
            patch(kinds.RAY_CLUSTER, cluster.obj, {"status": changes}, cluster.obj, max_delay=max_delay)
        )
    if cluster.problems:
        cluster.plan.warn(cluster.obj, "InvalidRayClusterSpec", summary(cluster.problems))
    return status


def timeless(value: object) -> object:
    """A status without its times, to tell whether two say the same."""
    if isinstance(value, dict):
        return {key: timeless(item) for key, item in value.items() if key not in TIMES}
    return [timeless(item) for item in value] if isinstance(value, list) else value


def _desired(cluster: Cluster) -> Obj:
    invalid = {problem.group for problem in cluster.problems}
    groups = [g for g in cluster.spec.worker_group_specs if not g.suspend and not invalid & {None, g.group_name}]
    total = Resources()
    for group, pods in ((cluster.spec.head_group_spec, 1), *((group, group.pods) for group in groups)):
        for container in group.containers:
            total += (
                Resources({**dig(container, "resources.limits", {}), **dig(container, "resources.requests", {})}) * pods
            )
    return {
        "desiredWorkerReplicas": sum(group.pods for group in groups),
        "minWorkerReplicas": sum(group.min_replicas * group.num_of_hosts for group in groups),
        "maxWorkerReplicas": min(sum(group.max_replicas * group.num_of_hosts for group in groups), MAX_INT32),
        "desiredCPU": str(total.get("cpu", 0)),
        "desiredMemory": str(total.get("memory", 0)),
        "desiredGPU": str(sum((amount for name, amount in total.items() if is_gpu(name)), Quantity())),
        "desiredTPU": str(total.get("google.com/tpu", 0)),
    }


def _observed(cluster: Cluster) -> Obj:
    workers = [group for name, group in cluster.pods.groups.items() if name != names.HEAD_GROUP]
    pod, service = cluster.pods.head, cluster.service
    address = dig(service, "spec.clusterIP")
    head = {
        "podName": pod and pod.name,
        "podIP": pod and pod.address,
        "serviceName": dig(service, "metadata.name"),
        "serviceIP": pod and pod.address if address == "None" else address,
    }
    ports = (port for port in dig(service, "spec.ports", ()) if port.get("name"))
    return {
        "availableWorkerReplicas": sum(group.running for group in workers),
        "readyWorkerReplicas": sum(group.ready for group in workers),
        "head": {key: value for key, value in head.items() if value},
        "endpoints": {
            port["name"]: str(port.get("nodePort") or port.get("targetPort") or port["port"]) for port in ports
        },
    }


def _conditions(cluster: Cluster, ready: bool, why: Why | None, suspension: str, cause: str, now: str) -> list[Obj]:
    head = cluster.pods.head
    wanted: dict[str, tuple[bool, str, str]] = {}
    if head is None:
        wanted["HeadPodReady"] = False, "HeadPodNotFound", "The head pod does not exist"
    elif head.ready and not head.terminating:
        wanted["HeadPodReady"] = True, "HeadPodRunningAndReady", ""
    else:
        wanted["HeadPodReady"] = (
            False,
            head.reason or ("ContainersNotReady" if head.placed else "Unknown"),
            head.message,
        )
    if suspension != SUSPENDED and (ready or cluster.provisioned):
        wanted[PROVISIONED] = True, "AllPodRunningAndReadyFirstTime", "All pods have been ready at once"
    else:
        wanted[PROVISIONED] = False, "RayClusterPodsProvisioning", "Not all pods have been ready yet"
    for name in (SUSPENDING, SUSPENDED):
        wanted[name] = suspension == name, name, cause if suspension == name else ""
    for failure in cluster.world.failures:
        if failure.write.kind is kinds.POD and failure.write.owner.uid == cluster.uid and failure.write.verb != "patch":
            wanted["ReplicaFailure"] = True, failure.write.failure_reason.replace("FailedTo", "Failed"), failure.message
    if cluster.problems:
        wanted[INVALID] = True, "InvalidRayClusterSpec", summary(cluster.problems)
    if why:
        wanted[WAITING] = True, why.reason, why.message
    made = []
    for name, (holds, reason, message) in wanted.items():
        old = condition(cluster.obj, name, str(holds))
        made.append(
            {
                "type": name,
                "status": str(holds),
                "reason": re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9]", "", reason)[:100] or "Unknown",
                "message": (message if name == INVALID else steady(old.get("message", ""), message))[:4096],
                "lastTransitionTime": old.get("lastTransitionTime", now),
            }
        )
    ours = (*wanted, "ReplicaFailure", INVALID, WAITING)
    return made + [other for other in dig(cluster.obj, "status.conditions", ()) if other["type"] not in ours]
