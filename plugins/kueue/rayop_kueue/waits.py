"""Why Kueue has not let a workload run, including the cases in which Kueue itself says nothing."""

from rayop import Object, Quantity, Resources, View, Wait, Workload, condition, dig
from rayop_kueue import api

SUSPENDED_SUBMITTER = (
    "Kueue suspended the submitter Job, since it knows of no admitted Workload for its RayJob. "
    "In Kueue's configuration, add ray.io/rayjob to integrations.frameworks, "
    "or RayJob.v1.ray.io to integrations.externalFrameworks"
)


def pending(wl: Object, view: View) -> str:
    queue = dig(wl, "spec.queueName", "")
    checks = [
        f"{c['name']} is {c.get('state')}: {c.get('message', '')}"
        for c in dig(wl, "status.admissionChecks", ())
        if c.get("state") != "Ready"
    ]
    said = condition(wl, "QuotaReserved", "False").get("message") or condition(wl, "Evicted").get("message")
    if dig(wl, "spec.active") is False:
        said = "its Workload is deactivated: set the Workload's spec.active to true"
    elif view.knows(api.LOCAL_QUEUE) and not view.get(api.LOCAL_QUEUE, queue):
        return f"Kueue LocalQueue {queue} does not exist"
    elif condition(wl, "QuotaReserved") and checks:
        said = "admission check " + "; ".join(checks)
    elif at := dig(wl, "status.requeueState.requeueAt"):
        said = f"{said}. It is requeued at {at}"
    return f"waiting in Kueue queue {queue}: {said or 'not admitted yet'}"


def no_priority_class(name: str, view: View) -> str:
    return f"WorkloadPriorityClass {name} " + (
        "does not exist" if view.knows(api.PRIORITY_CLASS) else "cannot be read by the operator"
    )


def blind_spots(workload: Workload) -> list[str]:
    """What Kueue's built-in integration charges wrongly."""
    under = (pod_set for pod_set in workload.pod_sets if pod_set.count > pod_set.declared)
    return [
        f"Kueue charges {s.declared} pods of {s.name}, and {s.count} run: raise replicas to minReplicas" for s in under
    ]


def explain(workload: Workload, view: View, queue: str, detailed: bool) -> Wait | None:
    if view.submitter_suspended:
        return Wait(message=SUSPENDED_SUBMITTER, advice="Change Kueue's configuration, then submit the job again.")
    wl = api.current(view)
    if wl and not api.admitted(wl):
        return _queued(workload, view, wl, detailed)
    gated = next((pod for pod in view.troubled_pods() if any(gate.startswith(api.PREFIX) for gate in pod.gates)), None)
    if gated:
        advice = "If it stays so, list the Ray kinds in Kueue's integrations.frameworks or externalFrameworks."
        return Wait(
            message=f"Kueue has not lifted the gate {gated.gates[0]} from the pods of {gated.group}", advice=advice
        )
    return _silent_hang(workload, view) if wl is None and workload.suspended and queue else None


def _silent_hang(workload: Workload, view: View) -> Wait | None:
    """Kueue's webhook suspended it, and Kueue will make no Workload."""
    priority = workload.labels.get(api.PRIORITY_LABEL)
    if priority and view.knows(api.PRIORITY_CLASS) and not view.get(api.PRIORITY_CLASS, priority):
        cause = no_priority_class(priority, view)
    elif not workload.members and workload.kind == "RayJob" and len(workload.pod_sets) < 2:
        cause = (
            "it does not queue a job that has a clusterSelector. Remove spec.suspend, and rayop queues the submitter"
        )
    elif len(workload.pod_sets) > api.MOST_POD_SETS:
        cause = f"it takes at most {api.MOST_POD_SETS} pod sets, the head and the submitter included"
    elif any(pod_set.name.lower() == "submitter" for pod_set in workload.pod_sets):
        cause = "it uses the name `submitter` itself. Rename that worker group"
    else:
        return None
    return Wait(message=f"Kueue makes no Workload for this: {cause}", hopeless=True)


def _quota(cluster_queue: Object, field: str) -> Resources:
    flavors = (flavor for group in dig(cluster_queue, "spec.resourceGroups", ()) for flavor in group["flavors"])
    return sum(
        (Resources({r["name"]: r.get(field, 0) for r in flavor["resources"]}) for flavor in flavors), Resources()
    )


def _queued(workload: Workload, view: View, wl: Object, detailed: bool) -> Wait:
    message, local = pending(wl, view), view.get(api.LOCAL_QUEUE, dig(wl, "spec.queueName", "")) if detailed else None
    if message.endswith("does not exist"):
        return Wait(message=message, advice=f"Create it, or change {api.QUEUE_LABEL}.", hopeless=True)
    name = dig(local, "spec.clusterQueue", "")
    # With no LocalQueue at hand, as in `rayop plan`, a lone ClusterQueue is the one that is meant.
    candidates = [cq for cq in view.all(api.CLUSTER_QUEUE) if name in ("", cq["metadata"]["name"])] if detailed else []
    if len(candidates) != 1:
        return Wait(message=message, advice="Wait for the queue's other workloads to end, or raise its quota.")
    cq, asks = candidates[0], sum((pod_set.requests * pod_set.count for pod_set in workload.pod_sets), Resources())
    name, quota = cq["metadata"]["name"], _quota(cq, "nominalQuota")
    used = sum(
        (
            Resources({r["name"]: r.get("total", 0) for r in f["resources"]})
            for f in dig(cq, "status.flavorsReservation", ())
        ),
        Resources(),
    )
    others = [other for other in view.all(api.WORKLOAD) if other is not wl and not condition(other, "Finished")]
    holders = [other for other in others if dig(other, "status.admission.clusterQueue") == name]
    ahead = [
        other
        for other in others
        if not dig(other, "status.admission") and _place(other)[0] == _place(wl)[0] and _place(other) < _place(wl)
    ]
    details = [
        f"asked: {asks}",
        "free: " + ", ".join(f"{resource} {max((quota - used)[resource], Quantity())}" for resource in sorted(quota)),
        *(f"held by {dig(h, 'metadata.namespace')}/{dig(h, 'metadata.name')}: {_usage(h)}" for h in holders),
        f"waiting ahead: {len(ahead)}",
    ]
    if (short := asks.over(quota)) and not dig(cq, "spec.cohortName") and not dig(cq, "spec.cohort"):
        sizes = ", ".join(f"{resource} {asks[resource]} of {quota[resource]}" for resource in short)
        message = f"it asks for more than the whole quota of ClusterQueue {name}: {sizes} ({message})"
        return Wait(message=message, advice="Ask for less, or raise the quota.", details=details, hopeless=True)
    return Wait(
        message=message, advice="Wait for the queue's other workloads to end, or raise its quota.", details=details
    )


def _usage(wl: Object) -> Resources:
    return sum(
        (Resources(a.get("resourceUsage")) for a in dig(wl, "status.admission.podSetAssignments", ())), Resources()
    )


def _place(wl: Object) -> tuple[tuple[str, str], int, str]:
    """Its LocalQueue, then what Kueue orders by."""
    line = (dig(wl, "metadata.namespace", ""), dig(wl, "spec.queueName", ""))
    return line, -dig(wl, "spec.priority", 0), dig(wl, "metadata.creationTimestamp", "")
