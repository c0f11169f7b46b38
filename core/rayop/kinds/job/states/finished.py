"""Complete or Failed, for good. What the spec says to delete is deleted, and a cluster that stays is kept."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.idle import suspend_if_idle
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import delete_cluster, delete_stray_clusters, head_is_final, reconcile_cluster
from rayop.kinds.job.deletion_policy import deletions, strongest_due, succeeded
from rayop.kinds.job.log.tail import after_notice, has_copy
from rayop.kinds.job.ray.stop import drain, give_notice, may_run_in_ray, stop_in_ray
from rayop.kinds.job.report.messages import Shown
from rayop.kinds.job.spec import State
from rayop.kinds.job.submitter.end import end_submitter
from rayop.kube.kinds import deleting
from rayop.plugin.answers import Verdict
from rayop.plugin.workload import How
from rayop.reconcile.plan import Event, Ref, patch, remove
from rayop.workload.admit.gang import Gang
from rayop.workload.endings import RULES, Cause
from rayop.workload.life import Acted, Progress, Remains, Step


def remains(job: Attempt) -> Remains:
    how: How = "succeeded" if succeeded(job) else "failed"
    kept = kept_cluster(job)
    return Remains(how, job.pods_holding_resources, job.own is None, kept is not None and _wants_pods(job, kept))


def kept_cluster(job: Attempt) -> Cluster | None:
    if job.own is None or deleting(job.own.obj):
        return None
    return None if strongest_due(deletions(job), job.now) in ("DeleteCluster", "DeleteSelf") else job.own


def _wants_pods(job: Attempt, cluster: Cluster) -> bool:
    lost_head_for_good = cluster.pods.head is None and (cluster.head_is_final or head_is_final(job))
    return not cluster.spec.suspend and not lost_head_for_good


def progress(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    if _is_abandoned(job):
        return after_notice(job, _stop(job, gang))
    return after_notice(job, Progress()) if has_copy(job) else Progress()


def _stop(job: Attempt, gang: Gang) -> Progress:
    """A cluster that stays may have a job that is still to be submitted, or that only the operator cannot reach."""
    if kept_cluster(job) is None:
        return give_notice(job, gang)
    was_running = job.stored.job_status and job.stored.reason != RULES[Cause.RAY_SILENT].reason
    if was_running and (under_notice := give_notice(job, gang, head_stays=True)).awaited:
        return under_notice
    return Progress(awaited=not _was_stopped(job) and not stop_in_ray(job))


def _is_abandoned(job: Attempt) -> bool:
    """It has failed here, but may still run in Ray.

    KubeRay fails healthy jobs and leaves them running. Those have no record, and are not ours to stop."""
    return job.recorded and may_run_in_ray(job)


def _was_stopped(job: Attempt) -> bool:
    reply = job.reply
    return job.state == State.FAILED and reply is not None and reply.status == "STOPPED" and _is_abandoned(job)


def was_seen_to_stop(job: Attempt, progress: Progress) -> bool:
    """Only a poll has shown that it runs no more, and the status will not. So the record must, for polling to end."""
    cluster_stays = job.shared or kept_cluster(job) is not None
    return cluster_stays and _is_abandoned(job) and not progress.awaited and not _was_stopped(job)


def act(job: Attempt, step: Step) -> Acted:
    gang, candidates = step.gang, deletions(job)
    for deletion in candidates:
        if deletion.due_at > job.now and (job.own or deletion.policy == "DeleteSelf"):
            job.plan.wake(deletion.due_at)
    policy = strongest_due(candidates, job.now)
    if policy == "DeleteSelf":
        job.plan.send(remove(kinds.RAY_JOB, job.obj, job.obj))
    delete_stray_clusters(job, gang)
    end_submitter(job, under_notice=step.progress.winding_up)
    if step.progress.winding_up:
        drain(job, gang, head_stays=kept_cluster(job) is not None)
        return Acted(gang)
    cluster = job.own
    if cluster is None or deleting(cluster.obj):
        return Acted(gang)
    if policy in ("DeleteCluster", "DeleteSelf") or gang.verdict is Verdict.EVICT:
        if not step.progress.awaited or kept_cluster(job):
            delete_cluster(job, cluster.obj, gang)
    elif policy == "DeleteWorkers" and not all(group.suspend for group in cluster.spec.worker_group_specs):
        _suspend_workers(job, cluster)
    else:
        gang = reconcile_cluster(job, cluster, gang, suspend_if_idle(cluster, gang.chain)).gang
    return Acted(gang)


def _suspend_workers(job: Attempt, cluster: Cluster) -> None:
    groups = [{**group, "suspend": True} for group in cluster.obj["spec"]["workerGroupSpecs"]]
    event = Event(Ref.to(job.obj), "UpdatedRayCluster", f"Suspended the worker groups of RayCluster {cluster.name}")
    job.plan.send(patch(kinds.RAY_CLUSTER, cluster.obj, {"spec": {"workerGroupSpecs": groups}}, job.obj, done=event))


def show(job: Attempt, step: Step, acted: Acted) -> Shown:
    if _was_stopped(job) and not step.progress.awaited:  # nothing is awaited of a job whose end is stored
        return Shown(job.stored._replace(job_status="STOPPED"), max_delay=0)
    return Shown(job.stored)
