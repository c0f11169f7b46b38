"""A RayJob and its cluster as one workload. Each stage's part is a module of `states`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, Protocol

from propcache.api import cached_property

from rayop.kinds.job import cluster, record
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.deadlines import deadlines
from rayop.kinds.job.log.tail import delete_oldest_tail
from rayop.kinds.job.modes import MODES
from rayop.kinds.job.pod_sets import describe_workload
from rayop.kinds.job.report import status_write
from rayop.kinds.job.report.messages import Shown
from rayop.kinds.job.report.timelines import timelines
from rayop.kinds.job.restore import complete_restore
from rayop.kinds.job.retry import counts_interruptions
from rayop.kinds.job.spec import State
from rayop.kinds.job.states import deleting as deleting_state
from rayop.kinds.job.states import finished, idle, resetting, running, starting, stopping
from rayop.kinds.job.status import LIVE
from rayop.kube.kinds import Obj, deleting
from rayop.reconcile.plan import Plan, Planner, Summary, Write
from rayop.reconcile.world import World
from rayop.workload.admit import selection
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.life import Acted, Deadline, Observed, Progress, Remains, Stage, Step, Timeline
from rayop.workload.phases import run_pass
from rayop.workload.waits import WaitReason


class StageModule(Protocol):
    def remains(self, job: Attempt) -> Remains: ...

    def progress(self, job: Attempt, gang: Gang, interrupted: bool) -> Progress: ...

    def act(self, job: Attempt, step: Step) -> Acted: ...

    def show(self, job: Attempt, step: Step, acted: Acted) -> Shown:
        """The status of a job that stays in this stage."""


STAGES: dict[Stage, StageModule] = {
    Stage.IDLE: idle,
    Stage.STARTING: starting,
    Stage.READY: starting,
    Stage.RUNNING: running,
    Stage.RESETTING: resetting,
    Stage.STOPPING: stopping,
    Stage.FINISHED: finished,
    Stage.DELETING: deleting_state,
    Stage.RELEASED: deleting_state,
}
STAGE_OF_STATE = {
    State.NEW: Stage.IDLE,
    State.INVALID: Stage.IDLE,
    State.SUSPENDED: Stage.IDLE,
    State.INITIALIZING: Stage.STARTING,
    State.WAITING: Stage.READY,
    State.RUNNING: Stage.RUNNING,
    State.SUSPENDING: Stage.STOPPING,
    State.RETRYING: Stage.STOPPING,
    State.COMPLETE: Stage.FINISHED,
    State.FAILED: Stage.FINISHED,
}


def decide_job(world: World, obj: Obj) -> Plan:
    plan = Plan()
    if not complete_restore(world, plan, obj):
        run_pass(JobLife(find_attempt(world, plan, obj)))
    return plan


def find_attempt(world: World, plan: Planner, obj: Obj) -> Attempt:
    return Attempt(world, plan, obj, MODES)


def plugin_chain(job: Attempt) -> PluginChain:
    trusted = job.record if job.recorded and job.stored_record.trusted else None
    is_bound = trusted is not None and (trusted.sent or job.state not in LIVE)
    if not is_bound and job.own and job.own.stored.trusted:
        trusted = job.own.record
    chosen, held = selection.select(job.world, job.obj, job.record, job.any_pod, is_bound, trusted)
    owners = [job.uid, job.own.uid] if job.own else [job.uid]
    return PluginChain(
        job.world,
        job.plan,
        job.obj,
        chosen,
        lambda: describe_workload(job),
        owners,
        job.pod_indexes,
        held,
        job.submitters.suspended,
    )


def _stage(job: Attempt) -> Stage:
    if deleting(job.obj):
        return Stage.DELETING if deleting_state.is_held(job) else Stage.RELEASED
    if job.running:
        return Stage.RUNNING
    if job.resetting:
        return Stage.RESETTING
    if job.state in LIVE and starting.is_void(job):
        return Stage.IDLE
    return STAGE_OF_STATE[job.state]


class JobLife:
    def __init__(self, job: Attempt) -> None:
        self._job: Final = job
        self._stage: Final = _stage(job)
        self._module: Final = STAGES[self._stage]

    def observe(self) -> Observed:
        job = self._job
        return Observed(
            self._stage,
            plugin_chain(job),
            suspended=idle.is_suspended(job) if self._stage is Stage.IDLE else job.spec.suspend,
            invalid=bool(job.problems),
            remains=self._module.remains(job),
            can_be_sized=cluster.can_be_sized(job),
            retries_left=job.stored.failed < job.spec.backoff_limit and (job.retries_in_place or not job.shared),
            counts_interruptions=job.running and counts_interruptions(job.identity["annotations"]),
        )

    def timelines(self) -> Sequence[Timeline]:
        return self._timelines

    @cached_property
    def _timelines(self) -> Sequence[Timeline]:
        return timelines(self._job)

    def why_broken(self, gang: Gang) -> str:
        return cluster.why_broken(self._job, gang)

    def deadlines(self) -> Sequence[Deadline]:
        return deadlines(self._job)

    def progress(self, gang: Gang, interrupted: bool) -> Progress:
        return self._module.progress(self._job, gang, interrupted)

    def metadata_write(self, step: Step) -> Write | None:
        return record.metadata_write(self._job, self._stage, step)

    def act(self, step: Step) -> Acted:
        acted = self._module.act(self._job, step)
        cluster.release_head(self._job)
        if not deleting(self._job.obj):
            cluster.yield_service(self._job)
        return acted

    def report(self, step: Step, acted: Acted, summary: Summary) -> None:
        job = self._job
        if not deleting(job.obj):
            transition = step.transition
            if transition and transition.to is Stage.STOPPING:
                delete_oldest_tail(job)
            shown = status_write.after(job, transition) if transition else self._module.show(job, step, acted)
            status_write.plan_status(job, shown, summary)

    def report_refusal(self, step: Step, why: WaitReason) -> None:
        status_write.plan_refusal(self._job, why)
