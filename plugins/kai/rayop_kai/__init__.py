"""KAI Scheduler: one PodGroup for each workload, with a subgroup for each pod set.

KAI's pod grouper is told to keep out: it sizes a gang from the spec as written, and has no place for a submitter."""

import re
from collections.abc import Mapping
from pathlib import Path

from rayop import (
    Decision,
    Declaration,
    Ending,
    Ensure,
    Keep,
    Kind,
    PodEdit,
    PodSet,
    Release,
    Settings,
    Verdict,
    View,
    Wait,
    Workload,
    dig,
    dns_label,
    hookimpl,
)

POD_GROUP = Kind("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups")
QUEUE = Kind("scheduling.run.ai/v2", "Queue", "queues", namespaced=False)
QUEUE_LABEL, NODE_POOL = "kai.scheduler/queue", "kai.scheduler/node-pool"
PREEMPTIBILITY, TOPOLOGY = "kai.scheduler/preemptibility", "kai.scheduler/topology"
GROUP, SUBGROUP, SKIP_GROUPER = "pod-group-name", "kai.scheduler/subgroup-name", "kai.scheduler/skip-podgrouper"
LEVELS = {f"{kind}TopologyLevel": f"{TOPOLOGY}-{kind}-placement" for kind in ("required", "preferred")}
DURATIONS = {
    "preemptionDelay": "kai.scheduler/preemption-delay",
    "stalenessGracePeriod": "kai.scheduler/staleness-grace-period",
}
GO_DURATION = re.compile(r"-?([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+|0")
ADVICE = {
    "OverLimit": "Wait for the queue's other workloads to end, or raise its limit.",
    "NonPreemptibleOverQuota": f"Raise the queue's quota, or set the label {PREEMPTIBILITY} to preemptible.",
}


class KaiSettings(Settings):
    default_queue: str = "default-queue"
    """The queue of a workload that names none."""
    default_priority_class: str = "train"
    """The PodGroup's class when the workload names none."""
    scheduler_name: str = "kai-scheduler"
    """The name that KAI's scheduler answers to."""


@hookimpl
def declare() -> Declaration:
    return Declaration(
        name="kai-scheduler",
        api=1,
        settings=KaiSettings,
        owns=[POD_GROUP],
        reads=[QUEUE],
        labels=[QUEUE_LABEL, NODE_POOL, PREEMPTIBILITY, "ray.io/priority-class-name"],
        components=["kai-scheduler"],
        local=Path(__file__).with_name("local.yaml"),
    )


def _name(workload: Workload, view: View) -> str:
    return view.name_for(POD_GROUP, f"ray-{workload.name}-pg")


def _inherited(view: View) -> str | None:
    """The group that KAI's grouper made for pods that KubeRay started: empty until it has. None for our own pods."""
    pod = next(view.pods(), None)
    return pod.annotations.get(GROUP, "") if pod and SKIP_GROUPER not in pod.annotations else None


def _label(workload: Workload, key: str) -> str:
    """KAI takes its labels from the workload, and failing that from a pod."""
    places = (workload.labels, *(pod_set.template["metadata"]["labels"] for pod_set in workload.pod_sets))
    return next((place[key] for place in places if place.get(key)), "")


def _queue(workload: Workload, view: View, settings: KaiSettings) -> str:
    head = next(view.pods(), None)
    if head and head.placed and (group := view.get(POD_GROUP, _inherited(view) or _name(workload, view))):
        return str(dig(group, "spec.queue", ""))  # running pods stay on the books of the queue that let them in
    return _label(workload, QUEUE_LABEL) or settings.default_queue


def _topology(annotations: Mapping[str, str]) -> dict[str, str] | None:
    levels = {field: annotations[key] for field, key in LEVELS.items() if annotations.get(key)}
    return {"topology": annotations.get(TOPOLOGY, ""), **levels} if levels else None


def _subgroup(workload: Workload, pod_set: PodSet) -> dict[str, object]:
    """Even a set with no minimum has one: KAI never schedules a pod whose subgroup is not listed."""
    given = {TOPOLOGY: workload.annotations.get(TOPOLOGY, ""), **pod_set.template["metadata"].get("annotations", {})}
    constraint = {"topologyConstraint": topology} if (topology := _topology(given)) else {}
    return {"name": dns_label(pod_set.name), "minMember": pod_set.minimum, **constraint}


