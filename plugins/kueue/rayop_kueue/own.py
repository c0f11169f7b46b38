"""A Workload of our own: sized from the pods that are really built, and released only when they are gone."""

from typing import Any

from rayop import (
    Decision,
    Ending,
    Intent,
    Keep,
    Object,
    PatchStatus,
    PodEdit,
    PodSet,
    Release,
    Replace,
    Resources,
    Verdict,
    View,
    Workload,
    condition,
    dig,
    dns_label,
    timestamp,
)
from rayop_kueue import api, waits

PLACEMENT = ("nodeSelector", "tolerations", "affinity", "priorityClassName", "schedulerName", "resourceClaims")
REQUEUED_AT_ONCE = ("Preempted", "NodeFailures")
TOPOLOGY = {"required": "podset-required-topology", "preferred": "podset-preferred-topology"}


def _name(pod_set: PodSet) -> str:
    return dns_label(pod_set.name)


def _entry(pod_set: PodSet) -> dict[str, Any]:
    """One container stands for the pod, so that Kueue charges just what the core worked out, and sees no secret."""
    size, pod = pod_set.requests.as_json(), pod_set.template["spec"]
    container = {"name": "pod", "resources": {"requests": size, "limits": size}}
    spec = {"containers": [container], **{key: pod[key] for key in PLACEMENT if key in pod}}
    annotations = pod_set.template["metadata"]["annotations"]
    topology = {
        field: annotations[api.PREFIX + key] for field, key in TOPOLOGY.items() if api.PREFIX + key in annotations
    }
    return {
        "name": _name(pod_set),
        "count": pod_set.count,
        "template": {"spec": spec},
        **({"topologyRequest": topology} if topology else {}),
    }


def _refusal(workload: Workload) -> str:
    if workload.autoscaling:
        return "a Workload cannot grow once Kueue has admitted it: turn enableInTreeAutoscaling off"
    if workload.keeps_cluster:
        return "its cluster would hold Kueue's quota for ever: set shutdownAfterJobFinishes"
    if sum(1 for pod_set in workload.pod_sets if pod_set.count) > api.MOST_POD_SETS:
        return f"Kueue takes at most {api.MOST_POD_SETS} pod sets, the head and the submitter included"
    return ""


def run(workload: Workload, view: View, queue: str) -> Decision:
    wl = api.ours(view)
    if wl is None or not dig(wl, "status.admission"):
        return _enqueue(workload, view, queue, wl)
    queue = dig(wl, "spec.queueName", "")
    if evicted := condition(wl, "Evicted"):
        reason = f"Kueue evicted it ({evicted.get('reason')}): {evicted.get('message')}"
        return Decision(intents=[Keep(wl)], verdict=Verdict.EVICT, reason=reason, queue=queue)
    if not api.admitted(wl):
        return Decision(intents=[Keep(wl)], verdict=Verdict.HOLD, reason=waits.pending(wl, view), queue=queue)
    if unseen := [name for name in _flavors(wl) if not view.get(api.FLAVOR, name)]:
        reason = f"the operator cannot see ResourceFlavor {unseen[0]}, which says where the pods must go"
        return Decision(intents=[Keep(wl)], verdict=Verdict.HOLD, reason=reason, queue=queue)
    ready = workload.ready and not condition(wl, "PodsReady")
    intent = _set(wl, view, {"PodsReady": (True, "Started", "All pods are ready")}) if ready else Keep(wl)
    limits = _limits(workload, wl)
    over = [f"{s.name} wants {s.count} pods of {s.requests}" for s in workload.pod_sets if s.count > limits[s.name]]
    if over and not workload.ready and not any(view.pods()):  # edited since: it is not too late to ask again
        return Decision(
            intents=[Release(wl)], verdict=Verdict.HOLD, reason="asking Kueue again, for the new size", queue=queue
        )
    reason = (
        f"{'; '.join(over)}, more than Kueue admitted. A Workload cannot grow: suspend and resume to queue again"
        if over
        else ""
    )
    return Decision(intents=[intent], limits=limits, reason=reason, queue=queue)


def _limits(workload: Workload, wl: Object) -> dict[str, int]:
    entries = {entry["name"]: entry for entry in wl["spec"]["podSets"]}
    limits = {}
    for pod_set in workload.pod_sets:
        entry = entries.get(_name(pod_set))
        each = (
            Resources(dig(entry["template"]["spec"]["containers"][0], "resources.requests")) if entry else Resources()
        )
        fits = entry and not pod_set.requests.over(each + pod_set.requests * 0)
        limits[pod_set.name] = entry["count"] if entry and fits else 0
    return limits


