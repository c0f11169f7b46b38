"""Why Kueue has not let a workload run, including the cases in which Kueue itself says nothing."""

from collections.abc import Iterable

from rayop import Object, Quantity, Resources, View, Wait, Workload, condition, dig
from rayop_kueue import api

SUSPENDED_SUBMITTER = (
    "Kueue suspended the submitter Job, since it knows of no admitted Workload for its RayJob. "
    "In Kueue's configuration, add ray.io/rayjob to integrations.frameworks, "
    "or RayJob.v1.ray.io to integrations.externalFrameworks"
)


def _queue_is_missing(wl: Object, view: View) -> bool:
    """Only for an active Workload: a deactivated one waits whatever its queue is."""
    if dig(wl, "spec.active") is False:
        return False
    return view.knows(api.LOCAL_QUEUE) and not view.get(api.LOCAL_QUEUE, dig(wl, "spec.queueName", ""))


def pending_reason(wl: Object, view: View) -> str:
    queue = dig(wl, "spec.queueName", "")
    if _queue_is_missing(wl, view):
        return f"Kueue LocalQueue {queue} does not exist"
    checks = [
        f"{c['name']} is {c.get('state')}: {c.get('message', '')}"
        for c in dig(wl, "status.admissionChecks", ())
        if c.get("state") != "Ready"
    ]
    cause = condition(wl, "QuotaReserved", "False").get("message") or condition(wl, "Evicted").get("message")
    if dig(wl, "spec.active") is False:
        cause = "its Workload is deactivated: set the Workload's spec.active to true"
    elif condition(wl, "QuotaReserved") and checks:
        cause = "admission check " + "; ".join(checks)
    elif requeue_at := dig(wl, "status.requeueState.requeueAt"):
        cause = f"{cause}. It is requeued at {requeue_at}"
    return f"waiting in Kueue queue {queue}: {cause or 'not admitted yet'}"


def no_priority_class(name: str, view: View) -> str:
    problem = "does not exist" if view.knows(api.PRIORITY_CLASS) else "cannot be read by the operator"
    return f"WorkloadPriorityClass {name} {problem}"


def undercharges(workload: Workload) -> list[str]:
    """A warning for each pod set of which Kueue's built-in integration charges fewer pods than run."""
    return [
        f"Kueue charges {pod_set.declared} pods of {pod_set.name}, and {pod_set.count} run: "
        "raise replicas to minReplicas"
        for pod_set in workload.pod_sets
        if pod_set.count > pod_set.declared
    ]


def explain(workload: Workload, view: View, queue: str, detailed: bool) -> Wait | None:
    if view.submitter_suspended:
        return Wait(message=SUSPENDED_SUBMITTER, advice="Change Kueue's configuration, then submit the job again.")
    wl = api.current_workload(view)
    if wl and not api.is_admitted(wl):
        return _explain_pending(workload, view, wl, detailed)
    for pod in view.troubled_pods():
        if any(gate.startswith(api.PREFIX) for gate in pod.gates):
            message = f"Kueue has not lifted the gate {pod.gates[0]} from the pods of {pod.group}"
            advice = "If it stays so, list the Ray kinds in Kueue's integrations.frameworks or externalFrameworks."
            return Wait(message=message, advice=advice)
    if wl is None and workload.suspended and queue:
        return _explain_no_workload(workload, view)
    return None


def _explain_no_workload(workload: Workload, view: View) -> Wait | None:
    """Kueue's webhook suspended it, and Kueue will make no Workload."""
    priority = workload.labels.get(api.PRIORITY_LABEL)
    if priority and view.knows(api.PRIORITY_CLASS) and not view.get(api.PRIORITY_CLASS, priority):
        cause = no_priority_class(priority, view)
    elif not workload.members and workload.kind == "RayJob" and len(workload.pod_sets) < 2:
        cause = (
            "it does not queue a job that has a clusterSelector. Remove spec.suspend, and rayop queues the submitter"
        )
    elif len(workload.pod_sets) > api.MAX_POD_SETS:
        cause = f"it takes at most {api.MAX_POD_SETS} pod sets, the head and the submitter included"
    elif any(pod_set.name.lower() == "submitter" for pod_set in workload.pod_sets):
        cause = "it uses the name `submitter` itself. Rename that worker group"
    else:
        return None
    return Wait(message=f"Kueue makes no Workload for this: {cause}", hopeless=True)


