"""Volcano: one PodGroup for each workload, with a minimum for each role."""

from dataclasses import replace
from pathlib import Path

from rayop import (
    Decision,
    Declaration,
    Ending,
    Ensure,
    Kind,
    Object,
    PodEdit,
    PodSet,
    Release,
    Resources,
    Settings,
    Verdict,
    View,
    Wait,
    Workload,
    condition,
    dig,
    hookimpl,
)

API = "scheduling.volcano.sh/v1beta1"
POD_GROUP = Kind(API, "PodGroup", "podgroups")
QUEUE = Kind(API, "Queue", "queues", namespaced=False)
EVENTS = Kind.events("involvedObject.kind=PodGroup,reason=Unschedulable")
QUEUE_LABEL = "volcano.sh/queue-name"
PRIORITY_LABEL = "ray.io/priority-class-name"
MODE_LABEL = "volcano.sh/network-topology-mode"
TIER_LABEL = "volcano.sh/network-topology-highest-tier-allowed"
FULL_SIZE_ANNOTATION = "rayop.io/full-size"
MAX_TIER_DIGITS = 9


class VolcanoSettings(Settings):
    default_queue: str = ""
    """The queue of a workload that names none. Absent: Volcano chooses, usually `default`."""
    scheduler_name: str = "volcano"
    """The name that Volcano's scheduler answers to."""


@hookimpl
def declare() -> Declaration:
    return Declaration(
        name="volcano",
        api=1,
        settings=VolcanoSettings,
        owns=[POD_GROUP],
        reads=[QUEUE, EVENTS],
        labels=[QUEUE_LABEL, PRIORITY_LABEL, MODE_LABEL, TIER_LABEL],
        components=["volcano"],
        local=Path(__file__).with_name("local.yaml"),
    )


def _group_name(workload: Workload, view: View) -> str:
    return view.name_for(POD_GROUP, f"ray-{workload.name}-pg")


@hookimpl
def on_submission(workload: Workload, view: View, settings: VolcanoSettings) -> Decision:
    if not workload.members:
        return Decision()
    mode, tier = workload.labels.get(MODE_LABEL), workload.labels.get(TIER_LABEL)
    tier_is_valid = tier is None or (tier.isdecimal() and len(tier) <= MAX_TIER_DIGITS)
    if mode not in (None, "hard", "soft") or not tier_is_valid:
        reason = f"{MODE_LABEL} must be hard or soft, and {TIER_LABEL} a whole number: they are {mode!r} and {tier!r}"
        return Decision(verdict=Verdict.HOLD, reason=reason)
    topology, warnings = None, []
    if mode or tier:
        topology = {"mode": mode or "hard", "highestTierAllowed": int(tier) if tier else None}
    if mode == "hard" and not tier:
        warnings.append(f"{MODE_LABEL} is hard and {TIER_LABEL} is not set, so nothing is constrained")
    queue = _queue(workload, view, settings)
    spec = {
        "minMember": workload.members,
        "minTaskMember": {pod_set.name: pod_set.minimum for pod_set in workload.pod_sets if pod_set.minimum},
        "minResources": workload.requests.as_json(),
        "priorityClassName": workload.priority_class or None,
        "networkTopology": topology,
    }
    if queue:
        spec["queue"] = queue
    metadata = {"name": _group_name(workload, view), "annotations": workload.annotations}
    group = {"apiVersion": API, "kind": "PodGroup", "metadata": metadata, "spec": spec}
    decision = Decision(intents=[Ensure(group)], queue=queue or "default", warnings=warnings)
    return _unless_too_large(decision, workload, view)


def _unless_too_large(decision: Decision, workload: Workload, view: View) -> Decision:
    """A gang that can never start gets no pods: Volcano sets a share aside for pending pods, at other queues' cost."""
    excess = _excess(workload.requests, view, decision.queue)
    if not excess or workload.ready or any(pod.placed for pod in view.pods()):
        return decision
    return replace(decision, verdict=Verdict.EVICT if any(view.pods()) else Verdict.HOLD, reason=excess)


def _capability(view: View, queue: str) -> Resources:
    """The queue's limits. Volcano reads a zero as no limit for CPU and memory, and only for those."""
    written = Resources(dig(view.get(QUEUE, queue), "spec.capability"))
    return Resources({name: amount for name, amount in written.items() if amount or name not in ("cpu", "memory")})


def _excess(requests: Resources, view: View, queue: str) -> str:
    """Says how the requests exceed the queue's whole capability. Empty if they do not."""
    capability = _capability(view, queue)
    sizes = ", ".join(f"{name} {requests[name]} of {capability[name]}" for name in requests.over(capability))
    return f"the gang asks for more than the whole quota of Volcano queue {queue}: {sizes}" if sizes else ""


def _queue(workload: Workload, view: View, settings: VolcanoSettings) -> str:
    """Running pods stay in the queue that admitted them, whatever the label says now."""
    wanted = workload.labels.get(QUEUE_LABEL) or settings.default_queue
    current = dig(view.get(POD_GROUP, _group_name(workload, view)), "spec.queue")
    if not current or current == (wanted or "default"):
        return wanted
    first_pod = next(view.pods(), None)
    return str(current) if first_pod and first_pod.placed else wanted


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: VolcanoSettings) -> PodEdit:
    if not workload.members:  # a lone submitter for a shared cluster: there is no gang for it to join
        return PodEdit(priority_class=workload.priority_class)
    return PodEdit(
        scheduler_name=settings.scheduler_name,
        priority_class=workload.priority_class,
        labels={key: workload.labels[key] for key in (QUEUE_LABEL, PRIORITY_LABEL) if key in workload.labels},
        annotations={"scheduling.k8s.io/group-name": _group_name(workload, view), "volcano.sh/task-spec": pod_set.name},
    )


