"""Whose fault it is that a job has failed or lost its head: its own, or that of whatever took one of its pods."""

from __future__ import annotations

from rayop.api import names
from rayop.cache.pod import NODE_NOT_READY
from rayop.cache.pod_index import PodIndex
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.retry import no_retry_exit_codes
from rayop.kube.clock import epoch
from rayop.workload.endings import Cause, End
from rayop.workload.record import Disruption

DIES_OF_IT_SECONDS = 600
"""How long after a pod has gone a program may still die of that. A collective waits this long for a lost rank."""
SAME_DISRUPTION_SECONDS = 60
"""Pods that are taken within this time are recorded once, so that the drain of a thousand costs one write."""
CLOCK_SLACK_SECONDS = 5
KILLED = (137, -9)
"""The exit codes of a driver that got SIGKILL, with and without a shell in between."""
HOW_TAKEN = {
    "PreemptionByScheduler": "was preempted",
    "EvictionByEvictionAPI": "was evicted, as by a drain of its node",
    "DeletionByTaintManager": "was evicted for a taint on its node",
    "DeletionByPodGC": "was lost with its node",
    "TerminationByKubelet": "was stopped by its node, which shut down or ran short",
    NODE_NOT_READY: "was on a node that stopped reporting",
}
NODE_FAULTS = ("DeletionByTaintManager", "DeletionByPodGC", "TerminationByKubelet", NODE_NOT_READY)


def latest_disruption(job: Attempt) -> Disruption | None:
    """Of the attempt's own cluster. A pod shows it only until it is gone, so it goes into the record at first sight."""
    latest = job.record.disruption
    if job.own is None:
        return latest
    for pod in job.own.pods.last_disrupted.values():
        is_new = latest is None or pod.disrupted > latest.at + SAME_DISRUPTION_SECONDS
        at = pod.disrupted or int(job.now)
        if is_new and at >= epoch(job.stored.start_time) and job.own.pods.is_leaving(pod):
            latest = Disruption(pod=pod.name, reason=pod.disruption, node=pod.node, at=at, grace=pod.grace)
    if latest is None or job.now > latest.at + SAME_DISRUPTION_SECONDS:
        return _on_silent_node(job.own.pods, job.now) or latest
    return latest


def _on_silent_node(pods: PodIndex, now: float) -> Disruption | None:
    """A dead node's worker is evicted only after its toleration, five minutes by default. A program fails sooner."""
    for pod in pods.troubled():
        if pod.reason == NODE_NOT_READY and pod.group != names.HEAD_GROUP:
            return Disruption(pod=pod.name, reason=pod.reason, node=pod.node, at=int(now))
    return None


def driver_taken(job: Attempt, driver_host: str) -> End | None:
    """If the worker that runs the driver is being taken. The job cannot go on, and ending it now gives it notice."""
    if job.own is None or not driver_host or (job.head and job.head.address == driver_host):
        return None
    for group in job.own.pods.groups.values():
        for pod in group.terminating.values():
            if pod.disruption and pod.address == driver_host and not pod.dead:
                return End(Cause.DISRUPTED, f"The driver's pod {pod.name} {_how_taken(pod.disruption)}")
    return None


def head_lost(job: Attempt, message: str) -> End:
    """`message` is what is known if nothing outside the job took the head."""
    head = job.cluster.pods.last_disrupted.get(names.HEAD_GROUP) if job.cluster else None
    if head and job.cluster and job.cluster.pods.is_leaving(head) and job.record.head in ("", head.uid):
        return End(Cause.DISRUPTED, f"The head pod {head.name} {_how_taken(head.disruption)}")
    return End(Cause.HEAD_LOST, message)


def program_failed(job: Attempt, message: str) -> End:
    code = job.reply.exit_code if job.reply else None
    if code in no_retry_exit_codes(job.identity["annotations"]):
        note = f"Its exit code {code} is in {names.NO_RETRY_EXIT_CODES}, so it is not retried"
        return End(Cause.EXIT_CODE, _with_note(message, note))
    if (taken := latest_disruption(job)) and _died_of(job, taken):
        return End(
            Cause.WORKER_DISRUPTED, _with_note(message, f"Before that, pod {taken.pod} {_how_taken(taken.reason)}")
        )
    if code in KILLED:
        message = _with_note(message, "The driver was killed, most likely for using more memory than its pod has")
    return End(Cause.PROGRAM_FAILED, message)


def _died_of(job: Attempt, taken: Disruption) -> bool:
    failed_at = min(job.status.ray_end or job.now, job.now)
    reach = taken.grace + SAME_DISRUPTION_SECONDS + DIES_OF_IT_SECONDS
    # A node is dead for most of a minute before Kubernetes says that it is silent.
    came_first = taken.reason == NODE_NOT_READY or taken.at - CLOCK_SLACK_SECONDS <= failed_at
    return came_first and failed_at <= taken.at + reach


def _how_taken(reason: str) -> str:
    return HOW_TAKEN.get(reason, f"was disrupted ({reason})")


def _with_note(message: str, note: str) -> str:
    """At the end, which is the part of a message that the history keeps."""
    return f"{message.rstrip()}\n{note}".lstrip()
