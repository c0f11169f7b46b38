"""A RayJob after an attempt: tearing it down for the next, cleaning up after the last, and deletion."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.controllers.cluster.standalone import RELEASE_TIMEOUT
from rayop.controllers.job.attempt import Attempt
from rayop.controllers.job.cluster import delete_cluster, delete_strays, own_clusters, serve_cluster
from rayop.controllers.job.run import head_lost
from rayop.controllers.job.spec import RAY_ENDED, Mode, State
from rayop.controllers.job.start import EVICTED, begin
from rayop.controllers.job.validation import STRENGTH
from rayop.kube.clock import epoch
from rayop.kube.kinds import deleting, dig
from rayop.reconcile import plugin_calls
from rayop.reconcile.gang import Gang
from rayop.reconcile.plan import Event, Ref, patch, remove
from rayop.scheduling.answers import Verdict
from rayop.scheduling.workload import Ending, How

LINGERING = " Waiting for "


def tearing_down(a: Attempt) -> None:
    """Suspending or Retrying. It ends only when every pod is gone and the gang released, so attempts never overlap."""
    a.must_record = True
    pods = sum(map(len, a.pod_indexes))
    how: How = (
        "retrying" if a.state == State.RETRYING else "evicted" if a.status.get("reason") == EVICTED else "suspended"
    )
    clusters = own_clusters(a)
    gang = plugin_calls.end(a.chain, Ending(how=how, pods=pods or len(a.submitters)))
    _delete_children(a, gang)
    stopped = not a.shared or _stop_in_ray(a)
    if pods or clusters or a.submitters or not stopped or not gang.settled:
        said = a.stored.get("message", "").partition(LINGERING)[0]
        left = next((pod.name for pod_index in a.pod_indexes for pod in pod_index), None)
        what = f"pod {left} to go" if left else "the last attempt's objects to go" if stopped else "Ray to stop the job"
        failure = next((f": {failure.message}" for failure in a.world.failures), "")
        if LINGERING not in a.stored.get("message", "") or failure:
            a.set_message(f"{said}{LINGERING}{what}{failure}", a.status.get("reason", ""), max_delay=10)
            a.max_delay = 10
    elif a.state == State.RETRYING and not a.spec.suspend and not a.problems:
        begin(a)
    else:
        a.reset()
        a.transition(State.SUSPENDED if a.state == State.SUSPENDING or a.spec.suspend else State.INVALID)


def _delete_children(a: Attempt, gang: Gang) -> None:
    for cluster in own_clusters(a):
        delete_cluster(a, cluster, gang)
    for job in a.submitters:
        if not deleting(job):
            done = Event(Ref.to(a.obj), "DeletedRayJobSubmitter", f"Deleted Job {job['metadata']['name']}")
            # In the foreground, the Job outlasts its pods, even one that the cache has not shown yet.
            a.plan.independent.append(remove(kinds.JOB, job, a.obj, foreground=True, what="RayJobSubmitter", done=done))


def _stop_in_ray(a: Attempt, once: bool = False) -> bool:
    """Ask Ray to stop the job. True when it cannot be running, or when `once` and Ray has been asked."""
    if not a.record.sent or a.record.stopped or a.verdict or head_lost(a):
        return True
    may_submit = any(pod_index.holding for pod_index in a.submitter_pods)
    if (answer := a.poll("stop", trigger=str(may_submit))) is None:
        return a.request is None and once
    if answer.known is False:
        return not may_submit
    if answer.error:
        a.plan.wake(deadline := answer.failing_since + a.world.config.status_check_timeout_seconds)
        return once or a.now >= deadline
    if answer.status == "STOPPED" and a.state == State.FAILED:
        a.status["jobStatus"] = answer.status
    return once or answer.status in RAY_ENDED


def finished(a: Attempt) -> None:
    """Complete or Failed, for good."""
    policy, own = _policy(a), a.own
    if policy == "DeleteSelf":
        a.plan.independent.append(remove(kinds.RAY_JOB, a.obj, a.obj))
    stays = own is not None and not deleting(own.obj) and policy not in ("DeleteCluster", "DeleteSelf")
    if own and a.mode == Mode.SIDECAR:
        own.head_is_final = True
    serves = own is not None and stays and not own.spec.suspend and not (own.head_is_final and own.pods.head is None)
    how: How = "succeeded" if a.verdict == "SUCCEEDED" and a.state == State.COMPLETE else "failed"
    gang = plugin_calls.end(a.chain, Ending(how=how, pods=a.holding, cluster_stays=serves))
    delete_strays(a, gang)
    if own and not deleting(own.obj):
        if not stays or gang.verdict is Verdict.EVICT:
            delete_cluster(a, own.obj, gang)
        elif policy == "DeleteWorkers" and not all(group.suspend for group in own.spec.worker_group_specs):
            groups = [{**group, "suspend": True} for group in own.obj["spec"]["workerGroupSpecs"]]
            done = Event(Ref.to(a.obj), "UpdatedRayCluster", f"Suspended the worker groups of RayCluster {own.name}")
            a.plan.independent.append(
                patch(kinds.RAY_CLUSTER, own.obj, {"spec": {"workerGroupSpecs": groups}}, a.obj, done=done)
            )
        else:
            serve_cluster(a, own, gang)
    if a.submitter and not a.submitter_ended and dig(a.submitter, "spec.activeDeadlineSeconds") != 1:
        # This ends it, and unlike a deletion it keeps the logs of the pods that have exited.
        changes = {"spec": {"activeDeadlineSeconds": 1}}
        a.plan.independent.append(
            patch(
                kinds.JOB,
                a.submitter,
                changes,
                a.obj,
                what="RayJobSubmitter",
                max_delay=0 if a.verdict != "SUCCEEDED" else 2,
            )
        )
    # KubeRay fails healthy jobs and leaves them running. Those are not ours to stop.
    if a.recorded and (stays or a.shared) and not a.verdict and _stop_in_ray(a) and a.request and not a.verdict:
        a.record = a.record.replace(stopped=True)


def _policy(a: Attempt) -> str:
    """The strongest deletion that is due. Those that are not yet due set the next wake-up."""
    spec, strategy = a.spec, a.spec.deletion_strategy
    succeeded, ttl = a.state == State.COMPLETE and a.verdict == "SUCCEEDED", spec.ttl_seconds_after_finished
    rules: list[tuple[str, int]] = []
    if strategy and strategy.deletion_rules:
        matches = {"SUCCEEDED"} if succeeded else {"FAILED"} if a.verdict in ("FAILED", "STOPPED") else set()
        matches |= {"Failed"} if a.state == State.FAILED else set()
        for rule in strategy.deletion_rules:
            if (rule.condition.job_status or rule.condition.job_deployment_status) in matches:
                rules.append((rule.policy, rule.condition.ttl_seconds))
    elif strategy and (side := strategy.on_success if succeeded else strategy.on_failure) and side.policy:
        rules.append((side.policy, ttl))
    elif spec.shutdown_after_job_finishes and not a.shared:
        rules.append(("DeleteSelf" if a.world.config.delete_finished_ray_jobs else "DeleteCluster", ttl))
    due = ["DeleteNone"]
    for policy, seconds in rules:
        if seconds <= 0 or a.now >= (at := epoch(a.status.get("endTime")) + seconds):
            due.append(policy)
        else:
            a.plan.wake(at)
    return max(due, key=STRENGTH.index)


def leaving(a: Attempt) -> None:
    """Being deleted. Stop the job, and hold the gang until the pods are gone, but never for long."""
    if names.JOB_FINALIZER not in a.finalizers:
        return delete_strays(a)
    deadline = epoch(a.obj["metadata"]["deletionTimestamp"]) + RELEASE_TIMEOUT
    done = "orphan" in a.finalizers or a.now >= deadline
    if not done:
        pods = a.holding
        gang = plugin_calls.end(a.chain, Ending(how="deleted", pods=pods))
        done = a.state == State.COMPLETE or (a.state == State.FAILED and not a.recorded) or _stop_in_ray(a, once=True)
        if done or a.shared or a.request is None or a.last_reply:
            _delete_children(a, gang)
        holds = gang.keeps_objects or a.chain.needs_finalizer
        done = done and not (holds and (pods or not gang.settled))
        a.plan.wake(deadline)
    if done:
        a.finalizers.remove(names.JOB_FINALIZER)
    return None
