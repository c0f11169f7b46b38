"""Works out why a workload waits, from the most specific thing known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rayop.api import names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.plugin.answers import Verdict
from rayop.reconcile.plan import Planner
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.selection import why_bypassed

SCHEDULER_SILENCE_SECONDS = 10
"""How long a pod may have neither a node nor a word from its scheduler before the status says so."""
SLOW_START_SECONDS = 30
"""How long a pod may have a node and not be ready before the status says so."""
UNREADY_DELAY_SECONDS = 5
"""How long the status waits to tell of such a pod, which may be an old one that has missed a probe or two."""
POD_NOT_READY = "PodNotReady"
UNPLACED = ("Unschedulable", "Schedulable", "SchedulingGated", "SchedulingSkipped", "SchedulerError")
"""The reasons that a pod has while it waits for a node. Any other reason means that the pod itself is failing."""


@dataclass(frozen=True)
class WaitReason:
    reason: str
    """One CamelCase word, for conditions and metrics."""
    message: str
    max_delay: float = 1
    """Seconds that the status write may be put off, in case the wait ends first."""
    hopeless: bool = False


def why_not_admitted(gang: Gang) -> WaitReason | None:
    """A job queue suspends a workload to make it wait, so a suspended one shows what the admission plugin says."""
    for _plugin, wait in gang.waits(only="admission"):
        return WaitReason("Held", wait.message, hopeless=wait.hopeless)
    return None


def why_waiting(gang: Gang, pod_indexes: Sequence[PodIndex], blocker: str = "") -> WaitReason | None:
    """`blocker` is what the caller knows to be in the way. For a wait too young to tell of, this plans a requeue."""
    if not gang.proceeds:
        return WaitReason("Held", gang.reason, hopeless=_is_held_for_good(gang))
    for failure in gang.chain.world.failures:
        write = failure.write
        if write.verb == "create" or write.plugin:
            return WaitReason(
                "Blocked" if failure.undone else write.failure_reason, f"cannot {write}: {failure.message}"
            )
    if blocker:
        return WaitReason("Blocked", blocker)
    troubled = [pod for pod_index in pod_indexes for pod in pod_index.troubled()]
    for pod in troubled:
        if pod.reason not in UNPLACED:
            return WaitReason("PodFailing", _describe(pod))
    return _why_unplaced(gang, pod_indexes, troubled) or _why_unready(gang, pod_indexes)


def _is_held_for_good(gang: Gang) -> bool:
    if gang.verdict is Verdict.REJECT or gang.chain.selection_error or why_bypassed(gang.chain):
        return True
    return not gang.failed_plugin and any(wait.hopeless for _, wait in gang.waits())


def has_lasted(plan: Planner, now: float, since: float, seconds: float) -> bool:
    """Whether a wait is that old. If it is not, this plans a requeue for when it will be."""
    if now < since + seconds:
        plan.wake(since + seconds)
    return now >= since + seconds


def _why_unplaced(gang: Gang, pod_indexes: Sequence[PodIndex], troubled: Sequence[Pod]) -> WaitReason | None:
    """What a plugin says comes first, then what the pods say, then the scheduler's silence."""
    chain = gang.chain
    groups = (group for pod_index in pod_indexes for group in pod_index.groups.values())
    unplaced = next((group for group in groups if group.placed < group.staying), None)
    if unplaced or chain.submitter_suspended:
        for _, wait in gang.waits():
            return WaitReason("Unschedulable", wait.message, hopeless=wait.hopeless)
    if chain.submitter_suspended:
        message = "the submitter Job was suspended by another controller, such as a job queue"
        return WaitReason("SubmitterSuspended", message)
    if gang.reason:  # it says why pods have the operator's own gate
        troubled = [pod for pod in troubled if names.LIMIT_GATE not in pod.gates]
    if troubled:
        most_telling = next((pod for pod in troubled if pod.reason == "Unschedulable"), troubled[0])
        return WaitReason("Unschedulable", _describe(most_telling))
    if gang.reason:
        return WaitReason("Limited", gang.reason)
    if unplaced:
        newest = next(reversed(unplaced.pods.values()))
        if has_lasted(chain.plan, chain.world.now, newest.created, SCHEDULER_SILENCE_SECONDS):
            message = f"waiting for the scheduler {newest.scheduler}, which has said nothing yet"
            return WaitReason("Unscheduled", message)
    return None


def _why_unready(gang: Gang, pod_indexes: Sequence[PodIndex]) -> WaitReason | None:
    """The head comes first, since workers wait for it."""
    groups = (group for pod_index in pod_indexes for group in pod_index.groups.values())
    pods = [next(iter(group.starting.values())) for group in groups if group.starting]
    for pod in sorted(pods, key=lambda pod: (pod.group != names.HEAD_GROUP, pod.group)):
        if pod.phase != "Running":
            cause = "it is still pulling images, mounting volumes or running init containers"
        elif pod.group != names.HEAD_GROUP and gang.chain.traits.worker_check(pod.labels):
            continue  # it may never be ready, though nothing is wrong
        elif pod.group != names.SUBMITTER_GROUP:
            cause = "it runs, but a readiness probe or gate does not pass"
        else:
            continue  # nothing waits for a submitter to be ready
        if has_lasted(gang.chain.plan, gang.chain.world.now, pod.placed or 0, SLOW_START_SECONDS):
            message = f"pod {pod.name} of {pod.group} is not ready: {cause}"
            return WaitReason(POD_NOT_READY, message, max_delay=UNREADY_DELAY_SECONDS)
    return None


def _describe(pod: Pod) -> str:
    text = f"pod {pod.name} of {pod.group}: {pod.reason}"
    return f"{text}: {pod.message}" if pod.message else text
