"""KAI Scheduler: one PodGroup for each workload, with a subgroup for the head and for each worker group.

KAI's pod grouper is told to keep out: it sizes a gang from the spec as written, and has no place for a submitter."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from rayop import (
    Decision,
    Declaration,
    Ending,
    Object,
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
from rayop_kai import segments
from rayop_kai.api import POD_GROUP as POD_GROUP
from rayop_kai.api import QUEUE as QUEUE
from rayop_kai.queues import describe_queues as describe_queues

QUEUE_LABEL = "kai.scheduler/queue"
NODE_POOL = "kai.scheduler/node-pool"
PREEMPTIBILITY = "kai.scheduler/preemptibility"
TOPOLOGY = "kai.scheduler/topology"
GROUP = "pod-group-name"
SUBGROUP = "kai.scheduler/subgroup-name"
SKIP_GROUPER = "kai.scheduler/skip-podgrouper"
# These two give a field of the PodGroup, and the annotation that sets it.
LEVELS = {
    "requiredTopologyLevel": "kai.scheduler/topology-required-placement",
    "preferredTopologyLevel": "kai.scheduler/topology-preferred-placement",
}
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


def _group_name(workload: Workload, view: View) -> str:
    return view.name_for(POD_GROUP, f"ray-{workload.name}-pg")


def _inherited_group(workload: Workload, view: View) -> str | None:
    """The group that KAI's grouper made for the pods: empty until it has. None while they are in our own group.

    The grouper has the pods that KubeRay started. Before KAI 0.15 it ignores SKIP_GROUPER, and takes ours too."""
    if (pod := next(view.pods(), None)) is None:
        return None
    group = pod.annotations.get(GROUP, "")
    if SKIP_GROUPER in pod.annotations and group == _group_name(workload, view):
        return None
    return group


def _pod_group(workload: Workload, view: View) -> Object | None:
    return view.get(POD_GROUP, _inherited_group(workload, view) or _group_name(workload, view))


def _label(workload: Workload, key: str) -> str:
    """KAI takes its labels from the workload, and failing that from a pod."""
    places = (workload.labels, *(pod_set.template["metadata"]["labels"] for pod_set in workload.pod_sets))
    return next((place[key] for place in places if place.get(key)), "")


def _queue(workload: Workload, view: View, settings: KaiSettings) -> str:
    """Running pods stay in the queue that admitted them, whatever the label says now."""
    first_pod = next(view.pods(), None)
    if first_pod and first_pod.placed and (group := _pod_group(workload, view)):
        return str(dig(group, "spec.queue", ""))
    return _label(workload, QUEUE_LABEL) or settings.default_queue


def _topology(annotations: Mapping[str, str]) -> dict[str, str] | None:
    levels = {field: annotations[key] for field, key in LEVELS.items() if annotations.get(key)}
    return {"topology": annotations.get(TOPOLOGY, ""), **levels} if levels else None


def _sets_with_a_subgroup(workload: Workload, view: View) -> list[PodSet]:
    """Before 0.15 KAI refuses a subgroup with no minimum, so one is listed only for workers that need it.

    What is listed stays: KAI neither schedules nor counts a pod whose subgroup is missing."""
    listed = segments.top_level(_pod_group(workload, view))
    return [
        pod_set
        for pod_set in workload.pod_sets
        if dns_label(pod_set.name) in listed or (pod_set.count and pod_set.role != "submitter")
    ]


def _template_annotations(workload: Workload, pod_set: PodSet) -> dict[str, str]:
    """A template that names no Topology has the workload's."""
    return {TOPOLOGY: workload.annotations.get(TOPOLOGY, ""), **pod_set.template["metadata"].get("annotations", {})}


def _subgroups(workload: Workload, view: View) -> tuple[list[segments.Subgroup], list[segments.Layout]]:
    """The subgroups of whole pod sets, and what lies below those that are split."""
    pod_group = _pod_group(workload, view)
    top_level, layouts = [], []
    for pod_set in _sets_with_a_subgroup(workload, view):
        written = _template_annotations(workload, pod_set)
        subgroup: segments.Subgroup = {"name": dns_label(pod_set.name)}
        if segments.is_split(pod_set, pod_group):
            layout = segments.layout(workload, pod_set, written[TOPOLOGY], pod_group)
            subgroup["minSubGroup"] = layout.segments
            layouts.append(layout)
        else:
            subgroup["minMember"] = pod_set.minimum
        if topology := _topology(written):
            subgroup["topologyConstraint"] = topology
        top_level.append(subgroup)
    return top_level, layouts


def _problem(workload: Workload, view: View) -> str:
    if (value := _label(workload, PREEMPTIBILITY)) not in ("", "preemptible", "non-preemptible"):
        return f"{PREEMPTIBILITY} must be preemptible or non-preemptible, not {value!r}"
    for key in DURATIONS.values():  # one PodGroup that KAI cannot parse would blind it to them all
        if not GO_DURATION.fullmatch(value := workload.annotations.get(key, "0")):
            return f"{key} must be a duration such as 90s or 5m, not {value!r}"
    unnamed = f"a topology placement needs the annotation {TOPOLOGY}, which names the Topology"
    if _topology(workload.annotations) and not workload.annotations.get(TOPOLOGY):
        return unnamed
    for pod_set in _sets_with_a_subgroup(workload, view):
        written = _template_annotations(workload, pod_set)
        split = segments.is_split(pod_set, _pod_group(workload, view))
        if (_topology(written) or (split and segments.levels(pod_set))) and not written[TOPOLOGY]:
            return unnamed
        if split and (problem := segments.problem(pod_set)):
            return problem
    return ""


