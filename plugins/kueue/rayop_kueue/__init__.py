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
from rayop_kueue import api, own, waits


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
        reads=[api.LOCAL_QUEUE, api.CLUSTER_QUEUE, api.FLAVOR, api.PRIORITY_CLASS],
        patches_status=True,
        labels=[api.QUEUE_LABEL, api.PRIORITY_LABEL],
        components=["kueue"],
        local=Path(__file__).with_name("local.yaml"),
    )


def _queue(workload: Workload, settings: KueueSettings) -> str:
    return workload.labels.get(api.QUEUE_LABEL) or settings.default_queue


@hookimpl
def on_submission(workload: Workload, view: View, settings: KueueSettings) -> Decision:
    queue = _queue(workload, settings)
    if api.own_workload(view):
        return own.decide(workload, view, queue)
    if api.is_built_in(workload, view):
        # Kueue holds the workload through `spec.suspend`, so by now it is admitted.
        return Decision(queue=queue, warnings=waits.undercharges(workload))
    if queue and workload.pod_sets:
        return own.decide(workload, view, queue)
    return Decision(queue=queue)


@hookimpl
def add_metadata_to_pod(pod_set: PodSet, view: View) -> PodEdit | None:
    return own.pod_edit(pod_set, view)


@hookimpl
def add_metadata_to_child(workload: Workload, child: Child, settings: KueueSettings) -> ChildEdit | None:
    """Kueue suspends a Job whose owner's Workload has finished, for good. So the cleanup queues in its own right."""
    if child.role == "cleanup" and (queue := _queue(workload, settings)):
        return ChildEdit(strip=api.PREFIX, labels={api.QUEUE_LABEL: queue}, controlled=False)
    return None


@hookimpl
def on_terminal(workload: Workload, ending: Ending, view: View) -> Decision:
    return own.decide_ending(workload, ending, view)


@hookimpl
def explain_wait(workload: Workload, view: View, settings: KueueSettings, detailed: bool) -> Wait | None:
    return waits.explain(workload, view, _queue(workload, settings), detailed)
