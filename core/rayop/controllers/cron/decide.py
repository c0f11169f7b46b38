"""A RayCronJob: one RayJob for each tick. After downtime or suspension, only the latest missed tick runs."""

from __future__ import annotations

from collections.abc import Iterable

from rayop.api import kinds, names
from rayop.controllers.cluster.render.children import make
from rayop.controllers.cron.schedule import Schedule
from rayop.controllers.cron.spec import RAY_CRON_JOB
from rayop.controllers.cron.validation import read_cron_job
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Obj, deleting, dig
from rayop.reconcile.plan import Event, Plan, Ref, create, patch
from rayop.reconcile.problems import summary
from rayop.reconcile.world import World
from rayop.scheduling.plugin import Plugin

PARENT_LABEL = "ray.io/cronjob-name"
TICK_ANNOTATION = "ray.io/cronjob-scheduled-timestamp"


def decide_cron_job(world: World, cron_job: Obj) -> Plan:
    plan = Plan()
    if deleting(cron_job):
        return plan
    spec, problems = read_cron_job(cron_job, world.config)
    if problems:
        plan.warn(cron_job, "InvalidRayCronJobSpec", summary(problems))
        return plan
    if spec.suspend:
        plan.events.append(Event(Ref.to(cron_job), "SuspendedRayCronJob", "Suspended: no RayJob is made"))
        return plan

    since = epoch(dig(cron_job, "status.lastScheduleTime") or cron_job["metadata"].get("creationTimestamp"))
    due_tick, next_tick = Schedule(spec.schedule, spec.time_zone).around(since, world.now)
    if due_tick is not None:
        job = job_for_tick(cron_job, due_tick, world.plugins)
        created = Event(Ref.to(cron_job), "CreatedRayJob", f"Created RayJob {job['metadata']['name']}")
        # The job is named after its tick, so a crash between these two writes makes no second one.
        plan.stage(create(kinds.RAY_JOB, job, cron_job, may_exist=True, done=created))
        plan.stage(patch(RAY_CRON_JOB, cron_job, {"status": {"lastScheduleTime": timestamp(due_tick)}}, cron_job))
    if next_tick is not None:
        plan.wake(next_tick)
    return plan


def job_for_tick(cron_job: Obj, tick: float, plugins: Iterable[Plugin]) -> Obj:
    """The template has no metadata, so what schedulers read is handed down. Tools' tracking labels must not be."""
    inherited_keys = {names.SCHEDULER, names.EXCLUDE_QUEUE}
    for plugin in plugins:
        inherited_keys.update(plugin.declaration.labels)

    def inherited(path: str) -> dict[str, str]:
        return {key: value for key, value in dig(cron_job, path, {}).items() if key in inherited_keys}

    name = cron_job["metadata"]["name"]
    labels = inherited("metadata.labels") | {PARENT_LABEL: name}
    annotations = inherited("metadata.annotations") | {TICK_ANNOTATION: timestamp(tick)}
    minute = int(tick // 60)
    return make(kinds.RAY_JOB, f"{name}-{minute}", labels, annotations, spec=cron_job["spec"]["jobTemplate"])
