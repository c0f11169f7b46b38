"""Volcano: one PodGroup for each workload, with a minimum for each role."""

from itertools import islice
from pathlib import Path

from rayop import (
    Decision,
    Declaration,
    Ending,
    Ensure,
    Keep,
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
QUEUE_LABEL, PRIORITY_LABEL = "volcano.sh/queue-name", "ray.io/priority-class-name"
FULL_SIZE = "rayop.io/full-size"
MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier-allowed"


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
        labels=[QUEUE_LABEL, PRIORITY_LABEL, MODE, TIER],
        components=["volcano"],
        local=Path(__file__).with_name("local.yaml"),
    )


def _name(workload: Workload, view: View) -> str:
    return view.name_for(POD_GROUP, f"ray-{workload.name}-pg")


@hookimpl
def on_submission(workload: Workload, view: View, settings: VolcanoSettings) -> Decision:
    if not workload.members:
        return Decision()
    name, mode, tier = _name(workload, view), workload.labels.get(MODE), workload.labels.get(TIER)
    if mode not in (None, "hard", "soft") or not (tier is None or (tier.isdecimal() and len(tier) < 10)):
        reason = f"{MODE} must be hard or soft, and {TIER} a whole number: they are {mode!r} and {tier!r}"
        return Decision(
            intents=[Keep(group) for group in view.owned(POD_GROUP) if any(view.pods())],
            verdict=Verdict.HOLD,
            reason=reason,
        )
    queue = workload.labels.get(QUEUE_LABEL) or settings.default_queue
    joined = dig(view.get(POD_GROUP, name), "spec.queue")
    if joined and joined != (queue or "default") and any(pod.placed for pod in islice(view.pods(), 1)):
        queue = joined  # running pods stay on the books of the queue that admitted them
    spec = {
        "minMember": workload.members,
        "minTaskMember": {pod_set.name: pod_set.minimum for pod_set in workload.pod_sets if pod_set.minimum},
        "minResources": workload.requests.as_json(),
        **({"queue": queue} if queue else {}),
        "priorityClassName": workload.priority_class or None,
        "networkTopology": {"mode": mode or "hard", "highestTierAllowed": tier and int(tier)} if mode or tier else None,
    }
    warnings = [f"{MODE} is hard and {TIER} is not set, so nothing is constrained"] * (mode == "hard" and not tier)
    group = {
        "apiVersion": API,
        "kind": "PodGroup",
        "metadata": {"name": name, "annotations": workload.annotations},
        "spec": spec,
    }
    return Decision(intents=[Ensure(group)], queue=queue or "default", warnings=warnings)


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: VolcanoSettings) -> PodEdit:
    if not workload.members:  # a lone submitter for a shared cluster: there is no gang for it to join
        return PodEdit(priority_class=workload.priority_class)
    return PodEdit(
        scheduler_name=settings.scheduler_name,
        priority_class=workload.priority_class,
        labels={key: workload.labels[key] for key in (QUEUE_LABEL, PRIORITY_LABEL) if key in workload.labels},
        annotations={"scheduling.k8s.io/group-name": _name(workload, view), "volcano.sh/task-spec": pod_set.name},
    )


@hookimpl
def on_terminal(workload: Workload, ending: Ending, view: View, settings: VolcanoSettings) -> Decision:
    if ending.cluster_stays and workload.members:
        return on_submission(workload, view, settings)
    groups = view.owned(POD_GROUP)
    if ending.over:  # a group with no pods goes back to Inqueue, where it holds all that it asks for
        return Decision(intents=[Release(group, _describe(group)) for group in groups])
    sizes = {pod_set.name: pod_set.requests for pod_set in workload.pod_sets}
    if not ending.remaining or not ending.remaining.keys() <= sizes.keys():
        return Decision(intents=[Keep(group) for group in groups])
    # Volcano does not count terminating pods, so it is the group's own request that holds their share.
    left = sum((sizes[name] * count for name, count in ending.remaining.items()), Resources())
    spec = {"minMember": sum(ending.remaining.values()), "minTaskMember": None, "minResources": left.as_json()}
    return Decision(intents=[Ensure(_shrunk(group, spec)) for group in groups])


