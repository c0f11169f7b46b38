"""One pass over a RayJob and its cluster: picks the step for the job's state."""

from __future__ import annotations

from collections.abc import Callable

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import release_head, yield_service
from rayop.kinds.job.report.save import save_job
from rayop.kinds.job.spec import State
from rayop.kinds.job.states.ending import finalize, reconcile_finished, tear_down
from rayop.kinds.job.states.running import reconcile_running
from rayop.kinds.job.states.starting import reconcile_idle, reconcile_starting
from rayop.kube.kinds import Obj, deleting
from rayop.reconcile.plan import Plan
from rayop.reconcile.world import World
from rayop.workload import sharing
from rayop.workload.lost_pods import track_lost_pods

STEPS: dict[State, Callable[[Attempt], None]] = {
    State.NEW: reconcile_idle,
    State.INVALID: reconcile_idle,
    State.SUSPENDED: reconcile_idle,
    State.INITIALIZING: reconcile_starting,
    State.WAITING: reconcile_starting,
    State.RUNNING: reconcile_running,
    State.SUSPENDING: tear_down,
    State.RETRYING: tear_down,
    State.COMPLETE: reconcile_finished,
    State.FAILED: reconcile_finished,
}
DORMANT_STATES = (State.SUSPENDED, State.COMPLETE, State.FAILED)


def decide_job(world: World, obj: Obj) -> Plan:
    job = Attempt(world, obj)
    if deleting(obj):
        finalize(job)
    else:
        # The record says that a job was sent before its status says Running.
        state = State.RUNNING if job.live and job.record.sent else job.state
        STEPS[state](job)
        yield_service(job)
    release_head(job)
    track_lost_pods(job.plan, obj, job.pod_indexes, job.now)
    _note_shares(job)
    save_job(job)
    job.plan.dormant = _is_dormant(job)
    job.plan.finished = job.plan.dormant and job.state != State.SUSPENDED
    return job.plan


def _is_dormant(job: Attempt) -> bool:
    if job.state not in DORMANT_STATES or job.plan.summary.waiting:
        return False
    return not job.own and not job.pods_holding_resources


def _note_shares(job: Attempt) -> None:
    between_attempts = job.state != job.stored.state and job.state in (State.INITIALIZING, State.SUSPENDED)
    record = sharing.conclude(job.chain, job.record, starting=between_attempts and not job.spec.suspend)
    if record is not job.record:
        job.record, job.must_record = record, True
    # `rayop explain` and `rayop top` have only the record to tell them which plugins a waiting job is under.
    if job.state == job.stored.state and job.live and (any(job.plan.standings.values()) or record.earlier_admission):
        job.must_record = True
