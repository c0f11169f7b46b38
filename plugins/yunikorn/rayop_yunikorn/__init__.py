"""Apache YuniKorn: an application for each attempt, with a task group for each pod set. It makes no object."""

import json
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from rayop import (
    Decision,
    Declaration,
    Kind,
    Pod,
    PodEdit,
    PodSet,
    Settings,
    Verdict,
    View,
    Wait,
    Workload,
    digest,
    dns_label,
    hookimpl,
)

APP_ID, QUEUE = "yunikorn.apache.org/app-id", "yunikorn.apache.org/queue"
APP_ID_KEYS = (APP_ID, "yunikorn.apache.org/application-id")
QUEUE_KEYS = (QUEUE, "yunikorn.apache.org/queue-name")
TASK_GROUPS, TASK_GROUP = "yunikorn.apache.org/task-groups", "yunikorn.apache.org/task-group-name"
POLICY = "yunikorn.apache.org/schedulingPolicyParameters"
HOLDS_FOR = "rayop.io/placeholder-for"
PLACEHOLDERS = Kind("v1", "Pod", "pods", labels=HOLDS_FOR)
EVENTS = Kind.events("involvedObject.kind=Pod,reason=GangScheduling,type=Warning")
RAYS_OWN = ("ray.io/", "app.kubernetes.io/created-by", "yunikorn.apache.org/")
RETRY_SECONDS = 300


class YuniKornSettings(Settings):
    default_queue: str = ""
    """The queue of a workload that names none. Absent: YuniKorn's placement rules choose."""
    gang_style: Literal["Hard", "Soft"] = "Hard"
    """When placeholders time out: Hard fails the pods, and the gang is tried again; Soft goes on with no gang."""
    placeholder_timeout_seconds: int = Field(900, gt=0)
    """How long part of a gang may hold its nodes while the rest waits."""


@hookimpl
def declare() -> Declaration:
    return Declaration(
        name="yunikorn",
        api=1,
        settings=YuniKornSettings,
        reads=[PLACEHOLDERS, EVENTS],
        scheduler_name="yunikorn",
        labels=[*APP_ID_KEYS, *QUEUE_KEYS, "ray.io/gang-scheduling-enabled", "ray.io/priority-class-name"],
        components=["yunikorn"],
        local=Path(__file__).with_name("local.yaml"),
    )


def _given(workload: Workload, keys: tuple[str, ...]) -> str:
    return next((place[key] for place in (workload.labels, workload.annotations) for key in keys if place.get(key)), "")


def _application(workload: Workload, view: View, settings: YuniKornSettings) -> tuple[str, str]:
    """The id and the queue. An application takes both from its first pod, and a reused id gets no new gang."""
    queue = _given(workload, QUEUE_KEYS) or settings.default_queue
    if (pod := next(view.pods(), None)) and pod.scheduler == "yunikorn":  # KubeRay writes the bare keys
        return pod.labels.get(APP_ID) or pod.labels.get("applicationId", ""), pod.labels.get(QUEUE) or pod.labels.get(
            "queue", ""
        )
    given = _given(workload, APP_ID_KEYS)
    if given and workload.attempt == 1 and workload.members:
        return given, queue
    # A placeholder's name holds the id's first 28 characters.
    return f"{dns_label(given or f'ray-{workload.name}', 48)}-{digest(workload.uid, 6)}-{workload.attempt}", queue


def _group_name(pod_set: PodSet) -> str:
    return dns_label(pod_set.name, 20)


