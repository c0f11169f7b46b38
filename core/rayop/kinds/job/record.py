"""What must be stored on a RayJob before its status or anything else: its record and its finalizer."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.deadlines import counts_from_placement, placed_at
from rayop.kinds.job.ray.blame import latest_disruption
from rayop.kinds.job.ray.requests import preflight_session
from rayop.kinds.job.ray.stop import may_run_in_ray
from rayop.kinds.job.report import history
from rayop.kinds.job.restore import with_result
from rayop.kinds.job.spec import State
from rayop.kinds.job.states import finished
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj
from rayop.reconcile.plan import Write, patch
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.life import LIVE, Stage, Step
from rayop.workload.record import Record
from rayop.workload.room import fitted
from rayop.workload.signing import signed
from rayop.workload.waits import has_lasted

FINALIZER_DELAY_SECONDS = 5
"""How long a job's pods may have nodes before it gets its finalizer. One that is sent by then needs no extra write."""
RESULT_DELAY_SECONDS = 5
"""How long a finished job's record may lack its result. A job that is backed up meanwhile runs again if restored."""


def metadata_write(job: Attempt, stage: Stage, step: Step) -> Write | None:
    changes: Obj = {}
    next_stage = step.transition.to if step.transition else stage
    finalizers = job.obj["metadata"].get("finalizers") or []
    holds = stage in LIVE and _needs_finalizer(job, stage, next_stage, step)
    if holds and names.JOB_FINALIZER not in finalizers:
        changes["finalizers"] = [*finalizers, names.JOB_FINALIZER]
    elif stage is Stage.DELETING and next_stage is Stage.RELEASED:
        changes["finalizers"] = [each for each in finalizers if each != names.JOB_FINALIZER]
    record = _record_to_store(job, stage, step, holds)
    if record and record != job.stored_record.found:
        record = fitted(job.obj, record, job.record)
    if record and record != job.stored_record.found:
        changes["annotations"] = {names.RECORD: record.dump()}
    return patch(kinds.RAY_JOB, job.obj, {"metadata": changes}, job.obj) if changes else None


def _needs_finalizer(job: Attempt, stage: Stage, next_stage: Stage, step: Step) -> bool:
    """From when a deletion would have a job to stop, or a share to release."""
    if stage is not Stage.STARTING or next_stage in (Stage.READY, Stage.RUNNING):
        return True
    return step.gang.chain.needs_finalizer or bool(step.record.grants) or _gang_is_in_use(job, step.gang.chain)


def _gang_is_in_use(job: Attempt, chain: PluginChain) -> bool:
    if not (job.own and job.own.pods.last_placed and chain.has_gang_objects):
        return False
    return has_lasted(job.plan, job.now, job.own.pods.last_placed, FINALIZER_DELAY_SECONDS)


def _record_to_store(job: Attempt, stage: Stage, step: Step, holds_finalizer: bool) -> Record | None:
    if not job.key:
        return _between_attempts(job, step)
    record = _revised(job, stage, step)
    is_news = record is not step.gang.chain.record
    if job.recorded:
        has_left_nothing = stage not in LIVE and not job.own and not job.pod_indexes
        if has_left_nothing and not is_news and job.stored_record.found:
            return None  # a new signature is not worth a write for each job of a long history
    elif not (holds_finalizer or _cannot_be_derived(job, stage, step, record)):
        return _between_attempts(job, step)
    return signed(job.world, job.obj, record)


def _revised(job: Attempt, stage: Stage, step: Step) -> Record:
    record = step.record
    if stage in LIVE and record.placed is None and (placed := placed_at(job, step.gang)) is not None:
        record = record.replace(placed=placed)
    if step.transition and step.transition.to is Stage.RUNNING:
        return record.sent_to(job.head).replace(session=preflight_session(job))
    if job.head and job.mode.takes_any_head(job):
        record = record.sent_to(job.head)
    if stage is Stage.RUNNING and (disruption := latest_disruption(job)) is not record.disruption:
        record = record.replace(disruption=disruption)
    end = step.transition.end if step.transition else None
    if end and (cause := "" if end.cause in history.SHOWN_BY_STATUS else end.cause.value) != record.cause:
        record = record.replace(cause=cause)
    if stage in (Stage.RESETTING, Stage.STOPPING, Stage.FINISHED):
        record = history.with_ending(job, record)
    if stage is Stage.FINISHED and finished.was_seen_to_stop(job, step.progress):
        record = record.replace(stopped=True)
    if stage is Stage.FINISHED and (record is not step.gang.chain.record or not _result_can_wait(job)):
        record = with_result(job, record)
    return record


def _result_can_wait(job: Attempt) -> bool:
    """The ledger is stored once the last pod has gone, and one write serves both."""
    if job.record.result or not job.pods_holding_resources or finished.kept_cluster(job):
        return False
    return not has_lasted(job.plan, job.now, epoch(job.stored.end_time), RESULT_DELAY_SECONDS)


def _cannot_be_derived(job: Attempt, stage: Stage, step: Step, record: Record) -> bool:
    """Until then a plain job stores no record, which saves it a write."""
    if stage is Stage.STOPPING or record.cause or record.reuses:
        return True
    if record.released and not (job.shared and may_run_in_ray(job)):  # with a record, that job would be ours to stop
        return True
    if (record.grants, record.history) != (job.record.grants, job.record.history):
        return True
    if stage is Stage.IDLE:  # an attempt that made nothing is given up, and the next must have another number
        return step.transition is None
    if stage not in LIVE:
        return False
    # `rayop explain` and `rayop top` have only the record to tell them which plugins a waiting job is under.
    waits_under_plugins = step.transition is None and bool(step.standings or record.earlier_admission)
    return waits_under_plugins or (record.placed is not None and counts_from_placement(job))


def _between_attempts(job: Attempt, step: Step) -> Record | None:
    """The last attempt's record, which is put back if someone has removed it."""
    stored = job.stored_record
    if stored.record is None and job.state == State.SUSPENDED and step.transition and job.stored.start_time:
        # Only the start time, which is about to be replaced, shows that the program may have a checkpoint.
        return Record(of=job.uid, key="earlier", attempt=job.stored.failed + 1)
    return stored.record if stored.trusted else None
