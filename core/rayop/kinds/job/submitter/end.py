"""Ends a submitter that is of no more use, and keeps its pod, which may hold the only copy of the job's log.

A deadline on the Job deletes the pods that still run. A deadline on a pod only has the kubelet stop it. So the pod gets
one first, and the Job once it has no pod left to lose."""

from __future__ import annotations

from rayop.api import kinds
from rayop.cache.pod import LOST_AFTER_SECONDS, Pod
from rayop.kinds.job.attempt import Attempt
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import deleting, dig, job_ended
from rayop.reconcile.plan import Ref, Write, patch

STOPPED_AT = "rayop.io/stopped-at"
"""The annotation that says when a submitter's pod was given its deadline."""
LAST_LINES_SECONDS = 30
"""How long after a job's end its submitter may still copy from a head that stays."""
SUBMITTER_END_DELAY_SECONDS = 2
"""How long the submitter of a job that succeeded gets to end by itself."""
MAX_REFUSED_SECONDS = 300
"""How long after a job's end the API server may go on refusing to stop its submitter's pod."""
DEFAULT_GRACE_PERIOD_SECONDS = 30


def is_succeeding(pod: Pod) -> bool:
    """The submitter's pod has succeeded, or will be seen to without any help."""
    return pod.phase == "Succeeded" or (pod.exited and pod.exit is not None and not pod.exit.code)


def running_submitter_pods(job: Attempt) -> list[Pod]:
    return [pod for pod in job.current_submitter_pods if pod.phase == "Running" and not pod.terminating]


def end_submitter(job: Attempt) -> None:
    """For a job that is Complete or Failed."""
    if job.submitter is None or dig(job.submitter, "spec.activeDeadlineSeconds") == 1:
        return
    if deleting(job.submitter) or job_ended(job.submitter) or any(map(is_succeeding, job.current_submitter_pods)):
        return
    last_lines_due = epoch(job.status.end_time) + LAST_LINES_SECONDS
    if job.now < last_lines_due and _can_still_copy(job):
        job.plan.wake(last_lines_due)
    elif not stop_submitter_pods(job):
        delay = SUBMITTER_END_DELAY_SECONDS if job.status.job_status == "SUCCEEDED" else 0
        changes = {"spec": {"activeDeadlineSeconds": 1}}
        write = patch(kinds.JOB, job.submitter, changes, job.obj, what="RayJobSubmitter", max_delay=delay)
        job.plan.independent.append(write)


def _can_still_copy(job: Attempt) -> bool:
    if not job.status.job_status or job.submitter_ended or _stopped_pods(job):
        return False
    return job.same_head and bool(running_submitter_pods(job))


def _stopped_pods(job: Attempt) -> list[Pod]:
    return [pod for pod in job.current_submitter_pods if STOPPED_AT in pod.annotations]


def stop_submitter_pods(job: Attempt) -> bool:
    """Have the kubelet stop the pod that has the log. Returns whether that is still worth waiting for.

    It is not, once the pod has outlasted its grace period: then its node is gone, and it must not hold quota for ever.
    Nor is a pod that replaces a stopped one."""
    running = running_submitter_pods(job)
    if stopped := _stopped_pods(job):
        grace = dig(job.submitter, "spec.template.spec.terminationGracePeriodSeconds", DEFAULT_GRACE_PERIOD_SECONDS)
        stopping = [epoch(pod.annotations[STOPPED_AT]) for pod in stopped if pod in running]
        deadline: float = max(stopping, default=0) + grace + 2 * LOST_AFTER_SECONDS  # to hear of it, and to report
        if job.now < deadline:
            job.plan.wake(deadline)
        return job.now < deadline
    writes = [_stop(job, pod) for pod in running]
    job.plan.independent += writes
    refused = {failure.write.slot for failure in job.world.failures}
    if job.now >= epoch(job.status.end_time) + MAX_REFUSED_SECONDS:
        return any(write.slot not in refused for write in writes)
    return bool(writes)


def _stop(job: Attempt, pod: Pod) -> Write:
    metadata = {"uid": pod.uid, "annotations": {STOPPED_AT: timestamp(job.now)}}
    body = {"metadata": metadata, "spec": {"activeDeadlineSeconds": 1}}
    return Write("patch", kinds.SUBMITTER_POD, pod.name, body, Ref.to(job.obj), what="RayJobSubmitter")
