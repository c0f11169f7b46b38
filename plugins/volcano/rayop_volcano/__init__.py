"""Volcano: one PodGroup for each workload's gang, with a minimum for each role."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rayop import (
    Decision,
    Declaration,
    Ending,
    Ensure,
    PodEdit,
    PodSet,
    Release,
    Verdict,
    View,
    Wait,
    Workload,
    hookimpl,
)
from rayop_volcano import pod_groups, policies, quota, waits
from rayop_volcano.api import (
    EVENTS,
    MODE_LABEL,
    POD_GROUP,
    PRIORITY_LABEL,
    QUEUE,
    QUEUE_LABEL,
    TIER_LABEL,
    VolcanoSettings,
)
from rayop_volcano.queues import describe_queues

__all__ = ["add_metadata_to_pod", "declare", "describe_queues", "explain_wait", "on_submission", "on_terminal"]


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


@hookimpl
def on_submission(workload: Workload, view: View, settings: VolcanoSettings) -> Decision:
    if not pod_groups.has_gang(workload, view):
        return Decision()
    if problem := policies.topology_problem(workload.labels):
        return Decision(verdict=Verdict.HOLD, reason=problem)
    warnings = list(_template_problems(workload))
    if warnings and not workload.ready:  # one that runs goes on without that topology
        return Decision(verdict=Verdict.HOLD, reason=warnings[0])
    warnings += policies.topology_warnings(workload.labels)
    queue = pod_groups.queue_for(workload, view, settings)
    intents = []
    for group, group_warnings in pod_groups.pod_groups(workload, view, queue):
        intents.append(Ensure(group))
        warnings += group_warnings
    decision = Decision(intents=intents, queue=queue or "default", warnings=warnings)
    return _unless_too_large(decision, workload, view)


def _template_problems(workload: Workload) -> Iterator[str]:
    for pod_set in workload.pod_sets:
        if problem := policies.topology_problem(policies.template_labels(pod_set)):
            yield f"on the template of {pod_set.name}, {problem}"


def _unless_too_large(decision: Decision, workload: Workload, view: View) -> Decision:
    """A gang that can never start gets no pods: Volcano sets a share aside for pending pods, at other queues' cost."""
    if workload.ready or any(pod_set.placed for pod_set in workload.pod_sets):
        return decision
    if not (excess := quota.excess(workload.requests, view, decision.queue)):
        return decision
    return replace(decision, verdict=Verdict.EVICT if any(view.pods()) else Verdict.HOLD, reason=excess)


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: VolcanoSettings) -> PodEdit:
    inherited = [QUEUE_LABEL] if pod_set.priority_class else [QUEUE_LABEL, PRIORITY_LABEL]
    return PodEdit(
        scheduler_name=settings.scheduler_name,
        priority_class=workload.priority_class,
        labels={key: workload.labels[key] for key in inherited if key in workload.labels},
        annotations={
            pod_groups.GROUP_ANNOTATION: pod_groups.name_for(workload, pod_set, view),
            "volcano.sh/task-spec": pod_set.name,
        },
    )


@hookimpl
def on_terminal(workload: Workload, ending: Ending, view: View) -> Decision | None:
    if ending.over:  # a group with no pods goes back to Inqueue, where it holds all that it asks for
        return Decision(intents=[Release(group, pod_groups.describe(group)) for group in view.owned(POD_GROUP)])
    if ending.cluster_stays:
        return None
    return Decision(intents=list(pod_groups.while_ending(workload, ending, view)))


@hookimpl
def explain_wait(workload: Workload, view: View, detailed: bool) -> Wait | None:
    return waits.explain(workload, view, detailed)
