"""Initializing or Waiting: the cluster comes up, and the job has not been sent to Ray."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.cluster.validation.warnings import warn_of_cluster
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import create_cluster, delete_stray_clusters, reconcile_cluster, reconcile_service
from rayop.kinds.job.report.messages import Shown, with_cluster_status, with_wait
from rayop.kinds.job.spec import State
from rayop.kube.kinds import deleting, dig
from rayop.plugin.answers import Verdict
from rayop.workload.admit.gang import Gang
from rayop.workload.endings import Cause, End
from rayop.workload.life import Acted, Progress, Remains, Step
from rayop.workload.lost_pods import describe_lost, first_lost
from rayop.workload.waits import WaitReason, why_waiting

MAX_HEAD_CRASHES = 6
"""As many as a Job retries by default."""


def is_void(job: Attempt) -> bool:
    """The attempt has made nothing, and cannot: its spec is invalid, or it needs another name for its cluster."""
    if job.own or job.cluster_pods:
        return False
    if job.problems:
        return True
    if selected := job.spec.cluster_selector.get(names.CLUSTER):
        return selected != job.cluster_name  # the selector was edited
    name_is_taken = job.cluster is not None
    return name_is_taken or not job.cluster_name


def remains(job: Attempt) -> Remains:
    return Remains()


def progress(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    if interrupted:
        return job.mode.progress_when_interrupted(job, gang)
    if gang.verdict is Verdict.REJECT:
        return Progress(failure=End(Cause.REJECTED, gang.reason))
    if unseen := job.mode.progress_unseen(job):
        return unseen
    if why := _why_head_cannot_start(job):
        return Progress(failure=End(Cause.HEAD_CANNOT_START, why))
    if gang.proceeds and not job.problems and _cluster_is_ready(job, gang) and job.cluster and job.cluster.service:
        return job.mode.send(job)
    return Progress()


def _why_head_cannot_start(job: Attempt) -> str:
    if job.own is None or job.record.reuses:
        return ""
    crashes, head = job.own.record.crashes.get(names.HEAD_GROUP), job.head
    if crashes and crashes.count >= MAX_HEAD_CRASHES and job.state == State.INITIALIZING:
        return f"The head died {crashes.count} times as it started. The last was {crashes.why}"
    if head and head.restarts >= MAX_HEAD_CRASHES and head.reason == "CrashLoopBackOff":
        return f"The head died {head.restarts} times as it started. In pod {head.name}, {head.message}"
    return ""


def _cluster_is_ready(job: Attempt, gang: Gang) -> bool:
    cluster = job.cluster
    if cluster is None or cluster.wants_no_pods:
        return False
    if job.shared:
        return dig(cluster.obj, "status.state") == "ready" and job.head is not None and job.head.ready
    return job.mode.starts_unready(cluster, gang) or cluster.all_pods_ready(gang.workload.pod_sets)


def act(job: Attempt, step: Step) -> Acted:
    gang = step.gang
    if not job.problems:
        warn_of_cluster(job.world, job.plan, job.obj, None if job.spec.cluster_selector else job.spec.ray_cluster_spec)
    delete_stray_clusters(job, gang)
    if job.shared:
        return _await_shared_cluster(job, gang)
    if job.own is None or deleting(job.own.obj):
        return _make_cluster(job, gang)
    if job.state == State.WAITING:
        reconcile_service(job, job.own)
    return reconcile_cluster(job, job.own, gang)


def _make_cluster(job: Attempt, gang: Gang) -> Acted:
    blocker = ""
    # Pods that its deletion orphaned will not go. The cluster that is made again adopts them.
    if job.cluster or any(next(iter(pod_index)).owner for pod_index in job.cluster_pods):
        blocker = f"waiting for the deleted RayCluster {job.cluster_name} to go"
        if lost := first_lost(job.cluster_pods, job.now):
            blocker += f": {describe_lost(lost)}"
    elif gang.proceeds:
        gang = create_cluster(job, gang)
    return Acted(gang, why_waiting(gang, job.pod_indexes, blocker))


def _await_shared_cluster(job: Attempt, gang: Gang) -> Acted:
    if job.cluster is None:
        message = f"RayCluster {job.cluster_name}, which clusterSelector names, does not exist"
        job.plan.warn(job.obj, "RayClusterNotFound", message)
        return Acted(gang, WaitReason("Blocked", message))
    blocker = "" if _cluster_is_ready(job, gang) else f"waiting for RayCluster {job.cluster_name} to be ready"
    return Acted(gang, why_waiting(gang, job.pod_indexes, blocker), job.cluster.obj.get("status") or {})


def show(job: Attempt, step: Step, acted: Acted) -> Shown:
    return with_wait(job, with_cluster_status(job.stored, acted.for_status), acted.why)
