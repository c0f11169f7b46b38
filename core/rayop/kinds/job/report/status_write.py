"""A RayJob's status after a change of state, and the write that stores any status."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.follow import CAUSES
from rayop.kinds.job.report.conditions import with_conditions_and_queue
from rayop.kinds.job.report.history import ENDINGS, ending_event
from rayop.kinds.job.report.messages import STATUS_DELAY_SECONDS, Shown
from rayop.kinds.job.spec import RAY_ENDED, State
from rayop.kinds.job.status import Status, without_empty_fields
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Obj, deleting
from rayop.reconcile.details import DETAIL_DELAY_SECONDS, only_details_differ
from rayop.reconcile.plan import Event, Summary, difference, patch
from rayop.workload.endings import Cause, End
from rayop.workload.life import Stage, Transition
from rayop.workload.waits import WaitReason

RESULTS = {cause: result for result, cause in CAUSES.items()} | dict.fromkeys(
    (Cause.EXIT_CODE, Cause.WORKER_DISRUPTED), "FAILED"
)


def after(job: Attempt, transition: Transition) -> Shown:
    """A change of state is stored at once. RUNNING is not among them, since the record holds that one."""
    if transition.end:
        status = _ended(job, transition.end, is_last=transition.to is Stage.FINISHED)
    elif transition.to is Stage.STARTING:
        status = _new_attempt(job)
    elif transition.to is Stage.READY:
        status = job.stored.in_state(State.WAITING)._replace(dashboard_url=job.cluster.dashboard if job.cluster else "")
    else:
        is_suspended = job.state == State.SUSPENDING or job.spec.suspend
        status = job.stored.between_attempts().in_state(State.SUSPENDED if is_suspended else State.INVALID)
    return Shown(status, max_delay=0)


def _new_attempt(job: Attempt) -> Status:
    """The names are stored before anything is made, so that a crash can never leave two clusters."""
    status = job.stored.between_attempts().in_state(State.INITIALIZING)
    started = max(job.now, epoch(status.start_time) + 1) if job.state == State.RETRYING else job.now  # for a new key
    if job.resetting:
        status = status._replace(ray_cluster_name=job.cluster_name, ray_cluster_status=job.stored.ray_cluster_status)
    else:
        name = job.spec.cluster_selector.get(names.CLUSTER) or f"{job.name}-{job.world.suffix()}"
        status = status._replace(ray_cluster_name=name)
    return status._replace(job_id=job.mode.new_job_id(job), start_time=timestamp(started))


def _ended(job: Attempt, end: End, is_last: bool) -> Status:
    """A job that was stopped in Ray is Complete too, but has not succeeded."""
    rule, status = end.rule, job.status
    if end.cause in RESULTS:
        status = status._replace(job_status=RESULTS[end.cause], job_status_check_failure_start_time="")
    if is_last:
        state = State.FAILED if rule.is_failure else State.COMPLETE
    else:
        goes_on_in_place = end.cause is Cause.WORKER_DISRUPTED and job.cluster_can_be_reused
        state = State.RETRYING if rule.is_failure or goes_on_in_place else State.SUSPENDING
    return status.in_state(state, end.message, rule.reason)._replace(
        succeeded=status.succeeded + (end.cause is Cause.SUCCEEDED),
        failed=status.failed + rule.is_failure,
        end_time=timestamp(job.now) if is_last else status.end_time,
    )


def plan_status(job: Attempt, shown: Shown, summary: Summary) -> None:
    status = with_conditions_and_queue(job, shown.status, summary)._replace(
        job_deployment_status=shown.status.state.value, observed_generation=job.obj["metadata"].get("generation")
    )
    _write(job, status.dump(), shown.max_delay, ending_event(job, status))


def plan_refusal(job: Attempt, why: WaitReason) -> None:
    """Nothing that the pass decided may be stored before the record is, so only the message changes.

    An ended attempt's message is the only copy of its cause, so there the failure's event has to do."""
    if job.state not in ENDINGS and not deleting(job.obj):
        _write(job, without_empty_fields({**(job.obj.get("status") or {}), "message": why.message}))


def _write(job: Attempt, status: Obj, max_delay: float = STATUS_DELAY_SECONDS, done: Event | None = None) -> None:
    stored = job.obj.get("status") or {}
    if changes := difference(stored, status):
        if only_details_differ(stored, status):
            max_delay = DETAIL_DELAY_SECONDS
        # The job's end mostly follows within moments, so a result's delay does not count from an earlier change.
        batch = "result" if changes.get("jobStatus") in RAY_ENDED else ""
        write = patch(kinds.RAY_JOB, job.obj, {"status": changes}, job.obj, max_delay=max_delay, done=done, batch=batch)
        job.plan.send(write)