@hookimpl
def on_terminal(workload: Workload, ending: Ending, view: View) -> Decision | None:
    groups = view.owned(POD_GROUP)
    if ending.over:  # a group with no pods goes back to Inqueue, where it holds all that it asks for
        return Decision(intents=[Release(group, _describe(group)) for group in groups])
    sizes = {pod_set.name: pod_set.requests for pod_set in workload.pod_sets}
    if ending.cluster_stays or not ending.remaining or not ending.remaining.keys() <= sizes.keys():
        return None
    # Volcano does not count terminating pods, so it is the group's own request that holds their share.
    left = sum((sizes[name] * count for name, count in ending.remaining.items()), Resources())
    spec = {"minMember": sum(ending.remaining.values()), "minTaskMember": None, "minResources": left.as_json()}
    return Decision(intents=[Ensure(_shrunk(group, spec)) for group in groups])


def _shrunk(group: Object, spec: Object) -> Object:
    metadata = {"name": group["metadata"]["name"], "annotations": {FULL_SIZE_ANNOTATION: _describe(group)}}
    return {"apiVersion": API, "kind": "PodGroup", "metadata": metadata, "spec": {**group["spec"], **spec}}


def _requests(group: Object) -> Resources:
    return Resources(dig(group, "spec.minResources"))


def _describe(group: Object) -> str:
    size = f"queue {dig(group, 'spec.queue', 'default')}, {dig(group, 'spec.minMember', 0)} pods, {_requests(group)}"
    return str(dig(group, "metadata.annotations", {}).get(FULL_SIZE_ANNOTATION, size))


@hookimpl
def explain_wait(workload: Workload, view: View, detailed: bool) -> Wait | None:
    if not workload.members or (group := view.get(POD_GROUP, _group_name(workload, view))) is None:
        return None
    queue_name = dig(group, "spec.queue", "default")
    queue = view.get(QUEUE, queue_name)
    if queue is None and view.knows(QUEUE):
        advice = f"Create it, or change {QUEUE_LABEL}."
        return Wait(message=f"Volcano queue {queue_name} does not exist", advice=advice, hopeless=True)
    if (state := dig(queue, "status.state", "Open")) != "Open":
        return Wait(message=f"Volcano queue {queue_name} is {state}", advice="Open it, or use another.")
    if _is_pending(group):
        return _wait_for_quota(view, group, queue_name, detailed)
    return _wait_for_nodes(view, group)


def _is_pending(group: Object) -> bool:
    return bool(dig(group, "status.phase", "Pending") == "Pending")


def _wait_for_nodes(view: View, group: Object) -> Wait | None:
    cause = condition(group, "Unschedulable").get("message")
    for pod in view.troubled_pods():
        # Volcano calls all the pods of an incomplete gang unschedulable. Only the message shows which does not fit.
        if pod.reason == "Unschedulable" and not pod.message.startswith("pod group is not ready"):
            cause = f"{pod.group} does not fit: {pod.message}"
            break
    if not cause:
        return None
    return Wait(message=f"Volcano cannot place the gang: {cause}", advice="Add nodes that fit, or ask for less.")


def _wait_for_quota(view: View, group: Object, queue: str, detailed: bool) -> Wait:
    requests, capability = _requests(group), _capability(view, queue)
    details = _queue_details(view, group, queue, capability) if detailed and capability else []
    # Only an event says why a group is not admitted. Vaguer ones have the same reason, so the text must be read.
    events = [event.get("message", "") for event in view.events(group["metadata"]["uid"])]
    cause = next((text for text in reversed(events) if "quota" in text or "overused" in text), "")
    if message := _excess(requests, view, queue):
        if cause:
            message += f" ({cause})"
        advice = "Ask for less, or raise the queue's capability."
        return Wait(message=message, advice=advice, details=details, hopeless=True)
    message = f"waiting in Volcano queue {queue}: {cause or 'not admitted yet'}"
    advice = "Wait for the queue's other workloads to end, or raise its capability."
    return Wait(message=message, advice=advice, details=details)


def _queue_details(view: View, mine: Object, queue: str, capability: Resources) -> list[str]:
    in_queue = (group for group in view.all(POD_GROUP) if dig(group, "spec.queue", "default") == queue)
    others = [group for group in in_queue if group is not mine]
    holders = [group for group in others if dig(group, "status.phase") in ("Inqueue", "Running", "Unknown")]
    created = dig(mine, "metadata.creationTimestamp", "")
    ahead = [group for group in others if _is_pending(group) and dig(group, "metadata.creationTimestamp", "") < created]
    # Holders may run more than their minimum, or have no pods yet, so take the larger of the two counts.
    used = sum(map(_requests, holders), Resources()) | Resources(dig(view.get(QUEUE, queue), "status.allocated"))
    free = (capability - used) | (capability * 0)  # never below zero
    return [
        f"asked: {_requests(mine)}",
        "free: " + ", ".join(f"{name} {free[name]}" for name in sorted(capability)),
        *(f"held by {dig(g, 'metadata.namespace')}/{dig(g, 'metadata.name')}: {_requests(g)}" for g in holders),
        f"waiting ahead: {len(ahead)}",
    ]
