"""A pass's writes to the RayJob itself.

The record and the finalizers are stored first. If they have changed, the pass writes that alone, and the next pass acts
on it."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.record import record_between_attempts
from rayop.kinds.job.report.conditions import set_conditions_and_queue
from rayop.kinds.job.report.history import ENDINGS, ending_event
from rayop.kinds.job.status import without_empty_fields
from rayop.kube.kinds import Obj, deleting
from rayop.reconcile.details import DETAIL_DELAY_SECONDS, only_details_differ
from rayop.reconcile.plan import Event, difference, patch


def save_job(job: Attempt) -> None:
    metadata = _metadata_changes(job)
    if not metadata:
        job.status.job_deployment_status = job.state.value
        job.status.observed_generation = job.obj["metadata"].get("generation")
        set_conditions_and_queue(job)
        _save_status(job, job.status.dump(), ending_event(job))
        return
    write = patch(kinds.RAY_JOB, job.obj, {"metadata": metadata}, job.obj)
    failure = job.plan.record(write, job.world.failures)
    # An ended attempt's message is the only copy of its cause, so there the failure's event has to do.
    if failure and job.stored.state not in ENDINGS:
        # Nothing that the pass decided may be stored before the record is, so only the message changes.
        stored = job.obj.get("status") or {}
        _save_status(job, without_empty_fields({**stored, "message": f"cannot update the RayJob: {failure.message}"}))


def _metadata_changes(job: Attempt) -> Obj:
    changes: Obj = {}
    record = None
    if not job.key or not (job.must_record or job.recorded):
        record = record_between_attempts(job)
    elif not job.record_is_settled:
        record = job.world.records.sign(job.obj, job.record)
    if record and record != job.found_record:
        changes["annotations"] = {names.RECORD: record.dump()}
    if job.finalizers != (job.obj["metadata"].get("finalizers") or []):
        changes["finalizers"] = job.finalizers
    return changes


def _save_status(job: Attempt, status: Obj, done: Event | None = None) -> None:
    stored = job.obj.get("status") or {}
    changes = difference(stored, status)
    if changes and not deleting(job.obj):
        max_delay = DETAIL_DELAY_SECONDS if only_details_differ(stored, status) else job.max_delay
        write = patch(kinds.RAY_JOB, job.obj, {"status": changes}, job.obj, max_delay=max_delay, done=done)
        job.plan.independent.append(write)
