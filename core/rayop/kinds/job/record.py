"""The record of a RayJob's current attempt: the stored one, or what the objects imply."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rayop.cache.pod import Pod
from rayop.kinds.job.spec import State
from rayop.reconcile.record import Record
from rayop.workload.admit import selection

if TYPE_CHECKING:
    from rayop.kinds.job.attempt import Attempt


def current_record(job: Attempt) -> tuple[Record, str]:
    """The record, and why no plugins could be chosen for the attempt, if none could."""
    stored = job.stored_record if job.recorded else None
    record = stored or _new_record(job)
    pod = job.any_pod
    keeps_plugins = stored is not None and job.record_is_trusted
    if keeps_plugins and (record.sent or not job.live):
        return record, ""
    if pod is None and not record.sent:
        # Until it has a pod, an attempt follows the job's labels and the operator's config.
        return selection.choose(job.world, job.identity["labels"], record)
    if job.own and job.own.stored.trusted:
        return record.with_plugins_of(job.own.record), ""
    if keeps_plugins:
        return record, ""
    if pod is None:
        return selection.choose(job.world, job.identity["labels"], record)
    return selection.infer(job.world, job.obj, pod, record), ""


def _new_record(job: Attempt) -> Record:
    last = job.stored_record or Record(of=job.uid, attempt=job.stored.failed)
    # With no record to go by, a status that tells of a failure has counted the current attempt already.
    counted = job.stored_record is None and job.state in (State.RETRYING, State.FAILED) and job.stored.failed > 0
    number = last.attempt if counted else last.attempt + 1
    if job.own and job.own.stored.record:  # it outlasts the removal of the job's own record
        number = max(number, job.own.record.attempt)
    record = last.next_attempt(number, job.key)
    if job.state == State.RUNNING:  # Running with no record of ours: KubeRay sent it
        return sent_to(record, job.head)
    return record


def record_between_attempts(job: Attempt) -> Record | None:
    """What the job should store while it has no record of a current attempt."""
    resumes = job.stored.state == State.SUSPENDED and job.state == State.INITIALIZING
    if job.stored_record is None and resumes and job.stored.start_time:
        # Only the start time, which is about to be replaced, shows that the program may have a checkpoint.
        return Record(of=job.uid, key="earlier", attempt=job.stored.failed + 1)
    return job.stored_record if job.record_is_trusted else job.found_record


def sent_to(record: Record, head: Pod | None) -> Record:
    if head is None:
        return record.replace(sent=True, head="", restarts=0)
    return record.replace(sent=True, head=head.uid, restarts=head.restarts)
