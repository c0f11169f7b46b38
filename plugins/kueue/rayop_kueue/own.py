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
TOPOLOGY = {"required": api.PREFIX + "podset-required-topology", "preferred": api.PREFIX + "podset-preferred-topology"}


def _name(pod_set: PodSet) -> str:
    return dns_label(pod_set.name)


def _pod_set_entry(pod_set: PodSet) -> dict[str, Any]:
    """One container stands for the pod, so that Kueue charges just what the core worked out, and sees no secret."""
    size, pod = pod_set.requests.as_json(), pod_set.template["spec"]
    container = {"name": "pod", "resources": {"requests": size, "limits": size}}
    spec = {"containers": [container], **{key: pod[key] for key in PLACEMENT if key in pod}}
    annotations = pod_set.template["metadata"]["annotations"]
    topology = {field: annotations[key] for field, key in TOPOLOGY.items() if key in annotations}
    entry = {"name": _name(pod_set), "count": pod_set.count, "template": {"spec": spec}}
    if topology:
        entry["topologyRequest"] = topology
    return entry


def _refusal(workload: Workload) -> str:
    if workload.autoscaling:
        return "a Workload cannot grow once Kueue has admitted it: turn enableInTreeAutoscaling off"
    if workload.keeps_cluster:
        return "its cluster would hold Kueue's quota for ever: set shutdownAfterJobFinishes"
    if sum(1 for pod_set in workload.pod_sets if pod_set.count) > api.MAX_POD_SETS:
        return f"Kueue takes at most {api.MAX_POD_SETS} pod sets, the head and the submitter included"
    return ""


def decide(workload: Workload, view: View, queue: str) -> Decision:
    wl = api.own_workload(view)
    if wl is None or not dig(wl, "status.admission"):
        return _enqueue(workload, view, queue, wl)
    queue = dig(wl, "spec.queueName", "")
    if evicted := condition(wl, "Evicted"):
        reason = f"Kueue evicted it ({evicted.get('reason')}): {evicted.get('message')}"
        return Decision(intents=[Keep(wl)], verdict=Verdict.EVICT, reason=reason, queue=queue)
    if not api.is_admitted(wl):
        return Decision(intents=[Keep(wl)], verdict=Verdict.HOLD, reason=waits.pending_reason(wl, view), queue=queue)
    if unseen := [name for name in _flavors(wl) if not view.get(api.FLAVOR, name)]:
        reason = f"the operator cannot see ResourceFlavor {unseen[0]}, which says where the pods must go"
        return Decision(intents=[Keep(wl)], verdict=Verdict.HOLD, reason=reason, queue=queue)
    return _decide_admitted(workload, view, wl, queue)


def _decide_admitted(workload: Workload, view: View, wl: Object, queue: str) -> Decision:
    limits = _limits(workload, wl)
    grown = [pod_set for pod_set in workload.pod_sets if pod_set.count > limits[pod_set.name]]
    if grown and not workload.ready and not any(view.pods()):  # edited since admission, but nothing runs yet
        reason = "asking Kueue again, for the new size"
        return Decision(intents=[Release(wl)], verdict=Verdict.HOLD, reason=reason, queue=queue)
    reason = ""
    if grown:
        wants = "; ".join(f"{pod_set.name} wants {pod_set.count} pods of {pod_set.requests}" for pod_set in grown)
        reason = f"{wants}, more than Kueue admitted. A Workload cannot grow: suspend and resume to queue again"
    intent: Intent = Keep(wl)
    if workload.ready and not condition(wl, "PodsReady"):
        intent = _set_conditions(wl, view, {"PodsReady": (True, "Started", "All pods are ready")})
    return Decision(intents=[intent], limits=limits, reason=reason, queue=queue)


def _limits(workload: Workload, wl: Object) -> dict[str, int]:
    entries = {entry["name"]: entry for entry in wl["spec"]["podSets"]}
    return {pod_set.name: _admitted_count(pod_set, entries.get(_name(pod_set))) for pod_set in workload.pod_sets}


def _admitted_count(pod_set: PodSet, entry: Object | None) -> int:
    """Zero if the set is new, or if its pods are now larger than those that Kueue admitted."""
    if not entry:
        return 0
    admitted = Resources(dig(entry["template"]["spec"]["containers"][0], "resources.requests"))
    admitted += pod_set.requests * 0  # a resource that Kueue was not asked for has a limit of zero
    return 0 if pod_set.requests.over(admitted) else int(entry["count"])


