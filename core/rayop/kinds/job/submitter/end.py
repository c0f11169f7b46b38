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
from rayop.workload.waits import has_lasted

STOPPED_AT = "rayop.io/stopped-at"
"""The annotation that says when a submitter's pod was given its deadline."""
LAST_LINES_SECONDS = 30
"""How long after a job's end its submitter may still copy from a head that stays."""
SUBMITTER_END_DELAY_SECONDS = 2
"""How long the submitter of a job that succeeded gets to end by itself."""
MAX_REFUSED_SECONDS = 300
"""How long after a job's end the API server may go on refusing to stop its submitter's pod."""
DEFAULT_GRACE_PERIOD_SECONDS = 30


def end_submitter(job: Attempt, under_notice: bool = False) -> None:
    """For an attempt that has ended. While its job is `under_notice`, a submitter that still copies the log goes on."""
    current = job.submitters.current
    if current is None or dig(current, "spec.activeDeadlineSeconds") == 1:
        return
    if deleting(current) or job_ended(current) or job.submitters.is_succeeding:
        return
    ended_at = epoch(job.status.end_time)
    if _can_still_copy(job) and (under_notice or not has_lasted(job.plan, job.now, ended_at, LAST_LINES_SECONDS)):
        return
    stop_pods(job)
    if not is_stopping(job):
        delay = SUBMITTER_END_DELAY_SECONDS if job.status.job_status == "SUCCEEDED" else 0
        changes = {"spec": {"activeDeadlineSeconds": 1}}
        job.plan.send(patch(kinds.JOB, current, changes, job.obj, what="RayJobSubmitter", max_delay=delay))


def _can_still_copy(job: Attempt) -> bool:
    if not job.status.job_status or job.submitters.ended or _stopped_pods(job):
        return False
    return job.same_head and bool(job.submitters.running_pods)


def _stopped_pods(job: Attempt) -> list[Pod]:
    return [pod for pod in job.submitters.pods if STOPPED_AT in pod.annotations]


def stop_pods(job: Attempt) -> None:
    """Have the kubelet stop the pod that has the log. One that replaces a stopped pod has none."""
    if not _stopped_pods(job):
        job.plan.send(*(_stop(job, pod) for pod in job.submitters.running_pods))


def is_stopping(job: Attempt) -> bool:
    """Whether the pod that has the log is still worth waiting for.

    It is not, once it has outlasted its grace period: then its node is gone, and it must not hold quota for ever."""
    running = job.submitters.running_pods
    if stopped := _stopped_pods(job):
        pod_spec = dig(job.submitters.current, "spec.template.spec", {})
        grace = pod_spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_PERIOD_SECONDS)
        since = max((epoch(pod.annotations[STOPPED_AT]) for pod in stopped if pod in running), default=0)
        return not has_lasted(job.plan, job.now, since, grace + 2 * LOST_AFTER_SECONDS)  # to hear of it, and to report
    if job.now >= epoch(job.status.end_time) + MAX_REFUSED_SECONDS:
        refused = {failure.write.slot for failure in job.world.failures}
        return any(_stop(job, pod).slot not in refused for pod in running)
    return bool(running)


def _stop(job: Attempt, pod: Pod) -> Write:
    metadata = {"uid": pod.uid, "annotations": {STOPPED_AT: timestamp(job.now)}}
    body = {"metadata": metadata, "spec": {"activeDeadlineSeconds": 1}}
    return Write("patch", kinds.SUBMITTER_POD, pod.name, body, Ref.to(job.obj), what="RayJobSubmitter")
