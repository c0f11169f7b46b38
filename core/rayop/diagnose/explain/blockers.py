"""The one thing that blocks a workload. The checks run from the top of its tree down, until one finds it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rayop.api import kinds, names
from rayop.cache.pod import NODE_NOT_READY, Pod
from rayop.controllers.cluster.preemption import with_losses
from rayop.controllers.cluster.status import INVALID, WAITING
from rayop.controllers.job.spec import State
from rayop.diagnose.elasticity import fall_back_progress
from rayop.diagnose.explain import nodes
from rayop.diagnose.since import waiting_since
from rayop.diagnose.snapshot import WARNINGS, Snapshot, title
from rayop.diagnose.subject import Subject
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, deleting, dig
from rayop.reconcile.gang import Gang
from rayop.reconcile.lost_pods import describe_lost, first_lost
from rayop.reconcile.waits import POD_NOT_READY, UNPLACED
from rayop.scheduling.answers import Wait
from rayop.scheduling.plugin import Plugin

WORKLOAD, ADMISSION, GANG, CLUSTER = "/workload", "/admission", "/gang", "/cluster"
"""Places in the tree. Any other is the name of a pod set."""
BAD_IMAGE = ("ImagePullBackOff", "ErrImagePull", "InvalidImageName", "ErrImageNeverPull")
ASK_FOR_DOCTOR = "Ask an administrator to run `rayop doctor`."
OPERATOR_RESPONSE_SECONDS = 10
"""An operator has usually acted on a new workload within this time."""
RECENT_CRASH_SECONDS = 600
"""For this long, a run of crashes says more than the state of the pod that came after them."""
FAILED_WRITE_REASON = "FailedTo"
"""How a condition's reason begins when it tells of a failed write."""


@dataclass(frozen=True)
class Blocker:
    at: str
    """Its place in the tree."""
    message: str
    advice: str = ""
    details: list[str] = field(default_factory=list)
    since: float = field(default=0, compare=False)
    """When the wait began, in seconds since the epoch; 0 if only the workload's own times tell."""


