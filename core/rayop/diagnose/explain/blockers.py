"""The one thing that blocks a workload. The checks run from the top of its tree down, and the first to speak wins."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.controllers.cluster.status import INVALID, WAITING
from rayop.controllers.job.spec import State
from rayop.diagnose.snapshot import WARNINGS, Snapshot, title
from rayop.diagnose.subject import Subject
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition, deleting, dig
from rayop.reconcile.waits import UNPLACED
from rayop.scheduling.answers import Wait
from rayop.scheduling.plugin import Plugin

WORKLOAD, ADMISSION, GANG, CLUSTER = "/workload", "/admission", "/gang", "/cluster"
"""Places in the tree. Any other is the name of a pod set."""
BAD_IMAGE = ("ImagePullBackOff", "ErrImagePull", "InvalidImageName", "ErrImageNeverPull")
DOCTOR = "Ask an administrator to run `rayop doctor`."
PATIENCE = 10
"""Seconds within which an operator has usually answered."""
RECENT = 600
"""Seconds for which a run of crashes says more than the state of the pod that came after them."""


@dataclass(frozen=True)
class Blocker:
    at: str
    message: str
    advice: str = ""
    details: list[str] = field(default_factory=list)


def find_blocker(s: Subject, seen: Snapshot) -> Blocker | None:
    if s.finished and not deleting(s.obj):
        return None
    return next(filter(None, (check(s, seen) for check in CHECKS)), None)


def _operator_says(s: Subject) -> str:
    if s.job:
        return "" if s.job.stored.get("jobStatus") else str(s.job.stored.get("message", ""))
    return str(condition(s.obj, WAITING).get("message", ""))


def _last_warning(seen: Snapshot, uid: str) -> str:
    events = seen.read.about(WARNINGS, uid)
    last = max(events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "", default=None)
    return f"{last.get('reason')}: {last.get('message')}" if last else ""


def _pods(s: Subject) -> list[Pod]:
    return [pod for pod_index in s.chain.pod_indexes for pod in pod_index]


def _unserved(s: Subject, seen: Snapshot) -> Blocker | None:
    if (other := dig(s.obj, "spec.managedBy")) not in names.MANAGED_HERE:
        return Blocker(WORKLOAD, f"it is managed by {other}", "Look in the cluster to which that sent it.")
    if deleting(s.obj):
        finalizers = ", ".join(dig(s.obj, "metadata.finalizers", ()))
        return Blocker(WORKLOAD, f"it is being deleted, and waits for {finalizers}", f"If that lasts: {DOCTOR}")
    if s.obj.get("status") or (s.job is None and (_pods(s) or names.RECORD in dig(s.obj, "metadata.annotations", {}))):
        return None
    if warning := _last_warning(seen, s.uid):
        return Blocker(WORKLOAD, warning, "Correct that, and apply it again.")
    young = seen.now - epoch(s.obj["metadata"].get("creationTimestamp")) < PATIENCE
    cause = f"no operator is running, or none watches namespace {s.namespace}"
    return Blocker(WORKLOAD, f"nothing has acted on it: {'it is new, or ' * young}{cause}", DOCTOR)


def _invalid(s: Subject, seen: Snapshot) -> Blocker | None:
    said = _operator_says(s) if s.job and s.job.state == State.INVALID else ""
    said = said or condition(s.cluster.obj if s.cluster else None, INVALID).get("message", "")
    return Blocker(WORKLOAD, said, "Correct the spec. `rayop plan -f FILE` gives the line.") if said else None


def _quoting(s: Subject, seen: Snapshot, at: str, plugin: Plugin, wait: Wait) -> Blocker:
    details = list(wait.details)
    if details and seen.partial & set(plugin.declaration.owns):
        details.append("(you may not read other namespaces, so more may hold or wait)")
    elif not details and (hidden := sorted(k.resource for k in seen.forbidden & set(plugin.kinds) if not k.namespaced)):
        details = [
            f"asked: {s.chain.workload.requests}",
            f"(you may not read {', '.join(hidden)}, which would say more)",
        ]
    said = _operator_says(s)
    if seen.forbidden & set(plugin.kinds) and said and said != wait.message and not s.suspended:
        # The operator asked the same plugin, and could show it more.
        return Blocker(at, said, "Check the workload's queue label, or show this to whoever runs the queue.", details)
    return Blocker(at, wait.message, wait.advice, details)


def _admission(s: Subject, seen: Snapshot) -> Blocker | None:
    said = next(s.chain.waits(detailed=True, only="admission"), None)
    if s.chain.submitter_suspended:
        if said:
            return Blocker(names.SUBMITTER_GROUP, said[1].message, said[1].advice)
        text = "the submitter Job was suspended by another controller, such as a job queue"
        return Blocker(names.SUBMITTER_GROUP, text, "Have that queue admit RayJobs, or leave this namespace alone.")
    if said:
        return _quoting(s, seen, ADMISSION, *said)
    if s.suspended:
        advice = "Set spec.suspend to false, unless a job queue is to do that."
        return Blocker(WORKLOAD, _operator_says(s) or "it is suspended", advice)
    return None


def _refused(s: Subject, seen: Snapshot) -> Blocker | None:
    at, said = CLUSTER, condition(s.cluster.obj if s.cluster else None, "ReplicaFailure").get("message", "")
    if not said and _operator_says(s).startswith("cannot "):
        at, said = WORKLOAD, _operator_says(s)
    if not said and s.job and s.job.submitter and not s.job.submitter_ended and not any(s.job.submitter_pods):
        at, said = names.SUBMITTER_GROUP, _last_warning(seen, s.job.submitter["metadata"]["uid"])
    if not said:
        return None
    if "exceeded quota" in said or "failed quota" in said:
        advice = f"Ask for less, or free or raise the quota: see `kubectl describe resourcequota -n {s.namespace}`."
        return Blocker(at, f"a ResourceQuota refuses it: {said}", advice)
    return Blocker(at, f"the API server refuses it: {said}", "Correct what it names. The operator keeps trying.")


def _failing(s: Subject, seen: Snapshot) -> Blocker | None:
    troubled = (pod for pod_index in s.chain.pod_indexes for pod in pod_index.troubled())
    if pod := next((pod for pod in troubled if pod.reason not in UNPLACED), None):
        said, logs = f"{pod.reason}: {pod.message}", f"kubectl logs -n {s.namespace} {pod.name} --all-containers"
        if pod.reason in BAD_IMAGE:
            cause, advice = "cannot pull its image", "Check the image's name and tag, and imagePullSecrets."
        elif "OOMKilled" in said:
            cause, advice = "ran out of memory", "Raise its memory limit."
        elif pod.reason == "CrashLoopBackOff":
            cause, advice = "is in a crash loop", f"Read why with `{logs} --previous`."
        elif pod.dead:
            cause, advice = "died", f"Read why with `{logs}`."
        else:
            cause, advice = "cannot start", f"See `kubectl describe pod -n {s.namespace} {pod.name}`."
        return Blocker(pod.group, f"pod {pod.name} {cause}: {said}", advice)
    wanted = {pod_set.name: pod_set.count for pod_set in s.chain.workload.pod_sets}
    for group, crashes in s.cluster.record.crashes.items() if s.cluster else ():
        pods = s.cluster.pods[group] if s.cluster else None
        again = crashes.count > 1 and seen.now - crashes.at < RECENT
        if pods is not None and (pods.ready if again else pods.staying) < wanted.get(group, 0):
            advice = f"Follow the next one with `kubectl logs -f -n {s.namespace} -l {names.GROUP}={group}`."
            return Blocker(group, f"its pods are in a crash loop, {crashes.count} in a row: {crashes.why}", advice)
    return None


def _unplaced(s: Subject, seen: Snapshot) -> Blocker | None:
    pods = _pods(s)
    waiting = [pod for pod in pods if pod.placed is None and not pod.terminating]
    if (waiting or not pods) and (said := next(s.chain.waits(detailed=True, only="placement"), None)):
        return _quoting(s, seen, GANG, *said)
    if not waiting:
        return None
    pod = min(waiting, key=lambda pod: (pod.reason != "Unschedulable", not pod.reason))
    plugin = s.world.plugins.loaded.get(s.chain.record.placement)
    if s.chain.record.placement and (plugin is None or seen.forbidden & set(plugin.kinds)) and _operator_says(s):
        return Blocker(GANG, _operator_says(s), "For more, ask someone who may read the scheduler's own objects.")
    if pod.reason == "Unschedulable":
        size = next((f" ({each.requests})" for each in s.chain.workload.pod_sets if each.name == pod.group), "")
        advice = "Add nodes that fit, ask for less, or check its nodeSelector and tolerations."
        return Blocker(pod.group, f"pod {pod.name}{size} fits no node: {pod.message}", advice)
    if pod.gates:
        return Blocker(pod.group, f"pod {pod.name} has the gate {pod.gates[0]}", "Whatever set it has to lift it.")
    words = f"says {pod.reason}: {pod.message}" if pod.reason else "has said nothing yet"
    advice = f"If that lasts, check that the scheduler is running. {DOCTOR}"
    return Blocker(pod.group, f"pod {pod.name} waits for the scheduler {pod.scheduler}, which {words}", advice)


def _operator_gone(s: Subject, seen: Snapshot) -> Blocker | None:
    """One that ran once has left a status behind, so it takes other signs."""
    leases = seen.operator_leases()
    if leases and not any(map(seen.held, leases)):
        text = f"nothing holds {title(leases[0])}: no operator is running, unless one runs without leader election"
        return Blocker(WORKLOAD, text, DOCTOR)
    ours = any(names.RECORD in dig(obj, "metadata.annotations", {}) for obj in (s.obj, s.cluster and s.cluster.obj))
    if ours and dig(s.obj, "status.observedGeneration", 0) < s.obj["metadata"].get("generation", 0):
        return Blocker(WORKLOAD, "nothing has acted on its last edit: if that lasts, no operator is running", DOCTOR)
    return None


def _held(s: Subject, seen: Snapshot) -> Blocker | None:
    job = s.job
    if job and job.shared and job.state == State.INITIALIZING and seen.knows(kinds.RAY_CLUSTER):
        if job.cluster is None:
            text = f"RayCluster {job.cluster_name}, which clusterSelector names, does not exist"
            return Blocker(CLUSTER, text, "Create it, or correct clusterSelector.")
        if dig(job.cluster.obj, "status.state") != "ready":
            advice = f"See `rayop explain -n {s.namespace} raycluster/{job.cluster_name}`."
            return Blocker(CLUSTER, f"RayCluster {job.cluster_name} is not ready", advice)
    if job and job.state == State.WAITING:
        return Blocker(WORKLOAD, "it is in InteractiveMode", "Submit a job to Ray, then set spec.jobId.")
    if job and job.stored.get("jobStatus") == "PENDING":
        return Blocker(WORKLOAD, f"Ray has not started it: {job.stored.get('message', 'it is pending')}")
    return Blocker(WORKLOAD, said) if (said := _operator_says(s)) else None


def _starting(s: Subject, seen: Snapshot) -> Blocker | None:
    pods = _pods(s)
    if pod := next((pod for pod in pods if not pod.ready and not pod.dead), None):
        said = "is shutting down" if pod.terminating else _last_warning(seen, pod.uid) or "is starting"
        advice = f"If that lasts, see `kubectl describe pod -n {s.namespace} {pod.name}`."
        return Blocker(pod.group, f"pod {pod.name} is not ready: {said.removeprefix('is ')}", advice)
    if s.state in ("Running", "Ready"):
        return None
    return Blocker(
        WORKLOAD, "it waits for the operator's next step", f"If that lasts, no operator is running. {DOCTOR}"
    )


CHECKS: tuple[Callable[[Subject, Snapshot], Blocker | None], ...] = (
    _unserved,
    _invalid,
    _admission,
    _refused,
    _failing,
    _unplaced,
    _operator_gone,
    _held,
    _starting,
)
