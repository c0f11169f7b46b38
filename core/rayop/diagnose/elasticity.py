"""What `plan` and `explain` say of a workload that starts small, falls back or queues again."""

from __future__ import annotations

from collections.abc import Iterator

from rayop.api import names
from rayop.diagnose.subject import Subject
from rayop.kinds.cluster.elasticity import timers_of
from rayop.kube.clock import duration, timestamp
from rayop.workload.admit.gang import Gang


def planned_behaviour(subject: Subject, gang: Gang) -> Iterator[str]:
    """One sentence for each thing that the workload, or the config's default, asks for."""
    workload, timers = gang.workload, timers_of(gang)
    if subject.cluster is None:
        return
    spare = sum(pod_set.count - pod_set.minimum for pod_set in workload.pod_sets if pod_set.role == "worker")
    if subject.cluster.starts_small and spare:
        yield f"It starts once its gang of {workload.members} is ready, and gets {spare} more workers as room allows."
    for pod_set in workload.pod_sets:
        if pod_set.priority_class:
            yield f"Group {pod_set.name} has the priority {pod_set.priority_class}, and comes once the gang is placed."
    if timers.fall_back_after_seconds is not None and workload.autoscaling:
        after = duration(timers.fall_back_after_seconds)
        yield f"Ray's autoscaler is turned to another group once quota has refused one for {after}."
    if timers.requeue_after_seconds is not None:
        after = duration(timers.requeue_after_seconds)
        yield f"It lets go of its nodes and queues again once its gang has been below its minimum for {after}."


def fall_back_progress(subject: Subject) -> Iterator[str]:
    """How far falling back has come for each group that quota refuses."""
    fall_backs = subject.cluster.record.fall_backs if subject.cluster else {}
    for group, state in fall_backs.items():
        if state.cap is None:
            yield f"quota has refused group {group} since {timestamp(state.since)} ({names.FALL_BACK_AFTER})"
        else:
            lowered = f"maxReplicas of {group} is {state.cap} and not {state.max_replicas}"
            yield f"{lowered} since {timestamp(state.since)}, to turn Ray's autoscaler to another group"
