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
from rayop_yunikorn.limits import unmet_wishes

APP_ID = "yunikorn.apache.org/app-id"
QUEUE = "yunikorn.apache.org/queue"
APP_ID_KEYS = (APP_ID, "yunikorn.apache.org/application-id")
QUEUE_KEYS = (QUEUE, "yunikorn.apache.org/queue-name")
TASK_GROUPS = "yunikorn.apache.org/task-groups"
TASK_GROUP = "yunikorn.apache.org/task-group-name"
POLICY = "yunikorn.apache.org/schedulingPolicyParameters"
IGNORE = "yunikorn.apache.org/ignore-application"
"""In YuniKorn's plugin mode, this hands a pod to Kubernetes' own scheduling, outside every queue."""
PLACEHOLDER_FOR = "rayop.io/placeholder-for"
PLACEHOLDERS = Kind("v1", "Pod", "pods", labels=PLACEHOLDER_FOR)
EVENTS = Kind.events("involvedObject.kind=Pod,reason=GangScheduling,type=Warning")
RAY_POD_LABEL_PREFIXES = ("ray.io/", "app.kubernetes.io/created-by", "yunikorn.apache.org/")
PLACEMENT_FIELDS = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")
FAILURE_REASONS = ("ApplicationRejected", "ResourceReservationTimeout")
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


def _label_or_annotation(workload: Workload, keys: tuple[str, ...]) -> str:
    return next((place[key] for place in (workload.labels, workload.annotations) for key in keys if place.get(key)), "")


def _wanted_queue(workload: Workload, settings: YuniKornSettings) -> str:
    return _label_or_annotation(workload, QUEUE_KEYS) or settings.default_queue


def _application(workload: Workload, view: View, settings: YuniKornSettings) -> tuple[str, str]:
    """The id and the queue. An application takes both from its first pod, and a reused id gets no new gang."""
    first_pod = next(view.pods(), None)
    if first_pod and first_pod.scheduler == "yunikorn":
        labels = first_pod.labels  # KubeRay writes the keys that have no prefix.
        return labels.get(APP_ID) or labels.get("applicationId", ""), labels.get(QUEUE) or labels.get("queue", "")
    given_id, queue = _label_or_annotation(workload, APP_ID_KEYS), _wanted_queue(workload, settings)
    id_is_shared = workload.labels.get("ray.io/originated-from-crd") == "RayService"  # by all of its clusters
    if given_id and workload.attempt == 1 and workload.members and not id_is_shared:
        return given_id, queue
    # A placeholder's name holds the id's first 28 characters.
    prefix = dns_label(given_id or f"ray-{workload.name}", 48)
    return f"{prefix}-{digest(workload.uid, 6)}-{workload.attempt}", queue


def _group_name(pod_set: PodSet) -> str:
    return dns_label(pod_set.name, 20)


def _task_group(pod_set: PodSet, app: str) -> dict[str, Any]:
    meta, pod = pod_set.template["metadata"], pod_set.template["spec"]
    # Labels go along for the sake of affinity rules, but none that would make a placeholder look like a Ray pod.
    labels = {key: value for key, value in meta["labels"].items() if not key.startswith(RAY_POD_LABEL_PREFIXES)}
    placement = {key: pod[key] for key in PLACEMENT_FIELDS if pod.get(key)}
    size = {"minMember": pod_set.reserved, "minResource": pod_set.requests.as_json()}
    return {"name": _group_name(pod_set), **size, "labels": {**labels, PLACEHOLDER_FOR: app}, **placement}


def _task_groups(workload: Workload, view: View, app: str) -> str:
    """As JSON: the user's own, or those that the application began with, or else one for each pod set."""
    if given := workload.annotations.get(TASK_GROUPS):
        return given
    first_pod = next(view.pods(), None)
    if first_pod and (existing := first_pod.annotations.get(TASK_GROUPS)):
        return existing
    groups = [_task_group(pod_set, app) for pod_set in workload.pod_sets if pod_set.reserved]
    return json.dumps(groups, separators=(",", ":"), sort_keys=True)