def _enqueue(workload: Workload, view: View, queue: str, wl: Object | None) -> Decision:
    if refusal := _refusal(workload):
        return Decision(verdict=Verdict.REJECT, reason=refusal, queue=queue)
    if wl and any(view.pods()) and condition(wl, "Evicted"):  # Kueue has already taken the quota back
        return Decision(intents=[Keep(wl)], verdict=Verdict.EVICT, reason="Kueue evicted it", queue=queue)
    if not queue or not workload.pod_sets:
        return Decision()
    spec: dict[str, Any] = {
        "queueName": queue,
        "podSets": [_entry(pod_set) for pod_set in workload.pod_sets if pod_set.count],
    }
    if name := workload.labels.get(api.PRIORITY_LABEL):
        if (priority := view.get(api.PRIORITY_CLASS, name)) is None:
            return Decision(verdict=Verdict.HOLD, reason=waits.no_priority_class(name, view), queue=queue)
        reference = {"group": api.PRIORITY_CLASS.group, "kind": api.PRIORITY_CLASS.name, "name": name}
        spec |= {"priority": priority["value"], "priorityClassRef": reference}
    name = view.name_for(api.WORKLOAD, f"{workload.kind.lower()}-{workload.name}")
    metadata = {"name": name, "labels": {api.PREFIX + "job-uid": workload.uid}}
    intent = Replace({"apiVersion": api.VERSION, "kind": "Workload", "metadata": metadata, "spec": spec})
    return Decision(
        intents=[intent], verdict=Verdict.HOLD, reason=waits.pending(wl or {"spec": spec}, view), queue=queue
    )


def _assignments(wl: Object) -> list[Object]:
    return list(dig(wl, "status.admission.podSetAssignments", ()))


def _flavors(wl: Object, pod_set: str = "") -> list[str]:
    chosen = (a for a in _assignments(wl) if pod_set in ("", a["name"]))
    return sorted({flavor for assignment in chosen for flavor in dig(assignment, "flavors", {}).values()})


def place(pod_set: PodSet, view: View) -> PodEdit | None:
    """What the admission means for these pods: the flavors' nodes, the checks' updates, and any topology."""
    if (wl := api.ours(view)) is None:
        return None
    name = _name(pod_set)
    flavors = [dig(view.get(api.FLAVOR, flavor), "spec", {}) for flavor in _flavors(wl, name)]
    updates = [
        u
        for check in dig(wl, "status.admissionChecks", ())
        for u in check.get("podSetUpdates", ())
        if u["name"] == name
    ]

    def merged(*keys: str) -> dict[str, str]:
        return {k: v for source in (*flavors, *updates) for key in keys for k, v in source.get(key, {}).items()}

    labels, annotations, gates = merged("labels"), merged("annotations"), []
    if any(a["name"] == name and a.get("topologyAssignment") for a in _assignments(wl)):
        labels[api.POD_SET_LABEL], gates = name, [api.PREFIX + "topology"]
        annotations[api.PREFIX + "workload"] = wl["metadata"]["name"]
        if not any(api.PREFIX + key in pod_set.template["metadata"]["annotations"] for key in TOPOLOGY.values()):
            annotations[api.PREFIX + "podset-unconstrained-topology"] = "true"
    tolerations = [toleration for source in (*flavors, *updates) for toleration in source.get("tolerations", ())]
    selector = merged("nodeLabels", "nodeSelector")
    return PodEdit(labels=labels, annotations=annotations, node_selector=selector, tolerations=tolerations, gates=gates)


def end(workload: Workload, ending: Ending, view: View) -> Decision:
    if (wl := api.ours(view)) is None:
        return Decision()
    evicted = condition(wl, "Evicted")
    if ending.cluster_stays and evicted:
        return Decision(intents=[Keep(wl)], verdict=Verdict.EVICT, reason="Kueue wants its quota back")
    intent: Intent = Release(wl, f"LocalQueue {dig(wl, 'spec.queueName')}")
    if not ending.over:
        return Decision(intents=[Keep(wl)], limits=_limits(workload, wl) if ending.cluster_stays else None)
    if ending.how in ("succeeded", "failed"):
        finished = {"Finished": (True, ending.how.capitalize(), f"The job {ending.how}")}
        intent = Keep(wl) if condition(wl, "Finished") else _set(wl, view, finished)
    elif ending.how == "evicted" and (evicted or not dig(wl, "status.admission")):
        # Kept, since Kueue counts requeues on it and an administrator may have deactivated it.
        why, message = evicted.get("reason", "Evicted"), evicted.get("message", "")
        changes = {
            "QuotaReserved": (False, "Pending", message),
            "Admitted": (False, "NoReservation", "The workload has no reservation"),
            "PodsReady": (False, "WaitForStart", "The pods are gone"),
            "Requeued": (why in REQUEUED_AT_ONCE, why, message),
        }
        intent = _set(wl, view, changes, admission=None) if dig(wl, "status.admission") else Keep(wl)
    return Decision(intents=[intent])


def _set(wl: Object, view: View, changes: dict[str, tuple[bool, str, str]], **status: Any) -> PatchStatus:
    stamp = {"lastTransitionTime": timestamp(view.now), "observedGeneration": dig(wl, "metadata.generation", 0)}
    kept = [entry for entry in dig(wl, "status.conditions", ()) if entry["type"] not in changes]
    new = [
        {"type": name, "status": str(holds), "reason": reason, "message": text, **stamp}
        for name, (holds, reason, text) in changes.items()
    ]
    return PatchStatus(wl, {"conditions": kept + new, **status})
