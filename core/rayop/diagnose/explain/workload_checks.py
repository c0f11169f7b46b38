"""Checks for what blocks a workload as a whole: no operator, an invalid spec, a refused write."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.diagnose.explain.blocker import (
    ASK_FOR_DOCTOR,
    CLUSTER,
    WORKLOAD,
    Blocker,
    cluster_condition,
    last_warning,
    wait_message,
)
from rayop.diagnose.snapshot import WARNINGS, Snapshot, title
from rayop.diagnose.subject import Subject
from rayop.kinds.cluster.status import INVALID, WAITING
from rayop.kinds.job.spec import State
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, deleting, dig
from rayop.workload.waits import POD_NOT_READY

OPERATOR_RESPONSE_SECONDS = 10
"""An operator has usually acted on a new workload within this time."""
FAILED_WRITE_REASON = "FailedTo"
"""How a condition's reason begins when it tells of a failed write."""


def _has_record(obj: Obj) -> bool:
    return names.RECORD in dig(obj, "metadata.annotations", {})


def check_not_handled(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    if (manager := dig(subject.obj, "spec.managedBy")) not in names.MANAGED_HERE:
        return Blocker(WORKLOAD, f"it is managed by {manager}", "Look in the cluster to which that sent it.")
    if deleting(subject.obj):
        finalizers = ", ".join(dig(subject.obj, "metadata.finalizers", ()))
        return Blocker(WORKLOAD, f"it is being deleted, and waits for {finalizers}", f"If that lasts: {ASK_FOR_DOCTOR}")
    if subject.obj.get("status"):
        return None
    if subject.job is None and (subject.pods or _has_record(subject.obj)):
        return None  # a cluster's first status may come after its pods
    if warning := last_warning(snapshot, subject.uid):
        return Blocker(WORKLOAD, warning, "Correct that, and apply it again.")
    cause = f"no operator is running, or none watches namespace {subject.namespace}"
    if snapshot.now - epoch(subject.obj["metadata"].get("creationTimestamp")) < OPERATOR_RESPONSE_SECONDS:
        cause = f"it is new, or {cause}"
    return Blocker(WORKLOAD, f"nothing has acted on it: {cause}", ASK_FOR_DOCTOR)


def check_invalid(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    message = cluster_condition(subject, INVALID)
    if subject.job and subject.job.state == State.INVALID:
        message = wait_message(subject) or message
    if not message:
        return None
    return Blocker(WORKLOAD, message, "Correct the spec. `rayop plan -f FILE` gives the line.")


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
    message = wait_message(subject).casefold()
    events = (event for event in snapshot.read.about(WARNINGS, subject.uid) if event.get("message"))
    same = (event for event in events if message.startswith(event["message"].casefold()))
    return any(event.get("reason", "").startswith(FAILED_WRITE_REASON) for event in same)


def check_write_refused(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    job = subject.job
    if refusal := cluster_condition(subject, "ReplicaFailure"):
        at = CLUSTER
    elif _waits_on_failed_write(subject, snapshot):
        at, refusal = WORKLOAD, wait_message(subject)
    elif job and job.submitters.current and not job.submitters.ended and not job.submitters.pod_indexes:
        at, refusal = names.SUBMITTER_GROUP, last_warning(snapshot, job.submitters.current["metadata"]["uid"])
    if not refusal:
        return None
    if "exceeded quota" in refusal or "failed quota" in refusal:  # the API server's words; it gives no reason code
        advice = (
            f"Ask for less, or free or raise the quota: see `kubectl describe resourcequota -n {subject.namespace}`."
        )
        return Blocker(at, f"a ResourceQuota refuses it: {refusal}", advice)
    return Blocker(at, f"the API server refuses it: {refusal}", "Correct what it names. The operator keeps trying.")


def check_operator_gone(subject: Subject, snapshot: Snapshot) -> Blocker | None:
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


def check_other_wait(subject: Subject, snapshot: Snapshot) -> Blocker | None:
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
    message = wait_message(subject)
    return Blocker(WORKLOAD, message) if message else None
