"""Removes an ended attempt's submitter Job, and keeps its pods, which have the attempt's log.

The next attempt's Job needs the name. So a kept pod becomes the RayJob's own, under the Job name `NAME-attempt-N`, and
loses the labels and annotations by which a scheduler would count it in the next gang."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.submitter.end import end_submitter
from rayop.kinds.job.submitter.render import origin_labels
from rayop.kube.kinds import deleting, job_ended, owner_reference
from rayop.reconcile.plan import Event, Ref, Write, delete, remove
from rayop.workload.record import MAX_ATTEMPTS_KEPT

KEEP_TIMEOUT_SECONDS = 15
"""How long the next attempt waits for the last one's submitter to end and be kept."""


def kept_name(ray_job: str, attempt: int) -> str:
    """The label `job-name` of that attempt's kept pods."""
    return f"{ray_job}-attempt-{attempt}"


def put_away_submitter(job: Attempt) -> None:
    """A pod is taken from its Job only once that has ended, or the Job would make another."""
    current = job.submitters.current
    with_logs = [pod for pod in job.submitters.pods if pod.phase != "Pending" and not pod.terminating]
    deadline = job.world.deadline(f"keep log {job.key}", KEEP_TIMEOUT_SECONDS)
    if current is None or deleting(current) or not with_logs or job.submitters.suspended or job.now >= deadline:
        delete_submitter(job)
        return
    job.plan.wake(deadline)
    if job_ended(current):
        job.plan.send(*(_keep(job, pod) for pod in with_logs if pod.finished))
        _delete_oldest(job)
    else:
        end_submitter(job)


def delete_submitter(job: Attempt) -> None:
    for submitter in job.submitters.all:
        if not deleting(submitter):
            event = Event(Ref.to(job.obj), "DeletedRayJobSubmitter", f"Deleted Job {submitter['metadata']['name']}")
            # In the foreground, the Job outlasts its pods, even one that the cache has not shown yet.
            foreground = not job_ended(submitter) or bool(job.submitters.pod_indexes)
            job.plan.send(
                remove(kinds.JOB, submitter, job.obj, foreground=foreground, what="RayJobSubmitter", done=event)
            )


def _keep(job: Attempt, pod: Pod) -> Write:
    labels = {names.CREATED_BY: names.OPERATOR, "job-name": kept_name(job.name, job.record.attempt)}
    metadata = {
        "uid": pod.uid,
        "ownerReferences": [{**owner_reference(job.obj), "controller": False}],
        "labels": {**dict.fromkeys(pod.labels), **origin_labels(job.name), **labels},
        "annotations": None,
    }
    return Write(
        "patch", kinds.SUBMITTER_POD, pod.name, {"metadata": metadata}, Ref.to(job.obj), what="RayJobSubmitter"
    )


def _delete_oldest(job: Attempt) -> None:
    """Those of attempts that have left the history."""
    for attempt in range(
        max(job.record.attempt - 2 * MAX_ATTEMPTS_KEPT, 1), job.record.attempt - MAX_ATTEMPTS_KEPT + 1
    ):
        kept = job.world.read.pod_indexes(kinds.SUBMITTER_POD, job.namespace, kept_name(job.name, attempt))
        for pod in kept.get("", ()):
            if pod.labels.get(names.ORIGIN_NAME) == job.name and not pod.terminating:
                job.plan.send(delete(kinds.SUBMITTER_POD, pod.name, pod.uid, job.obj))
