"""Coscheduling, from kubernetes-sigs/scheduler-plugins: one PodGroup for the head and the workers."""

from collections.abc import Iterator
from pathlib import Path

from rayop import (
    Decision,
    Declaration,
    Ensure,
    Kind,
    PodEdit,
    PodSet,
    Resources,
    Settings,
    View,
    Wait,
    Workload,
    hookimpl,
)

POD_GROUP = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")
GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
# The scheduler gives every waiting pod the same reason, so only its message shows how much it tells.
VAGUEST_FIRST = (
    "sibling pods",
    "gated pods",
    "failed recently",
    "rejected due to timeout",
    "rejection in Unreserve",
    "optimistic rejection",
    "gets rejected due to Pod",
    "PodGroup not found",
)
OTHER_SCHEDULERS_KEYS = ("volcano.sh/network-topology-", "kai.scheduler/topology", "kai.scheduler/segment-")


class CoschedulingSettings(Settings):
    scheduler_name: str = "scheduler-plugins-scheduler"
    """The name of the scheduler profile that has the Coscheduling plugin."""
    schedule_timeout_seconds: int | None = None
    """How long placed pods wait for the rest before all try again. Absent: the scheduler's own setting."""


@hookimpl
def declare() -> Declaration:
    return Declaration(
        name="scheduler-plugins",
        api=1,
        settings=CoschedulingSettings,
        owns=[POD_GROUP],
        labels=["ray.io/gang-scheduling-enabled", "ray.io/priority-class-name"],
        components=["scheduler-plugins", "coscheduling"],
        local=Path(__file__).with_name("local.yaml"),
    )


def _is_gang(workload: Workload, view: View) -> bool:
    """Pods that name a group are unschedulable without it, so live pods decide, and else the label does."""
    if not workload.members:
        return False
    first_pod = next(view.pods(), None)
    return GROUP_LABEL in first_pod.labels if first_pod else workload.wants_gang


def _warnings(workload: Workload) -> Iterator[str]:
    """What the workload asks for that one PodGroup with one count cannot give."""
    places = [workload.labels, workload.annotations]
    for pod_set in workload.pod_sets:
        places += [pod_set.template["metadata"].get(field, {}) for field in ("labels", "annotations")]
        if pod_set.hosts > 1 and (workload.elastic or pod_set.priority_class):
            yield f"a PodGroup knows no replicas, so one of {pod_set.name} above the minimum may be placed in part"
    if ignored := sorted({key for place in places for key in place if key.startswith(OTHER_SCHEDULERS_KEYS)}):
        yield f"coscheduling has no network topology, and ignores {', '.join(ignored)}: use pod affinity"


@hookimpl
def on_submission(workload: Workload, view: View, settings: CoschedulingSettings) -> Decision:
    warnings = list(_warnings(workload))
    if not _is_gang(workload, view):
        return Decision(warnings=warnings)
    # The submitter is left out: the scheduler compares this with free room, and holds none of it.
    requests = sum((pod_set.requests * pod_set.minimum for pod_set in workload.pod_sets), Resources())
    spec = {
        "minMember": workload.members,
        "minResources": requests.as_json(),
        "scheduleTimeoutSeconds": settings.schedule_timeout_seconds,
    }
    metadata = {"name": view.name_for(POD_GROUP, workload.name)}
    group = {"apiVersion": POD_GROUP.api_version, "kind": "PodGroup", "metadata": metadata, "spec": spec}
    return Decision(intents=[Ensure(group)], warnings=warnings)


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: CoschedulingSettings) -> PodEdit:
    member = _is_gang(workload, view) and pod_set.role != "submitter"
    labels = {GROUP_LABEL: view.name_for(POD_GROUP, workload.name)} if member else {}
    return PodEdit(scheduler_name=settings.scheduler_name, labels=labels, priority_class=workload.priority_class)


@hookimpl
def explain_wait(view: View) -> Wait | None:
    """Only the pod that does not fit names the resource. The others say that they wait for it."""

    def precision(message: str) -> int:
        return next((rank for rank, words in enumerate(VAGUEST_FIRST) if words in message), len(VAGUEST_FIRST))

    waiting = [pod for pod in view.troubled_pods() if pod.reason == "Unschedulable"]
    if not waiting:
        return None
    pod = max(waiting, key=lambda pod: precision(pod.message))
    return Wait(message=f"{pod.group} is unschedulable: {pod.message}", advice="Add nodes that fit, or ask for less.")