def _explain_pending(workload: Workload, view: View, wl: Object, detailed: bool) -> Wait:
    message = pending_reason(wl, view)
    if _queue_is_missing(wl, view):
        return Wait(message=message, advice=f"Create it, or change {api.QUEUE_LABEL}.", hopeless=True)
    advice = "Wait for the queue's other workloads to end, or raise its quota."
    cluster_queue = _cluster_queue(wl, view) if detailed else None
    if cluster_queue is None:
        return Wait(message=message, advice=advice)
    requests = sum((pod_set.requests * pod_set.count for pod_set in workload.pod_sets), Resources())
    groups = dig(cluster_queue, "spec.resourceGroups", ())
    quota = _total((flavor for group in groups for flavor in group["flavors"]), "nominalQuota")
    details = [f"asked: {requests}", *_queue_details(wl, view, cluster_queue, quota)]
    can_borrow = dig(cluster_queue, "spec.cohortName") or dig(cluster_queue, "spec.cohort")
    exceeded = requests.over(quota)
    if exceeded and not can_borrow:
        name = cluster_queue["metadata"]["name"]
        sizes = ", ".join(f"{resource} {requests[resource]} of {quota[resource]}" for resource in exceeded)
        message = f"it asks for more than the whole quota of ClusterQueue {name}: {sizes} ({message})"
        return Wait(message=message, advice="Ask for less, or raise the quota.", details=details, hopeless=True)
    return Wait(message=message, advice=advice, details=details)


def _cluster_queue(wl: Object, view: View) -> Object | None:
    name = dig(view.get(api.LOCAL_QUEUE, dig(wl, "spec.queueName", "")), "spec.clusterQueue", "")
    # With no LocalQueue at hand, as in `rayop plan`, a lone ClusterQueue is the one that is meant.
    candidates = [queue for queue in view.all(api.CLUSTER_QUEUE) if not name or queue["metadata"]["name"] == name]
    return candidates[0] if len(candidates) == 1 else None


def _queue_details(wl: Object, view: View, cluster_queue: Object, quota: Resources) -> list[str]:
    name = cluster_queue["metadata"]["name"]
    free = quota - _total(dig(cluster_queue, "status.flavorsReservation", ()), "total")
    others = [other for other in view.all(api.WORKLOAD) if other is not wl and not condition(other, "Finished")]
    holders = [other for other in others if dig(other, "status.admission.clusterQueue") == name]
    waiting = [other for other in others if not dig(other, "status.admission")]
    ahead = [other for other in waiting if _local_queue(other) == _local_queue(wl) and _rank(other) < _rank(wl)]
    return [
        "free: " + ", ".join(f"{resource} {max(free[resource], Quantity())}" for resource in sorted(quota)),
        *(f"held by {dig(h, 'metadata.namespace')}/{dig(h, 'metadata.name')}: {_usage(h)}" for h in holders),
        f"waiting ahead: {len(ahead)}",
    ]


def _total(flavors: Iterable[Object], field: str) -> Resources:
    """One field of each resource, summed over the flavors."""
    amounts = ({resource["name"]: resource.get(field, 0) for resource in flavor["resources"]} for flavor in flavors)
    return sum(map(Resources, amounts), Resources())


def _usage(wl: Object) -> Resources:
    assignments = dig(wl, "status.admission.podSetAssignments", ())
    return sum((Resources(assignment.get("resourceUsage")) for assignment in assignments), Resources())


def _local_queue(wl: Object) -> tuple[str, str]:
    return dig(wl, "metadata.namespace", ""), dig(wl, "spec.queueName", "")


def _rank(wl: Object) -> tuple[int, str]:
    """Kueue takes the highest priority first, and then the oldest."""
    return -dig(wl, "spec.priority", 0), dig(wl, "metadata.creationTimestamp", "")
