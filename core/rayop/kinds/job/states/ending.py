"""A RayJob after an attempt: tearing it down for the next, cleaning up after the last, and deletion."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.idle import suspend_if_idle
from rayop.kinds.cluster.standalone import RELEASE_TIMEOUT_SECONDS
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import delete_cluster, delete_stray_clusters, own_clusters, reconcile_cluster
from rayop.kinds.job.deletion_policy import deletions, strongest_due, succeeded
from rayop.kinds.job.ray.requests import is_polling, last_reply, stop_in_ray
from rayop.kinds.job.report import history
from rayop.kinds.job.spec import Mode, State
from rayop.kinds.job.states.interruptions import EVICTED
from rayop.kinds.job.states.starting import begin_attempt
from rayop.kinds.job.submitter.end import end_submitter
from rayop.kube.kinds import deleting
from rayop.plugin.answers import Verdict
from rayop.plugin.workload import Ending, How
from rayop.reconcile.plan import Event, Ref, patch, remove
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang
from rayop.workload.lost_pods import describe_lost, first_lost

TEARDOWN_MESSAGE_DELAY_SECONDS = 10
"""How long a teardown may take before the status says what it waits for."""


def tear_down(job: Attempt) -> None:
    """Suspending or Retrying. It ends only when every pod is gone and the gang released, so attempts never overlap."""
    job.must_record = True
    history.record_ending(job)
    pods = sum(map(len, job.pod_indexes))
    # While Jobs cannot be listed, the share goes with the last pod, but a submitter's Job may be left: so no end.
    jobs_unseen = _why_jobs_unseen(job)
    submitters = 0 if jobs_unseen else len(job.submitters)
    gang = plugin_calls.end(job.chain, Ending(how=_teardown_cause(job), pods=pods or submitters))
    _delete_children(job, gang)
    stopped = stop_in_ray(job) if job.shared else True  # on the job's own cluster, it stops with the pods
    objects_remain = pods or own_clusters(job) or submitters or jobs_unseen
    if objects_remain or not stopped or not gang.settled:
        _report_teardown(job, stopped)
    elif job.state == State.SUSPENDING or job.spec.suspend:
        job.reset_status()
        job.transition(State.SUSPENDED)
    elif job.problems:
        job.reset_status()
        job.transition(State.INVALID)
    else:
        begin_attempt(job)


def _why_jobs_unseen(job: Attempt) -> str:
    return job.world.read.unavailable(kinds.JOB, job.namespace) if job.mode == Mode.JOB else ""


def _teardown_cause(job: Attempt) -> How:
    if job.state == State.RETRYING:
        return "retrying"
    return "evicted" if job.status.reason == EVICTED else "suspended"


def _report_teardown(job: Attempt, stopped: bool) -> None:
    """Say why the attempt ended, and what the teardown waits for. Most teardowns end before that is stored."""
    failures = job.world.failures
    if lost := first_lost(job.pod_indexes, job.now):
        awaited = f"the last attempt's pods to go: {describe_lost(lost)}"
    elif pod := job.any_pod:
        awaited = f"pod {pod.name} to go" if pod.owner else f"pod {pod.name} to go. It has no owner, so delete it"
    elif why := _why_jobs_unseen(job):
        awaited = f"a sign that the submitter's Job is gone: {why}"
    elif stopped:
        awaited = "the last attempt's objects to go"
    else:
        awaited = "Ray to stop the job"
    if failures:
        awaited += f": {failures[0].message}"
    job.set_message(f"{history.ending(job).message} Waiting for {awaited}".lstrip(), job.status.reason)
    job.max_delay = TEARDOWN_MESSAGE_DELAY_SECONDS


def _delete_children(job: Attempt, gang: Gang) -> None:
    for cluster in own_clusters(job):
        delete_cluster(job, cluster, gang)
    for submitter in job.submitters:
        if not deleting(submitter):
            event = Event(Ref.to(job.obj), "DeletedRayJobSubmitter", f"Deleted Job {submitter['metadata']['name']}")
            # In the foreground, the Job outlasts its pods, even one that the cache has not shown yet.
            write = remove(kinds.JOB, submitter, job.obj, foreground=True, what="RayJobSubmitter", done=event)
            job.plan.independent.append(write)


def reconcile_finished(job: Attempt) -> None:
    """Complete or Failed, for good."""
    history.record_ending(job)
    candidates = deletions(job)
    for deletion in candidates:
        if deletion.due_at > job.now:
            job.plan.wake(deletion.due_at)
    policy = strongest_due(candidates, job.now)
    if policy == "DeleteSelf":
        job.plan.independent.append(remove(kinds.RAY_JOB, job.obj, job.obj))

    cluster = job.own if job.own and not deleting(job.own.obj) else None
    keeps_cluster = cluster is not None and policy not in ("DeleteCluster", "DeleteSelf")
    if cluster and job.mode == Mode.SIDECAR:
        cluster.head_is_final = True
    ending = Ending(
        how="succeeded" if succeeded(job) else "failed",
        pods=job.pods_holding_resources,
        cluster_stays=keeps_cluster and _wants_pods(cluster),
    )
    gang = plugin_calls.end(job.chain, ending)

    delete_stray_clusters(job, gang)
    if cluster:
        if not keeps_cluster or gang.verdict is Verdict.EVICT:
            delete_cluster(job, cluster.obj, gang)
        elif policy == "DeleteWorkers" and not all(group.suspend for group in cluster.spec.worker_group_specs):
            _suspend_workers(job, cluster)
        else:
            suspend_if_idle(cluster, job.chain)
            reconcile_cluster(job, cluster, gang)
    end_submitter(job)
    if keeps_cluster or job.shared:
        _stop_abandoned_job(job)


def _wants_pods(cluster: Cluster | None) -> bool:
    if cluster is None or cluster.spec.suspend:
        return False
    lost_head_for_good = cluster.head_is_final and cluster.pods.head is None
    return not lost_head_for_good


def _suspend_workers(job: Attempt, cluster: Cluster) -> None:
    groups = [{**group, "suspend": True} for group in cluster.obj["spec"]["workerGroupSpecs"]]
    event = Event(Ref.to(job.obj), "UpdatedRayCluster", f"Suspended the worker groups of RayCluster {cluster.name}")
    changes = {"spec": {"workerGroupSpecs": groups}}
    job.plan.independent.append(patch(kinds.RAY_CLUSTER, cluster.obj, changes, job.obj, done=event))


def _stop_abandoned_job(job: Attempt) -> None:
    """Stop a job that has failed here, but may still run on a cluster that stays."""
    # KubeRay fails healthy jobs and leaves them running. Those have no record, and are not ours to stop.
    if not job.recorded:
        return
    stopped = stop_in_ray(job)
    # Record what only a poll showed and the status does not, so that the polling can end.
    if stopped and is_polling(job) and not job.status.ended_in_ray:
        job.record = job.record.replace(stopped=True)


def finalize(job: Attempt) -> None:
    """Being deleted. Stop the job, and hold the gang until the pods are gone, but never for long."""
    if names.JOB_FINALIZER not in job.finalizers:
        delete_stray_clusters(job)
        return
    deadline = job.world.deadline("release", RELEASE_TIMEOUT_SECONDS)
    if "orphan" in job.finalizers:
        job.finalizers.remove(names.JOB_FINALIZER)
        return
    if job.now >= deadline:
        message = f"Gave up after {RELEASE_TIMEOUT_SECONDS} s of waiting for Ray to stop the job, or for its pods to go"
        job.plan.warn(job.obj, "DeletionTimedOut", message)
        job.finalizers.remove(names.JOB_FINALIZER)
        return
    job.plan.wake(deadline)

    pods = job.pods_holding_resources
    gang = plugin_calls.end(job.chain, Ending(how="deleted", pods=pods))
    failed_by_kuberay = job.state == State.FAILED and not job.recorded
    stopped = True
    if job.state != State.COMPLETE and not failed_by_kuberay:
        stopped = stop_in_ray(job, once=not job.shared)  # its own cluster's end stops it anyway
    # The job's own cluster stays until Ray has had the request to stop.
    awaits_first_reply = not stopped and is_polling(job) and last_reply(job) is None
    if job.shared or not awaits_first_reply:
        _delete_children(job, gang)

    holds_share = gang.keeps_objects or job.chain.needs_finalizer
    releasing = holds_share and (pods > 0 or not gang.settled)
    if stopped and not releasing:
        job.finalizers.remove(names.JOB_FINALIZER)