def _task_group(pod_set: PodSet, app: str) -> dict[str, Any]:
    meta, pod = pod_set.template["metadata"], pod_set.template["spec"]
    # Labels go along for the sake of affinity rules, but none that would make a placeholder look like a Ray pod.
    labels = {key: value for key, value in meta["labels"].items() if not key.startswith(RAYS_OWN)}
    placement = {
        key: pod[key]
        for key in ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")
        if pod.get(key)
    }
    size = {"minMember": pod_set.reserved, "minResource": pod_set.requests.as_json()}
    return {"name": _group_name(pod_set), **size, "labels": {**labels, HOLDS_FOR: app}, **placement}


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: YuniKornSettings) -> PodEdit:
    app, queue = _application(workload, view, settings)
    annotations = {}
    if workload.wants_gang and workload.members:
        first = next(view.pods(), None)
        groups = [_task_group(each, app) for each in workload.pod_sets if each.reserved]
        theirs = workload.annotations.get(TASK_GROUPS) or (first.annotations.get(TASK_GROUPS) if first else None)
        timeout = settings.placeholder_timeout_seconds
        policy = f"placeholderTimeoutInSeconds={timeout} gangSchedulingStyle={settings.gang_style}"
        annotations = {TASK_GROUPS: theirs or json.dumps(groups, separators=(",", ":"), sort_keys=True)}
        annotations[POLICY] = (
            pod_set.template["metadata"]["annotations"].get(POLICY) or workload.annotations.get(POLICY) or policy
        )
        listed = re.findall(r'"name"\s*:\s*"([^"]*)"', annotations[TASK_GROUPS])  # the user's text may be no JSON
        names = [name for name in (pod_set.name, _group_name(pod_set)) if name in listed]
        if names:  # a set with no minimum has no task group, and its pods are scheduled one by one
            annotations[TASK_GROUP] = names[-1]
    labels = {
        key: value for key, value in ((APP_ID, app), ("applicationId", app), (QUEUE, queue), ("queue", queue)) if value
    }
    return PodEdit(
        scheduler_name="yunikorn", labels=labels, annotations=annotations, priority_class=workload.priority_class
    )


@hookimpl
def on_submission(workload: Workload, view: View, settings: YuniKornSettings) -> Decision:
    queue = _application(workload, view, settings)[1]
    first = next(view.pods(), None)
    warnings = [f"{event.get('action')}: {event.get('message')}" for event in view.events(first.uid)] if first else []
    failed = next(
        (pod for pod in view.troubled_pods() if pod.reason in ("ApplicationRejected", "ResourceReservationTimeout")),
        None,
    )
    if failed is None or workload.ready:
        return Decision(queue=queue, warnings=warnings)
    reason = f"YuniKorn gave the application up: {failed.reason}: {failed.message}"
    moved = queue != (_given(workload, QUEUE_KEYS) or settings.default_queue)
    if (left := failed.created + RETRY_SECONDS - view.now) > 0 and not moved and failed.reason == "ApplicationRejected":
        return Decision(
            verdict=Verdict.HOLD, reason=f"{reason}. It is tried again in 5 minutes", recheck_after=left, queue=queue
        )
    return Decision(verdict=Verdict.EVICT, reason=reason, queue=queue)  # only a new application gets a new gang


@hookimpl
def explain_wait(workload: Workload, view: View, settings: YuniKornSettings) -> Wait | None:
    app, queue = _application(workload, view, settings)
    sizes = {_group_name(pod_set): pod_set for pod_set in workload.pod_sets}
    placeholders = [Pod.of(pod) for pod in view.labelled(PLACEHOLDERS, HOLDS_FOR, app)]
    for pod in sorted((*placeholders, *view.troubled_pods()), key=lambda pod: pod.reason != "SchedulingSkipped"):
        if pod.reason not in ("SchedulingSkipped", "Unschedulable"):
            continue
        # YuniKorn's message names no resource, so say what it is that waits.
        pod_set = sizes.get(pod.annotations.get(TASK_GROUP, "")) or next(
            (s for s in sizes.values() if s.name == pod.group), None
        )
        what = f"{pod_set.name} ({pod_set.requests} a pod)" if pod_set else "the gang"
        if pod.reason == "SchedulingSkipped":
            message = f"{what} waits for quota in YuniKorn queue {queue or 'of its namespace'}: {pod.message}"
            return Wait(message=message, advice="Wait for the queue's other workloads to end, or raise its maximum.")
        return Wait(
            message=f"{what} does not fit on any node: {pod.message}", advice="Add nodes that fit, or ask for less."
        )
    if any(pod.placed is None for pod in placeholders) or (
        not placeholders and workload.wants_gang and any(view.pods())
    ):
        return Wait(message=f"waiting in YuniKorn queue {queue or 'of its namespace'} for room for {workload.requests}")
    return None
