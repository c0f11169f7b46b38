"""Why a workload waits: the most specific thing known, and the same words for as long as it is the same thing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.reconcile.gang import Gang

PASSING_DETAIL = re.compile(r"(?<=-head|orker)-[a-z0-9]{5}\b|(?<![\w.-])\d+(?![\w-]|\.\d)|(?<=pause of )\w+")
SILENCE = 10
UNPLACED = ("Unschedulable", "Schedulable", "SchedulingGated", "SchedulingSkipped", "SchedulerError")


@dataclass(frozen=True)
class Why:
    reason: str
    message: str
    max_delay: float = 1
    """How long it may go unsaid, in case it passes."""


def steady(old: str, new: str) -> str:
    """`old`, if `new` differs only in counts or in which of a group's pods it names."""
    return old if old == new or PASSING_DETAIL.sub("", old) == PASSING_DETAIL.sub("", new) else new


def _says(pod: Pod) -> str:
    return f"pod {pod.name} of {pod.group}: {pod.reason}" + (f": {pod.message}" if pod.message else "")


def why_waiting(gang: Gang, pod_indexes: Sequence[PodIndex], obstacle: str = "") -> Why | None:
    if not gang.proceeds:
        return Why("Held", gang.reason)
    for failure in gang.chain.world.failures:
        write = failure.write
        if write.verb == "create" or write.plugin:
            return Why(write.failure_reason, f"cannot {write}: {failure.message}")
    if obstacle:
        return Why("Blocked", obstacle)
    troubled = [pod for pod_index in pod_indexes for pod in pod_index.troubled()]
    if sick := next((pod for pod in troubled if pod.reason not in UNPLACED), None):
        return Why("PodFailing", _says(sick))
    groups = [group for pod_index in pod_indexes for group in pod_index.groups.values()]
    unplaced = next((group for group in groups if group.placed < group.staying), None)
    if (unplaced or gang.chain.submitter_suspended) and (said := next(gang.waits(), None)):
        return Why("Unschedulable", said[1].message)
    if gang.chain.submitter_suspended:
        return Why("SubmitterSuspended", "the submitter Job was suspended by another controller, such as a job queue")
    if troubled:
        return Why("Unschedulable", _says(min(troubled, key=lambda pod: pod.reason != "Unschedulable")))
    if gang.reason:
        return Why("Limited", gang.reason)
    if unplaced:
        pod = next(reversed(unplaced.pods.values()))
        if gang.chain.world.now >= pod.created + SILENCE:
            return Why("Unscheduled", f"waiting for the scheduler {pod.scheduler}, which has said nothing yet")
        gang.chain.plan.wake(pod.created + SILENCE)
    return None