def find_blocker(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    if subject.finished and not deleting(subject.obj):
        return None
    for check in CHECKS:
        if blocker := check(subject, snapshot):
            if check in SCHEDULING_CHECKS:
                blocker = _with_node_sizes(blocker, subject, snapshot)
            return _with_history(blocker, subject)
    return None


def _with_history(blocker: Blocker, subject: Subject) -> Blocker:
    """What broke the gang, and how far falling back has come. Only the record knows either."""
    losses = with_losses(subject.cluster, Gang(subject.chain), None) if subject.cluster else None
    message = blocker.message
    if losses and losses.message not in message:  # the operator's own message has it already
        message = f"{losses.message}\n{message}"
    return replace(blocker, message=message, details=[*blocker.details, *fall_back_progress(subject)])


def _with_node_sizes(blocker: Blocker, subject: Subject, snapshot: Snapshot) -> Blocker:
    """A queue may say to wait for quota that no node could honour. The scheduler's own words then come second."""
    suspended_by_user = blocker.at == WORKLOAD
    if suspended_by_user or not (cause := nodes.why_no_nodes_fit(subject, snapshot)):
        return blocker
    return replace(blocker, message=f"{cause}\n{blocker.message}", advice=nodes.ADVICE)


def _wait_message(subject: Subject) -> str:
    """Why the operator says that it waits. Once Ray has a job, the job's message is Ray's instead."""
    if subject.job:
        return "" if subject.job.stored.job_status else subject.job.stored.message
    return str(condition(subject.obj, WAITING).get("message", ""))


def _last_warning(snapshot: Snapshot, uid: str) -> str:
    events = snapshot.read.about(WARNINGS, uid)
    last = max(events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "", default=None)
    return f"{last.get('reason')}: {last.get('message')}" if last else ""


def _has_record(obj: Obj) -> bool:
    return names.RECORD in dig(obj, "metadata.annotations", {})


def _cluster_condition(subject: Subject, name: str) -> str:
    """The message of that condition of its cluster, if the condition is true."""
    return str(condition(subject.cluster.obj, name).get("message", "")) if subject.cluster else ""


def _not_handled(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    if (manager := dig(subject.obj, "spec.managedBy")) not in names.MANAGED_HERE:
        return Blocker(WORKLOAD, f"it is managed by {manager}", "Look in the cluster to which that sent it.")
    if deleting(subject.obj):
        finalizers = ", ".join(dig(subject.obj, "metadata.finalizers", ()))
        return Blocker(WORKLOAD, f"it is being deleted, and waits for {finalizers}", f"If that lasts: {ASK_FOR_DOCTOR}")
    if subject.obj.get("status"):
        return None
    if subject.job is None and (subject.pods or _has_record(subject.obj)):
        return None  # a cluster's first status may come after its pods
    if warning := _last_warning(snapshot, subject.uid):
        return Blocker(WORKLOAD, warning, "Correct that, and apply it again.")
    cause = f"no operator is running, or none watches namespace {subject.namespace}"
    if snapshot.now - epoch(subject.obj["metadata"].get("creationTimestamp")) < OPERATOR_RESPONSE_SECONDS:
        cause = f"it is new, or {cause}"
    return Blocker(WORKLOAD, f"nothing has acted on it: {cause}", ASK_FOR_DOCTOR)


def _invalid(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    message = _cluster_condition(subject, INVALID)
    if subject.job and subject.job.state == State.INVALID:
        message = _wait_message(subject) or message
    if not message:
        return None
    return Blocker(WORKLOAD, message, "Correct the spec. `rayop plan -f FILE` gives the line.")


def _plugin_blocker(subject: Subject, snapshot: Snapshot, at: str, plugin: Plugin, wait: Wait) -> Blocker:
    """What a plugin says of the wait, with a note on what this user was not allowed to show it."""
    forbidden = snapshot.forbidden & set(plugin.kinds)
    forbidden_cluster_wide = sorted(kind.resource for kind in forbidden if not kind.namespaced)
    details = list(wait.details)
    if details and snapshot.partial & set(plugin.declaration.owns):
        details.append("(you may not read other namespaces, so more may hold or wait)")
    elif not details and forbidden_cluster_wide:
        details = [
            f"asked: {subject.chain.workload.requests}",
            f"(you may not read {', '.join(forbidden_cluster_wide)}, which would say more)",
        ]
    stored = _wait_message(subject)
    if forbidden and stored and stored != wait.message and not subject.suspended:
        # The operator asked the same plugin, and could show it more.
        advice = "Check the workload's queue label, or show this to whoever runs the queue."
        return Blocker(at, stored, advice, details)
    return Blocker(at, wait.message, wait.advice, details)


def _not_admitted(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    plugin, wait = next(subject.chain.waits(detailed=True, only="admission"), (None, None))
    if subject.chain.submitter_suspended:
        if wait:
            return Blocker(names.SUBMITTER_GROUP, wait.message, wait.advice)
        text = "the submitter Job was suspended by another controller, such as a job queue"
        return Blocker(names.SUBMITTER_GROUP, text, "Have that queue admit RayJobs, or leave this namespace alone.")
    if plugin and wait and not _is_held_before(plugin, subject):
        return _plugin_blocker(subject, snapshot, f"{ADMISSION}/{plugin.name}", plugin, wait)
    if subject.suspended:
        advice = "Set spec.suspend to false, unless a job queue is to do that."
        return Blocker(WORKLOAD, _wait_message(subject) or "it is suspended", advice)
    return None


def _is_held_before(plugin: Plugin, subject: Subject) -> bool:
    """An admission plugin has no object for a workload that an earlier one holds, and so knows nothing of the wait."""
    is_first = plugin.name == subject.chain.record.admissions[0]
    return not is_first and not subject.suspended and not subject.plugin_objects(plugin)


def _wait_reason(subject: Subject) -> str:
    """Under KubeRay's CRD a RayJob has no conditions, but its own cluster has the same one."""
    waiting = condition(subject.obj, WAITING)
    if not waiting and subject.job and subject.job.own:
        waiting = condition(subject.job.own.obj, WAITING)
    return str(waiting.get("reason", ""))


def _waits_on_failed_write(subject: Subject, snapshot: Snapshot) -> bool:
    if reason := _wait_reason(subject):
        return reason.startswith(FAILED_WRITE_REASON)
    # With no condition to go by, the event that tells of the same wait has its reason.
    message = _wait_message(subject).casefold()
    events = (event for event in snapshot.read.about(WARNINGS, subject.uid) if event.get("message"))
    same = (event for event in events if message.startswith(event["message"].casefold()))
    return any(event.get("reason", "").startswith(FAILED_WRITE_REASON) for event in same)


def _write_refused(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    job = subject.job
    if refusal := _cluster_condition(subject, "ReplicaFailure"):
        at = CLUSTER
    elif _waits_on_failed_write(subject, snapshot):
        at, refusal = WORKLOAD, _wait_message(subject)
    elif job and job.submitter and not job.submitter_ended and not any(job.submitter_pods):
        at, refusal = names.SUBMITTER_GROUP, _last_warning(snapshot, job.submitter["metadata"]["uid"])
    if not refusal:
        return None
    if "exceeded quota" in refusal or "failed quota" in refusal:  # the API server's words; it gives no reason code
        advice = (
            f"Ask for less, or free or raise the quota: see `kubectl describe resourcequota -n {subject.namespace}`."
        )
        return Blocker(at, f"a ResourceQuota refuses it: {refusal}", advice)
    return Blocker(at, f"the API server refuses it: {refusal}", "Correct what it names. The operator keeps trying.")


def _lost_pod(subject: Subject, snapshot: Snapshot) -> Blocker | None:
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


def _pod_failing(subject: Subject, snapshot: Snapshot) -> Blocker | None:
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


def _group_crashing(subject: Subject, snapshot: Snapshot) -> Blocker | None:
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


def _unplaced(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    unplaced = [pod for pod in subject.pods if pod.placed is None and not pod.terminating]
    blocker = _why_unplaced(subject, snapshot, unplaced)
    return blocker and replace(blocker, since=min((pod.created for pod in unplaced), default=0))


def _why_unplaced(subject: Subject, snapshot: Snapshot, unplaced: list[Pod]) -> Blocker | None:
    if unplaced or not subject.pods:
        plugin, wait = next(subject.chain.waits(detailed=True, only="placement"), (None, None))
        if plugin and wait:
            return _plugin_blocker(subject, snapshot, GANG, plugin, wait)
    if not unplaced:
        return None
    if _placement_is_hidden(subject, snapshot) and _wait_message(subject):
        return Blocker(GANG, _wait_message(subject), "For more, ask someone who may read the scheduler's own objects.")
    # The most telling pod: one that fits no node, or else one that has any reason.
    pod = min(unplaced, key=lambda pod: (pod.reason != "Unschedulable", not pod.reason))
    if pod.reason == "Unschedulable":
        requests = {pod_set.name: pod_set.requests for pod_set in subject.chain.workload.pod_sets}
        size = f" ({requests[pod.group]})" if pod.group in requests else ""
        advice = "Add nodes that fit, ask for less, or check its nodeSelector and tolerations."
        return Blocker(pod.group, f"pod {pod.name}{size} fits no node: {pod.message}", advice)
    if names.LIMIT_GATE in pod.gates:
        why = _cluster_condition(subject, WAITING) or "a plugin allows no more pods of its group"
        return Blocker(pod.group, f"pod {pod.name} is gated: {why}", "It starts when that plugin's limit rises.")
    if pod.gates:
        return Blocker(pod.group, f"pod {pod.name} has the gate {pod.gates[0]}", "Whatever set it has to lift it.")
    words = f"says {pod.reason}: {pod.message}" if pod.reason else "has said nothing yet"
    advice = f"If that lasts, check that the scheduler is running. {ASK_FOR_DOCTOR}"
    return Blocker(pod.group, f"pod {pod.name} waits for the scheduler {pod.scheduler}, which {words}", advice)


def _placement_is_hidden(subject: Subject, snapshot: Snapshot) -> bool:
    """It has a placement plugin, but that is not installed here, or this user may not read its objects."""
    if not subject.chain.record.placement:
        return False
    plugin = subject.world.plugins.loaded.get(subject.chain.record.placement)
    return plugin is None or bool(snapshot.forbidden & set(plugin.kinds))


def _operator_gone(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    """One that ran once has left a status behind, so it takes other signs."""
    leases = snapshot.operator_leases()
    if leases and not any(map(snapshot.held, leases)):
        text = f"nothing holds {title(leases[0])}: no operator is running, unless one runs without leader election"
        return Blocker(WORKLOAD, text, ASK_FOR_DOCTOR)
    edit_unseen = dig(subject.obj, "status.observedGeneration", 0) < subject.obj["metadata"].get("generation", 0)
    if edit_unseen and any(map(_has_record, subject.ray_objects)):
        return Blocker(
            WORKLOAD, "nothing has acted on its last edit: if that lasts, no operator is running", ASK_FOR_DOCTOR
        )
    return None


def _other_wait(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    job = subject.job
    if job and job.shared and job.state == State.INITIALIZING and snapshot.knows(kinds.RAY_CLUSTER):
        if job.cluster is None:
            text = f"RayCluster {job.cluster_name}, which clusterSelector names, does not exist"
            return Blocker(CLUSTER, text, "Create it, or correct clusterSelector.")
        if dig(job.cluster.obj, "status.state") != "ready":
            advice = f"See `rayop explain -n {subject.namespace} raycluster/{job.cluster_name}`."
            return Blocker(CLUSTER, f"RayCluster {job.cluster_name} is not ready", advice)
    if job and job.state == State.WAITING:
        return Blocker(WORKLOAD, "it is in InteractiveMode", "Submit a job to Ray, then set spec.jobId.")
    if job and job.stored.job_status == "PENDING":
        text = f"Ray has not started it: {job.stored.message or 'it is pending'}"
        return Blocker(WORKLOAD, text, since=job.stored.ray_start)
    if _wait_reason(subject) == POD_NOT_READY:
        return None  # the pod's own events say more
    message = _wait_message(subject)
    return Blocker(WORKLOAD, message) if message else None


def _why_unready(pod: Pod) -> str:
    return f"it has restarted {pod.restarts} times" if pod.restarts else "starting"


def _only_lacks_a_replica(subject: Subject, pod: Pod) -> bool:
    return subject.serves and pod.group != names.HEAD_GROUP and pod.phase == "Running" and not pod.terminating


def _starting(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    unready = (pod for pod in subject.pods if not pod.ready and not pod.dead)
    if pod := next((pod for pod in unready if not _only_lacks_a_replica(subject, pod)), None):
        why = "shutting down" if pod.terminating else (_last_warning(snapshot, pod.uid) or _why_unready(pod))
        advice = f"If that lasts, see `kubectl describe pod -n {subject.namespace} {pod.name}`."
        return Blocker(pod.group, f"pod {pod.name} is not ready: {why}", advice, since=_unready_since(subject, pod))
    if subject.running:
        return None
    advice = f"If that lasts, no operator is running. {ASK_FOR_DOCTOR}"
    return Blocker(WORKLOAD, "it waits for the operator's next step", advice)


SCHEDULING_CHECKS = (_not_admitted, _unplaced)
CHECKS: tuple[Callable[[Subject, Snapshot], Blocker | None], ...] = (
    _not_handled,
    _invalid,
    _lost_pod,
    _not_admitted,
    _write_refused,
    _pod_failing,
    _group_crashing,
    _unplaced,
    _operator_gone,
    _other_wait,
    _starting,
)
