"""Whether the Ray that had a job is still there."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kube.kinds import deleting


def how_head_was_lost(job: Attempt) -> str:
    """Empty if it was not. With fault tolerance, a new head may still know the job."""
    cluster, head = job.cluster, job.head
    gone = head is None or head.gone or head.is_lost(job.now)
    if cluster is None or (deleting(cluster.obj) and gone):
        return f"RayCluster {job.cluster_name} was deleted"
    if cluster.wants_no_pods and gone:
        return f"RayCluster {job.cluster_name} was suspended"
    if job.same_head or not needs_same_head(job) or job.mode.takes_any_head(job):
        return ""
    if head is None or head.uid != job.record.head or (head.gone and not head.reason):
        return "The head pod was lost"
    if head.is_lost(job.now):
        return f"The head pod {head.name} was lost"
    if head.dead and not head.reason:  # it was told to stop, and Ray exited cleanly
        return f"The head pod {head.name} was stopped"
    if head.dead:
        return f"The head pod {head.name} died ({head.reason}: {head.message})"
    return f"The head pod {head.name} restarted"


def needs_same_head(job: Attempt) -> bool:
    return job.mode.reruns_with_head or not (job.cluster and job.cluster.blueprint.fault_tolerant)