def _warnings(workload: Workload, view: View) -> Iterator[str]:
    if "minMember" in view.last_error:
        yield "a worker group with no minimum needs KAI 0.15 or later: raise minReplicas, or upgrade KAI"
    inherited = _inherited_group(workload, view) is not None
    for pod_set in workload.pod_sets:
        ignored = f"the segments of group {pod_set.name} are ignored"
        if pod_set.priority_class:
            yield f"KAI preempts by the PodGroup's priority, so group {pod_set.name} is only spare, and no lower"
        if pod_set.hosts > 1 and (workload.elastic or pod_set.priority_class):
            yield f"KAI places spare pods one by one, so a replica of {pod_set.name} above the minimum may be in part"
        if not segments.asked_for(pod_set):
            continue
        if inherited:
            yield f"{ignored}: KAI's pod grouper has the pods, as it does for KubeRay's and before KAI 0.15"
        elif not pod_set.indexed:
            yield f"{ignored}: replicas cannot be told apart without the gate RayMultiHostIndexing"
        elif not segments.is_split(pod_set, _pod_group(workload, view)):
            yield f"{ignored} until the next attempt: its pods were made without them"


@hookimpl
def on_submission(workload: Workload, view: View, settings: KaiSettings) -> Decision:
    queue = _queue(workload, view, settings)
    warnings = list(_warnings(workload, view))
    if not workload.pod_sets or _inherited_group(workload, view) is not None:
        return Decision(queue=queue, warnings=warnings)
    if problem := _problem(workload, view):
        return Decision(verdict=Verdict.HOLD, reason=problem, queue=queue)
    subgroups, layouts = _subgroups(workload, view)
    spec = {
        "minMember": workload.members or 1,  # the submitter of a job on a shared cluster is a gang of one
        "subGroups": subgroups or None,
        "queue": queue,
        "priorityClassName": workload.priority_class or settings.default_priority_class,
        "preemptibility": _label(workload, PREEMPTIBILITY) or None,
        "topologyConstraint": _topology(workload.annotations),
        **{field: workload.annotations.get(key) for field, key in DURATIONS.items()},
    }
    metadata = {"name": _group_name(workload, view), "labels": _node_pool_label(workload)}
    group = {"apiVersion": POD_GROUP.api_version, "kind": POD_GROUP.name, "metadata": metadata, "spec": spec}
    intent = segments.intent_for(group, layouts, _pod_group(workload, view))
    return Decision(intents=[intent], queue=queue, warnings=warnings)


def _node_pool_label(workload: Workload) -> dict[str, str]:
    return {NODE_POOL: pool} if (pool := _label(workload, NODE_POOL)) else {}


def _subgroup_name(workload: Workload, pod_set: PodSet, view: View) -> str:
    if pod_set.role == "submitter":  # it goes in with the head, since its own subgroup would have no minimum
        return "headgroup"
    if segments.is_split(pod_set, _pod_group(workload, view)):
        return segments.replica_name(pod_set.name)
    return dns_label(pod_set.name)


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: KaiSettings) -> PodEdit:
    labels = {QUEUE_LABEL: _queue(workload, view, settings), **_node_pool_label(workload)}
    annotations = {}
    inherited = _inherited_group(workload, view)
    if inherited is None:
        if workload.members:
            labels[SUBGROUP] = _subgroup_name(workload, pod_set, view)
        annotations = {GROUP: _group_name(workload, view), SKIP_GROUPER: "true"}
    elif inherited and pod_set.role == "submitter":
        # The grouper's PodGroup has no subgroup for a submitter, so there it goes in with the head.
        labels[SUBGROUP] = "headgroup"
        annotations = {GROUP: inherited, SKIP_GROUPER: "true"}
    return PodEdit(
        scheduler_name=settings.scheduler_name,
        priority_class=workload.priority_class,
        labels=labels,
        annotations=annotations,
    )


@hookimpl
def on_terminal(ending: Ending, view: View) -> Decision | None:
    if not ending.over:
        return None
    return Decision(intents=[Release(group, _describe(group)) for group in view.owned(POD_GROUP)])


def _describe(group: Object) -> str:
    return f"queue {dig(group, 'spec.queue')}, {dig(group, 'spec.minMember')} pods"


def _cause(group: Object, view: View) -> Object | None:
    """A `reason` and a `message`. When quota refuses the spare pods of a gang that runs, only they are told why."""
    conditions = [c for c in dig(group, "status.schedulingConditions", ()) if c.get("status") == "True"]
    if conditions:
        causes: list[Object] = conditions[-1].get("reasons") or [conditions[-1]]
        return next((cause for cause in causes if cause.get("reason") in ADVICE), causes[0])
    for pod in view.troubled_pods():
        reason, _, message = pod.message.partition(": ")
        if reason in ADVICE:
            return {"reason": reason, "message": message}
    return None


@hookimpl
def explain_wait(workload: Workload, view: View) -> Wait | None:
    if not workload.pod_sets or (group := _pod_group(workload, view)) is None:
        return None
    queue = dig(group, "spec.queue", "")
    if view.knows(QUEUE) and not view.exists(QUEUE, queue):
        advice = f"Create it, or change {QUEUE_LABEL}."
        return Wait(message=f"KAI queue {queue} does not exist", advice=advice, hopeless=True)
    if (cause := _cause(group, view)) is None:
        return None
    one_line = " ".join(cause.get("message", "").split())
    over_quota = cause.get("reason") in ADVICE and all(each.placed >= each.minimum for each in workload.pod_sets)
    unplaced = [each.name for each in workload.pod_sets if each.role == "worker" and each.placed < each.count]
    return Wait(
        message=f"waiting in KAI queue {queue}: {cause.get('reason')}: {one_line}",
        advice=ADVICE.get(cause.get("reason", ""), "Add nodes that fit, or ask for less."),
        refused=unplaced if over_quota else (),
    )