def _mistake(workload: Workload, subgroups: list[dict[str, object]]) -> str:
    if (value := _label(workload, PREEMPTIBILITY)) not in ("", "preemptible", "non-preemptible"):
        return f"{PREEMPTIBILITY} must be preemptible or non-preemptible, not {value!r}"
    for key in DURATIONS.values():  # one PodGroup that KAI cannot parse would blind it to them all
        if not GO_DURATION.fullmatch(value := workload.annotations.get(key, "0")):
            return f"{key} must be a duration such as 90s or 5m, not {value!r}"
    constraints = [_topology(workload.annotations), *(subgroup.get("topologyConstraint") for subgroup in subgroups)]
    if any(constraint and not dig(constraint, "topology") for constraint in constraints):
        return f"a topology placement needs the annotation {TOPOLOGY}, which names the Topology"
    return ""


@hookimpl
def on_submission(workload: Workload, view: View, settings: KaiSettings) -> Decision:
    queue = _queue(workload, view, settings)
    if not workload.members or _inherited(view) is not None:
        return Decision(queue=queue)
    subgroups = [_subgroup(workload, pod_set) for pod_set in workload.pod_sets]
    if mistake := _mistake(workload, subgroups):
        kept = [Keep(group) for group in view.owned(POD_GROUP) if any(view.pods())]
        return Decision(intents=kept, verdict=Verdict.HOLD, reason=mistake, queue=queue)
    spec = {
        "minMember": workload.members,
        "subGroups": subgroups,
        "queue": queue,
        "priorityClassName": workload.priority_class or settings.default_priority_class,
        "preemptibility": _label(workload, PREEMPTIBILITY) or None,
        "topologyConstraint": _topology(workload.annotations),
        **{field: workload.annotations.get(key) for field, key in DURATIONS.items()},
    }
    metadata = {"name": _name(workload, view), "labels": _pool(workload)}
    group = {"apiVersion": POD_GROUP.api_version, "kind": POD_GROUP.name, "metadata": metadata, "spec": spec}
    return Decision(intents=[Ensure(group)], queue=queue)


def _pool(workload: Workload) -> dict[str, str]:
    return {NODE_POOL: pool} if (pool := _label(workload, NODE_POOL)) else {}


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: KaiSettings) -> PodEdit:
    if not workload.members:  # a lone submitter for a shared cluster: there is no gang for it to join
        return PodEdit(priority_class=workload.priority_class)
    labels, annotations = {QUEUE_LABEL: _queue(workload, view, settings), **_pool(workload)}, {}
    inherited = _inherited(view)
    if inherited is None or (inherited and pod_set.role == "submitter"):
        # The grouper's PodGroup has no subgroup for a submitter, so there it goes in with the head.
        labels[SUBGROUP] = "headgroup" if inherited else dns_label(pod_set.name)
        annotations = {GROUP: inherited or _name(workload, view), SKIP_GROUPER: "true"}
    return PodEdit(
        scheduler_name=settings.scheduler_name,
        priority_class=workload.priority_class,
        labels=labels,
        annotations=annotations,
    )


@hookimpl
def on_terminal(workload: Workload, ending: Ending, view: View, settings: KaiSettings) -> Decision | None:
    if ending.cluster_stays and workload.members:  # KAI evicts a whole gang once a subgroup stays under its minimum
        return on_submission(workload, view, settings)
    if not ending.over:
        return None
    notes = [(g, f"queue {dig(g, 'spec.queue')}, {dig(g, 'spec.minMember')} pods") for g in view.owned(POD_GROUP)]
    return Decision(intents=[Release(group, note) for group, note in notes])


@hookimpl
def explain_wait(workload: Workload, view: View) -> Wait | None:
    if not workload.members or (group := view.get(POD_GROUP, _inherited(view) or _name(workload, view))) is None:
        return None
    queue = dig(group, "spec.queue", "")
    if view.knows(QUEUE) and not view.get(QUEUE, queue):
        advice = f"Create it, or change {QUEUE_LABEL}."
        return Wait(message=f"KAI queue {queue} does not exist", advice=advice, hopeless=True)
    conditions = [c for c in dig(group, "status.schedulingConditions", ()) if c.get("status") == "True"]
    reasons = [reason for condition in conditions[-1:] for reason in condition.get("reasons") or [condition]]
    if not (said := min(reasons, key=lambda reason: reason.get("reason") not in ADVICE, default=None)):
        return None
    return Wait(
        message=f"waiting in KAI queue {queue}: {said.get('reason')}: {' '.join(said.get('message', '').split())}",
        advice=ADVICE.get(said.get("reason", ""), "Add nodes that fit, or ask for less."),
    )