def _shrunk(group: Object, spec: Object) -> Object:
    metadata = {"name": group["metadata"]["name"], "annotations": {FULL_SIZE: _describe(group)}}
    return {"apiVersion": API, "kind": "PodGroup", "metadata": metadata, "spec": {**group["spec"], **spec}}


def _asks(group: Object) -> Resources:
    return Resources(dig(group, "spec.minResources"))


def _describe(group: Object) -> str:
    size = f"queue {dig(group, 'spec.queue', 'default')}, {dig(group, 'spec.minMember', 0)} pods, {_asks(group)}"
    return str(dig(group, "metadata.annotations", {}).get(FULL_SIZE, size))


@hookimpl
def explain_wait(workload: Workload, view: View, detailed: bool) -> Wait | None:
    if not workload.members or (group := view.get(POD_GROUP, _name(workload, view))) is None:
        return None
    name, asks = dig(group, "spec.queue", "default"), _asks(group)
    queue = view.get(QUEUE, name)
    if queue is None and view.knows(QUEUE):
        return Wait(
            message=f"Volcano queue {name} does not exist", advice=f"Create it, or change {QUEUE_LABEL}.", hopeless=True
        )
    if dig(queue, "status.state", "Open") != "Open":
        return Wait(message=f"Volcano queue {name} is {dig(queue, 'status.state')}", advice="Open it, or use another.")
    capability = Resources(dig(queue, "spec.capability"))
    if dig(group, "status.phase", "Pending") != "Pending":
        # While the gang is incomplete, Volcano calls all its pods unschedulable.
        blamed = (pod for pod in view.troubled_pods() if not pod.message.startswith("pod group is not ready"))
        misfit = next((pod for pod in blamed if pod.reason == "Unschedulable"), None)
        said = (
            f"{misfit.group} does not fit: {misfit.message}"
            if misfit
            else condition(group, "Unschedulable").get("message")
        )
        return (
            Wait(message=f"Volcano cannot place the gang: {said}", advice="Add nodes that fit, or ask for less.")
            if said
            else None
        )
    details = _books(view, group, name, capability) if detailed and capability else []
    # Only an event says why a group is not admitted, and vaguer ones of the same reason come beside it.
    events = [event.get("message", "") for event in view.events(group["metadata"]["uid"])]
    said = next((text for text in reversed(events) if "quota" in text or "overused" in text), "")
    if short := asks.over(capability):
        sizes = ", ".join(f"{resource} {asks[resource]} of {capability[resource]}" for resource in short)
        message = f"the gang asks for more than the whole quota of Volcano queue {name}: {sizes}" + (
            said and f" ({said})"
        )
        return Wait(
            message=message, advice="Ask for less, or raise the queue's capability.", details=details, hopeless=True
        )
    advice = "Wait for the queue's other workloads to end, or raise its capability."
    return Wait(
        message=f"waiting in Volcano queue {name}: {said or 'not admitted yet'}", advice=advice, details=details
    )


def _books(view: View, mine: Object, queue: str, capability: Resources) -> list[str]:
    others = [
        group for group in view.all(POD_GROUP) if dig(group, "spec.queue", "default") == queue and group is not mine
    ]
    holders = [group for group in others if dig(group, "status.phase") in ("Inqueue", "Running", "Unknown")]
    made = dig(mine, "metadata.creationTimestamp", "")
    ahead = [
        g
        for g in others
        if dig(g, "status.phase", "Pending") == "Pending" and dig(g, "metadata.creationTimestamp", "") < made
    ]
    used = sum(map(_asks, holders), Resources()) | Resources(dig(view.get(QUEUE, queue), "status.allocated"))
    free = ", ".join(f"{name} {(capability - used | capability * 0)[name]}" for name in sorted(capability))
    held = [f"held by {dig(g, 'metadata.namespace')}/{dig(g, 'metadata.name')}: {_asks(g)}" for g in holders]
    return [f"asked: {_asks(mine)}", f"free: {free}", *held, f"waiting ahead: {len(ahead)}"]
