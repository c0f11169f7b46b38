"""The record of a RayJob's current attempt: the stored one, or what the objects imply."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rayop.cache.pod import Pod
from rayop.controllers.job.spec import State
from rayop.reconcile import selection
from rayop.reconcile.record import Record

if TYPE_CHECKING:
    from rayop.controllers.job.attempt import Attempt


def current_record(job: Attempt) -> tuple[Record, str]:
    """The record, and why no plugins could be chosen for the attempt, if none could."""
    stored = job.stored_record if job.recorded else None
    record = stored or _new_record(job)
    pod = job.any_pod
    if stored and (stored.sent or not job.live):
        return stored, ""
    if pod is None and not record.sent:
        # Until it has a pod, an attempt follows the job's labels and the operator's config.
        return selection.choose(job.world, job.identity["labels"], record)
    if job.own and (cluster_record := job.own.stored):
        return record.with_plugins_of(cluster_record), ""
    if stored:
        return stored, ""
    return selection.infer(job.world, job.obj, pod, record), ""


def _new_record(job: Attempt) -> Record:
    last = job.stored_record or Record(attempt=job.stored.failed)
    # With no record to go by, a status that tells of a failure has counted the current attempt already.
    counted = job.stored_record is None and job.state in (State.RETRYING, State.FAILED) and job.stored.failed > 0
    number = last.attempt if counted else last.attempt + 1
    record = Record(of=job.uid, key=job.key, attempt=number, history=last.history)
    if job.state == State.RUNNING:  # Running with no record of ours: KubeRay sent it
        return sent_to(record, job.head)
    return record


def sent_to(record: Record, head: Pod | None) -> Record:
    if head is None:
        return record.replace(sent=True, head="", restarts=0)
    return record.replace(sent=True, head=head.uid, restarts=head.restarts)
