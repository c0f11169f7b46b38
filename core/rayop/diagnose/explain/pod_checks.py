"""Checks for pods that are lost, failing or not yet ready."""

from __future__ import annotations

from rayop.api import names
from rayop.cache.pod import NODE_NOT_READY, Pod
from rayop.diagnose.explain.blocker import ASK_FOR_DOCTOR, WORKLOAD, Blocker, last_warning
from rayop.diagnose.since import waiting_since
from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.subject import Subject
from rayop.kinds.job.spec import State
from rayop.workload.lost_pods import describe_lost, first_lost
from rayop.workload.waits import UNPLACED

BAD_IMAGE = ("ImagePullBackOff", "ErrImagePull", "InvalidImageName", "ErrImageNeverPull")
RECENT_CRASH_SECONDS = 600
"""For this long, a run of crashes says more than the state of the pod that came after them."""


def check_lost_pod(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    """A lost worker is replaced, and so blocks only what waits for every pod to go."""
    pod_indexes, cluster = subject.chain.pod_indexes, subject.cluster
    if subject.job:
        awaits_all = subject.job.state in (State.SUSPENDING, State.RETRYING)
    else:
        awaits_all = cluster is not None and cluster.awaits_last_pod
    head = cluster.pods.head if cluster else None
    pod = first_lost(pod_indexes, snapshot.now) if awaits_all else head
    if pod is None or not pod.is_lost(snapshot.now):
        return None
    advice = "Force its deletion only if you know that it has stopped: else two attempts could run at once."
    return Blocker(pod.group, describe_lost(pod), advice, since=pod.lost_at or 0)


def check_pod_failing(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    troubled = (pod for pod_index in subject.chain.pod_indexes for pod in pod_index.troubled())
    pod = next((pod for pod in troubled if pod.reason not in UNPLACED), None)
    if pod is None:
        return None
    kubelet_says = f"{pod.reason}: {pod.message}"
    logs = f"kubectl logs -n {subject.namespace} {pod.name} --all-containers"
    if pod.reason in BAD_IMAGE:
        cause, advice = "cannot pull its image", "Check the image's name and tag, and imagePullSecrets."
    elif "OOMKilled" in kubelet_says:
        cause, advice = "ran out of memory", "Raise its memory limit."
    elif pod.reason == "Restarted":
        cause, advice = "is not ready after a crash", f"Read why with `{logs} --previous`."
    elif pod.reason == "CrashLoopBackOff":
        cause, advice = "is in a crash loop", f"Read why with `{logs} --previous`."
    elif pod.reason == NODE_NOT_READY:
        cause, advice = "is out of reach", f"See `kubectl describe node {pod.node}`."
    elif pod.dead:
        cause, advice = "died", f"Read why with `{logs}`."
    else:
        cause, advice = "cannot start", f"See `kubectl describe pod -n {subject.namespace} {pod.name}`."
    return Blocker(pod.group, f"pod {pod.name} {cause}: {kubelet_says}", advice, since=_unready_since(subject, pod))


def _unready_since(subject: Subject, pod: Pod) -> float:
    """A pod that keeps crashing has been a problem for longer than since its last crash."""
    if pod.death and pod.restarts <= 1:
        return pod.death.at
    return max(pod.placed or pod.created, waiting_since(subject))


def check_group_crashing(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    if subject.cluster is None:
        return None
    wanted = {pod_set.name: pod_set.count for pod_set in subject.chain.workload.pod_sets}
    for group, crashes in subject.cluster.record.crashes.items():
        pods = subject.cluster.pods[group]
        crashed_repeatedly = crashes.count > 1 and snapshot.now - crashes.at < RECENT_CRASH_SECONDS
        # After several crashes, a replacement counts only once it is ready.
        recovered = pods.ready if crashed_repeatedly else pods.staying
        if recovered < wanted.get(group, 0):
            advice = f"Follow the next one with `kubectl logs -f -n {subject.namespace} -l {names.GROUP}={group}`."
            return Blocker(group, f"its pods are in a crash loop, {crashes.count} in a row: {crashes.why}", advice)
    return None


def _why_unready(pod: Pod) -> str:
    return f"it has restarted {pod.restarts} times" if pod.restarts else "starting"


def _only_lacks_a_replica(subject: Subject, pod: Pod) -> bool:
    return subject.serves and pod.group != names.HEAD_GROUP and pod.phase == "Running" and not pod.terminating


def check_starting(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    unready = (pod for pod in subject.pods if not pod.ready and not pod.dead)
    if pod := next((pod for pod in unready if not _only_lacks_a_replica(subject, pod)), None):
        why = "shutting down" if pod.terminating else (last_warning(snapshot, pod.uid) or _why_unready(pod))
        advice = f"If that lasts, see `kubectl describe pod -n {subject.namespace} {pod.name}`."
        return Blocker(pod.group, f"pod {pod.name} is not ready: {why}", advice, since=_unready_since(subject, pod))
    if subject.running:
        return None
    advice = f"If that lasts, no operator is running. {ASK_FOR_DOCTOR}"
    return Blocker(WORKLOAD, "it waits for the operator's next step", advice)
