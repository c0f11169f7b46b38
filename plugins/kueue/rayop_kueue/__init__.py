"""Kueue: follow its built-in Ray integration where that is on, and otherwise make and run the Workload ourselves."""

from pathlib import Path

from rayop import (
    Child,
    ChildEdit,
    Decision,
    Declaration,
    Ending,
    PodEdit,
    PodSet,
    Settings,
    View,
    Wait,
    Workload,
    hookimpl,
)
from rayop_kueue import api, built_in, own, pods, slices, waits
from rayop_kueue.queues import describe_queues as describe_queues


class KueueSettings(Settings):
    default_queue: str = ""
    """The LocalQueue of a workload that names none. Absent: such a workload is not queued."""


@hookimpl
def declare() -> Declaration:
    return Declaration(
        name="kueue",
        api=1,
        role="admission",
        settings=KueueSettings,
        owns=[api.WORKLOAD],
        reads=[api.LOCAL_QUEUE, api.CLUSTER_QUEUE, api.FLAVOR, api.PRIORITY_CLASS, api.POD_PRIORITY_CLASS],
        patches_status=True,
        labels=[api.QUEUE_LABEL, api.PRIORITY_LABEL, api.MAX_SECONDS_LABEL],
        components=["kueue"],
        local=Path(__file__).with_name("local.yaml"),
    )


def _queue(workload: Workload, settings: KueueSettings) -> str:
    return workload.labels.get(api.QUEUE_LABEL) or settings.default_queue


@hookimpl
def on_submission(workload: Workload, view: View, settings: KueueSettings) -> Decision:
    queue = _queue(workload, settings)
    # Built-in mode names no object, which releases the Workload that a RayService's cluster had during its upgrade.
    if api.made_by_kueue(view):
        return built_in.decide(workload, view, queue)
    # Kueue gives this queue to the kinds that are built into it. Pods that were made outside any queue stay so.
    if not queue and not any(view.pods()) and view.exists(api.LOCAL_QUEUE, api.IMPLICIT_QUEUE):
        queue = api.IMPLICIT_QUEUE
    return own.decide(workload, view, queue, slices.find(view))


@hookimpl
def add_metadata_to_pod(pod_set: PodSet, view: View) -> PodEdit | None:
    if ours := slices.find(view):
        return pods.edit(pod_set, view, ours.current)
    return PodEdit(without_gates=[api.ELASTIC]) if view.inherited(api.WORKLOAD) else None


@hookimpl
def add_metadata_to_child(workload: Workload, child: Child, settings: KueueSettings) -> ChildEdit | None:
    """Kueue suspends a Job whose owner's Workload has finished, for good. So the cleanup queues in its own right."""
    if child.role == "cleanup" and (queue := _queue(workload, settings)):
        return ChildEdit(strip=api.PREFIX, labels={api.QUEUE_LABEL: queue}, controlled=False)
    return None


@hookimpl
def on_terminal(workload: Workload, ending: Ending, view: View, settings: KueueSettings) -> Decision:
    if ours := slices.find(view):
        return own.decide_ending(workload, ending, view, ours)
    queue = _queue(workload, settings)
    if ending.cluster_stays and (queue or api.made_by_kueue(view)):
        return built_in.decide_ending(workload, view, queue)
    return Decision(queue=queue)


@hookimpl
def explain_wait(workload: Workload, view: View, settings: KueueSettings, detailed: bool) -> Wait | None:
    if view.submitter_suspended:
        return waits.SUSPENDED_SUBMITTER
    if ours := slices.find(view):
        wait = waits.explain_own(workload, view, ours, detailed)
    else:
        wait = built_in.explain(workload, view, _queue(workload, settings), detailed)
    return wait or waits.gated_pods(view)