def _gang_annotations(workload: Workload, pod_set: PodSet, groups: str, settings: YuniKornSettings) -> dict[str, str]:
    given_policy = pod_set.template["metadata"]["annotations"].get(POLICY) or workload.annotations.get(POLICY)
    timeout = settings.placeholder_timeout_seconds
    default_policy = f"placeholderTimeoutInSeconds={timeout} gangSchedulingStyle={settings.gang_style}"
    annotations = {TASK_GROUPS: groups, POLICY: given_policy or default_policy}
    listed = re.findall(r'"name"\s*:\s*"([^"]*)"', groups)  # the user's text may not be valid JSON
    # A set with no minimum has no task group, and its pods are scheduled one by one.
    if _group_name(pod_set) in listed:
        annotations[TASK_GROUP] = _group_name(pod_set)
    elif pod_set.name in listed:
        annotations[TASK_GROUP] = pod_set.name
    return annotations


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: YuniKornSettings) -> PodEdit:
    app, queue = _application(workload, view, settings)
    labels = {APP_ID: app, "applicationId": app, QUEUE: queue, "queue": queue}
    annotations = {}
    if workload.wants_gang and workload.members:
        annotations = _gang_annotations(workload, pod_set, _task_groups(workload, view, app), settings)
    if IGNORE in pod_set.template["metadata"]["annotations"]:
        annotations[IGNORE] = "false"
    return PodEdit(
        scheduler_name="yunikorn",
        labels={key: value for key, value in labels.items() if value},
        annotations=annotations,
        priority_class=workload.priority_class,
    )


@hookimpl
def on_submission(workload: Workload, view: View, settings: YuniKornSettings) -> Decision:
    _, queue = _application(workload, view, settings)
    failed = next((pod for pod in view.troubled_pods() if pod.reason in FAILURE_REASONS), None)
    first_pod = next(view.pods(), None)
    events = view.events(first_pod.uid) if first_pod else []
    if failed is None or workload.ready:
        warnings = [f"{event.get('action')}: {event.get('message')}" for event in events]
        return Decision(queue=queue, warnings=[*warnings, *unmet_wishes(workload)])
    reason = f"YuniKorn gave the application up: {failed.reason}: {failed.message}"
    seconds_to_retry = failed.created + RETRY_SECONDS - view.now
    same_queue = queue == _wanted_queue(workload, settings)
    if failed.reason == "ApplicationRejected" and same_queue and seconds_to_retry > 0:
        reason += ". It is tried again in 5 minutes"
        return Decision(verdict=Verdict.HOLD, reason=reason, recheck_after=seconds_to_retry, queue=queue)
    return Decision(verdict=Verdict.EVICT, reason=reason, queue=queue)  # only a new application gets a new gang


@hookimpl
def explain_wait(workload: Workload, view: View, settings: YuniKornSettings) -> Wait | None:
    app, queue = _application(workload, view, settings)
    queue = queue or "of its namespace"
    placeholders = [Pod.of(pod) for pod in view.labelled(PLACEHOLDERS, PLACEHOLDER_FOR, app)]
    pods = [*placeholders, *view.troubled_pods()]
    if skipped := next((pod for pod in pods if pod.reason == "SchedulingSkipped"), None):
        message = f"{_describe(workload, skipped)} waits for quota in YuniKorn queue {queue}: {skipped.message}"
        return Wait(message=message, advice="Wait for the queue's other workloads to end, or raise its maximum.")
    if unfit := next((pod for pod in pods if pod.reason == "Unschedulable"), None):
        message = f"{_describe(workload, unfit)} does not fit on any node: {unfit.message}"
        return Wait(message=message, advice="Add nodes that fit, or ask for less.")
    awaits_placeholders = not placeholders and workload.wants_gang and any(view.pods())
    if awaits_placeholders or any(pod.placed is None for pod in placeholders):
        return Wait(message=f"waiting in YuniKorn queue {queue} for room for {workload.requests}")
    return None


def _describe(workload: Workload, pod: Pod) -> str:
    """YuniKorn's messages name no resource, so this gives the pod's set and size."""
    by_task_group = {_group_name(pod_set): pod_set for pod_set in workload.pod_sets}
    by_name = {pod_set.name: pod_set for pod_set in by_task_group.values()}
    pod_set = by_task_group.get(pod.annotations.get(TASK_GROUP, "")) or by_name.get(pod.group)
    return f"{pod_set.name} ({pod_set.requests} a pod)" if pod_set else "the gang"
