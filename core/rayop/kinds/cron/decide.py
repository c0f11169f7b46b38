"""A RayCronJob: one RayJob for each tick. After downtime or suspension, only the latest missed tick runs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from rayop.api import kinds
from rayop.kinds.cluster.render.children import make
from rayop.kinds.cron.inheritance import inherited_annotations, inherited_labels
from rayop.kinds.cron.policy import Concurrency, Policy
from rayop.kinds.cron.schedule import Schedule
from rayop.kinds.cron.spec import RAY_CRON_JOB
from rayop.kinds.cron.validation import read_cron_job
from rayop.kinds.job.spec import State
from rayop.kinds.job.status import Status
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Obj, controller, deleting, dig
from rayop.plugin.plugin import Plugin
from rayop.reconcile.plan import Event, Plan, Planner, Ref, create, delete, patch
from rayop.reconcile.problems import summary
from rayop.reconcile.world import World

PARENT_LABEL = "ray.io/cronjob-name"
TICK_ANNOTATION = "ray.io/cronjob-scheduled-timestamp"
FINISHED = (State.COMPLETE, State.FAILED)
MAX_DELETIONS_PER_PASS = 48
MAX_SKIPPED_COUNTED = 100
"""Finding each takes time, and a long suspension may have skipped a million."""


class Run(NamedTuple):
    """All that is read of one of its RayJobs. With no limit on the history, there may be thousands."""

    name: str
    uid: str
    state: State
    """As the history limits count it: a job that was stopped is Complete, but has not succeeded."""
    deleting: bool

    @staticmethod
    def of(job: Obj) -> Run:
        status = Status.of(job)
        was_stopped = status.state == State.COMPLETE and status.job_status == "STOPPED"
        state = State.FAILED if was_stopped else status.state
        return Run(job["metadata"]["name"], job["metadata"]["uid"], state, deleting(job))


def decide_cron_job(world: World, cron_job: Obj) -> Plan:
    plan = Plan()
    if deleting(cron_job):
        return plan
    spec, problems = read_cron_job(cron_job, world.config)
    if problems:
        plan.warn(cron_job, "InvalidRayCronJobSpec", summary(problems))
        return plan
    meta = cron_job["metadata"]
    policy = Policy.of(meta.get("annotations") or {})
    since = epoch(dig(cron_job, "status.lastScheduleTime") or meta.get("creationTimestamp"))
    schedule = Schedule(spec.schedule, spec.time_zone)
    due_tick, next_tick = schedule.around(since, world.now)
    jobs = [Run.of(job) for job in world.read.scan(kinds.RAY_JOB, meta["namespace"], meta["uid"])]
    if due_tick is not None:  # its job may exist already, if the operator crashed before it stored the tick
        jobs = [job for job in jobs if job.name != _job_name(cron_job, due_tick)]
    _delete_old_jobs(plan, cron_job, policy, jobs)
    if spec.suspend:
        plan.announce(Event(Ref.to(cron_job), "SuspendedRayCronJob", "Suspended: no RayJob is made"))
        return plan

    if due_tick is not None:
        _name_skipped_runs(plan, cron_job, schedule, since, due_tick)
        active = [job for job in jobs if job.state not in FINISHED]
        if not active or policy.concurrency is Concurrency.ALLOW:
            _run_tick(world, plan, cron_job, due_tick)
        elif policy.concurrency is Concurrency.REPLACE:
            # The tick stays due, and runs once they have stopped and are gone.
            _delete_jobs(plan, cron_job, active, "to replace it")
        else:
            message = f"The run of {timestamp(due_tick)} is put off: RayJob {active[0].name} is active"
            plan.announce(Event(Ref.to(cron_job), "JobAlreadyActive", message))
    if next_tick is not None:
        plan.wake(next_tick)
    return plan


def _name_skipped_runs(plan: Planner, cron_job: Obj, schedule: Schedule, since: float, due_tick: float) -> None:
    skipped = list(itertools.islice(schedule.between(since, due_tick), MAX_SKIPPED_COUNTED + 1))
    if not skipped:
        return
    if len(skipped) == 1:
        runs = f"the run of {timestamp(skipped[0])}"
    elif len(skipped) <= MAX_SKIPPED_COUNTED:
        runs = f"the {len(skipped)} runs from {timestamp(skipped[0])} to {timestamp(skipped[-1])}"
    else:
        runs = f"over {MAX_SKIPPED_COUNTED} runs, from {timestamp(skipped[0])} on"
    plan.warn(cron_job, "SkippedRuns", f"Skipped {runs}: only the latest missed run, {timestamp(due_tick)}, is made up")


def _run_tick(world: World, plan: Planner, cron_job: Obj, tick: float) -> None:
    job, meta = job_for_tick(cron_job, tick, world.plugins), cron_job["metadata"]
    name = job["metadata"]["name"]
    existing = world.read.get(kinds.RAY_JOB, meta["namespace"], name)
    if existing and controller(existing).get("uid") != meta["uid"]:
        plan.warn(cron_job, "NameTaken", f"RayJob {name} is not its own, and stands for the run of {timestamp(tick)}")
    created = Event(Ref.to(cron_job), "CreatedRayJob", f"Created RayJob {name}")
    # The job is named after its tick, so a crash between these two writes makes no second one.
    plan.stage(create(kinds.RAY_JOB, job, cron_job, may_exist=True, done=created))
    plan.stage(patch(RAY_CRON_JOB, cron_job, {"status": {"lastScheduleTime": timestamp(tick)}}, cron_job))


def _delete_old_jobs(plan: Planner, cron_job: Obj, policy: Policy, jobs: list[Run]) -> None:
    """`jobs` are in the order of their names, which is that of their ticks."""
    for state, limit in ((State.COMPLETE, policy.successful_limit), (State.FAILED, policy.failed_limit)):
        if limit is not None:
            alike = [job for job in jobs if not job.deleting and job.state == state]
            surplus = alike[: max(len(alike) - limit, 0)]
            _delete_jobs(plan, cron_job, surplus, f"to keep at most {limit} {state} jobs")


def _delete_jobs(plan: Planner, cron_job: Obj, jobs: list[Run], purpose: str) -> None:
    for job in [job for job in jobs if not job.deleting][:MAX_DELETIONS_PER_PASS]:
        deleted = Event(Ref.to(cron_job), "DeletedRayJob", f"Deleted RayJob {job.name}, {purpose}")
        plan.send(delete(kinds.RAY_JOB, job.name, job.uid, cron_job, done=deleted))


def _job_name(cron_job: Obj, tick: float) -> str:
    return f"{cron_job['metadata']['name']}-{int(tick // 60)}"


def job_for_tick(cron_job: Obj, tick: float, plugins: Iterable[Plugin]) -> Obj:
    labels = inherited_labels(cron_job) | {PARENT_LABEL: cron_job["metadata"]["name"]}
    annotations = inherited_annotations(cron_job, plugins) | {TICK_ANNOTATION: timestamp(tick)}
    return make(kinds.RAY_JOB, _job_name(cron_job, tick), labels, annotations, spec=cron_job["spec"]["jobTemplate"])