def _enqueue(workload: Workload, view: View, queue: str, wl: Object | None) -> Decision:
    if refusal := _refusal(workload):
        return Decision(verdict=Verdict.REJECT, reason=refusal, queue=queue)
    if wl and any(view.pods()) and condition(wl, "Evicted"):  # Kueue has already taken the quota back
        return Decision(intents=[Keep(wl)], verdict=Verdict.EVICT, reason="Kueue evicted it", queue=queue)
    if not queue or not workload.pod_sets:
        return Decision()
    spec: dict[str, Any] = {
        "queueName": queue,
        "podSets": [_pod_set_entry(pod_set) for pod_set in workload.pod_sets if pod_set.count],
    }
    if name := workload.labels.get(api.PRIORITY_LABEL):
        if (priority := view.get(api.PRIORITY_CLASS, name)) is None:
            return Decision(verdict=Verdict.HOLD, reason=waits.no_priority_class(name, view), queue=queue)
        reference = {"group": api.PRIORITY_CLASS.group, "kind": api.PRIORITY_CLASS.name, "name": name}
        spec |= {"priority": priority["value"], "priorityClassRef": reference}
    name = view.name_for(api.WORKLOAD, f"{workload.kind.lower()}-{workload.name}")
    metadata = {"name": name, "labels": {api.PREFIX + "job-uid": workload.uid}}
    intent = Replace({"apiVersion": api.VERSION, "kind": "Workload", "metadata": metadata, "spec": spec})
    reason = waits.pending_reason(wl or {"spec": spec}, view)
    return Decision(intents=[intent], verdict=Verdict.HOLD, reason=reason, queue=queue)


def _assignments(wl: Object) -> list[Object]:
    return list(dig(wl, "status.admission.podSetAssignments", ()))


def _flavors(wl: Object, pod_set: str = "") -> list[str]:
    chosen = (a for a in _assignments(wl) if pod_set in ("", a["name"]))
    return sorted({flavor for assignment in chosen for flavor in dig(assignment, "flavors", {}).values()})


def pod_edit(pod_set: PodSet, view: View) -> PodEdit | None:
    """What the admission means for these pods: the flavors' nodes, the checks' updates, and any topology."""
    if (wl := api.own_workload(view)) is None:
        return None
    name = _name(pod_set)
    flavors = [dig(view.get(api.FLAVOR, flavor), "spec", {}) for flavor in _flavors(wl, name)]
    checks = dig(wl, "status.admissionChecks", ())
    updates = [update for check in checks for update in check.get("podSetUpdates", ()) if update["name"] == name]
    sources = [*flavors, *updates]

    def merged(*fields: str) -> dict[str, str]:
        return {key: value for source in sources for field in fields for key, value in source.get(field, {}).items()}

    labels, annotations = merged("labels"), merged("annotations")
    gates = []
    if any(a["name"] == name and a.get("topologyAssignment") for a in _assignments(wl)):
        gates.append(api.PREFIX + "topology")
        labels[api.POD_SET_LABEL] = name
        annotations[api.PREFIX + "workload"] = wl["metadata"]["name"]
        if not any(key in pod_set.template["metadata"]["annotations"] for key in TOPOLOGY.values()):
            annotations[api.PREFIX + "podset-unconstrained-topology"] = "true"
    tolerations = [toleration for source in sources for toleration in source.get("tolerations", ())]
    selector = merged("nodeLabels", "nodeSelector")
    return PodEdit(labels=labels, annotations=annotations, node_selector=selector, tolerations=tolerations, gates=gates)


def decide_ending(workload: Workload, ending: Ending, view: View) -> Decision:
    if (wl := api.own_workload(view)) is None:
        return Decision()
    if ending.cluster_stays and condition(wl, "Evicted"):
        return Decision(intents=[Keep(wl)], verdict=Verdict.EVICT, reason="Kueue wants its quota back")
    if not ending.over:
        return Decision(intents=[Keep(wl)], limits=_limits(workload, wl) if ending.cluster_stays else None)
    return Decision(intents=[_free_quota(wl, ending, view)])


def _free_quota(wl: Object, ending: Ending, view: View) -> Intent:
    if ending.how in ("succeeded", "failed"):
        if condition(wl, "Finished"):
            return Keep(wl)
        return _set_conditions(wl, view, {"Finished": (True, ending.how.capitalize(), f"The job {ending.how}")})
    # An evicted Workload is kept, since Kueue counts requeues on it and an administrator may have deactivated it.
    if ending.how == "evicted" and not dig(wl, "status.admission"):
        return Keep(wl)
    if ending.how == "evicted" and (evicted := condition(wl, "Evicted")):
        reason, message = evicted.get("reason", "Evicted"), evicted.get("message", "")
        changes = {
            "QuotaReserved": (False, "Pending", message),
            "Admitted": (False, "NoReservation", "The workload has no reservation"),
            "PodsReady": (False, "WaitForStart", "The pods are gone"),
            "Requeued": (reason in REQUEUED_AT_ONCE, reason, message),
        }
        return _set_conditions(wl, view, changes, admission=None)
    return Release(wl, f"LocalQueue {dig(wl, 'spec.queueName')}")


def _set_conditions(wl: Object, view: View, changes: dict[str, tuple[bool, str, str]], **status: Any) -> PatchStatus:
    """`changes` gives the status, reason and message of each condition."""
    stamp = {"lastTransitionTime": timestamp(view.now), "observedGeneration": dig(wl, "metadata.generation", 0)}
    kept = [entry for entry in dig(wl, "status.conditions", ()) if entry["type"] not in changes]
    new = [
        {"type": name, "status": str(holds), "reason": reason, "message": text, **stamp}
        for name, (holds, reason, text) in changes.items()
    ]
    return PatchStatus(wl, {"conditions": kept + new, **status})
