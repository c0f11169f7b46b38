"""Koordinator: a PodGroup for each pod set, all tied into one gang group."""

import json

from rayop import (
    Decision,
    Declaration,
    Ensure,
    Kind,
    PodEdit,
    PodSet,
    Settings,
    View,
    Wait,
    Workload,
    digest,
    dns_label,
    hookimpl,
)

POD_GROUP = Kind("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "podgroups")
MEMBER = "pod-group.scheduling.sigs.k8s.io"
GROUPS = "gang.scheduling.koordinator.sh/groups"
QUOTA = "quota.scheduling.koordinator.sh/name"


class KoordinatorSettings(Settings):
    scheduler_name: str = "koord-scheduler"
    """The name that Koordinator's scheduler answers to."""
    schedule_timeout_seconds: int = 600
    """How long placed pods wait for the rest of their gang."""


@hookimpl
def declare() -> Declaration:
    return Declaration(name="koordinator", api=1, settings=KoordinatorSettings, owns=[POD_GROUP], labels=[QUOTA])


def gang_name(workload: Workload, pod_set: PodSet) -> str:
    """New for each attempt: Koordinator lets pods into a gang that was once satisfied without counting them."""
    return dns_label(f"{workload.name}-{pod_set.name}-{digest([workload.uid, workload.attempt], 5)}")


@hookimpl
def on_submission(workload: Workload, settings: KoordinatorSettings) -> Decision:
    gangs = {gang_name(workload, pod_set): pod_set for pod_set in workload.pod_sets if pod_set.minimum}
    together = json.dumps([f"{workload.namespace}/{name}" for name in gangs])
    groups = [
        {
            "apiVersion": POD_GROUP.api_version,
            "kind": POD_GROUP.name,
            "metadata": {"name": name, "annotations": {GROUPS: together}},
            "spec": {"minMember": pod_set.minimum, "scheduleTimeoutSeconds": settings.schedule_timeout_seconds},
        }
        for name, pod_set in gangs.items()
    ]
    return Decision(intents=[Ensure(group) for group in groups], queue=workload.labels.get(QUOTA, ""))


@hookimpl
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, settings: KoordinatorSettings) -> PodEdit:
    labels = {MEMBER: gang_name(workload, pod_set)} if pod_set.minimum else {}
    if quota := workload.labels.get(QUOTA):
        labels[QUOTA] = quota
    return PodEdit(scheduler_name=settings.scheduler_name, labels=labels, priority_class=workload.priority_class)


@hookimpl
def explain_wait(view: View) -> Wait | None:
    for pod in view.troubled_pods():
        if "Insufficient quotas" in pod.message:
            return Wait(message=f"{pod.group} waits for quota: {pod.message}", advice="Raise the ElasticQuota's max.")
    return None
