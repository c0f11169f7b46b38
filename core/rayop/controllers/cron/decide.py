"""A RayCronJob: one RayJob for each tick. After downtime or suspension, only the latest missed tick runs."""

from __future__ import annotations

from collections.abc import Iterable

from rayop.api import kinds, names
from rayop.controllers.cluster.render.children import make
from rayop.controllers.cron.schedule import Schedule
from rayop.controllers.cron.validation import read_cron_job
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Obj, deleting, dig
from rayop.reconcile.plan import Event, Plan, Ref, create, patch
from rayop.reconcile.problems import summary
from rayop.reconcile.world import World
from rayop.scheduling.plugin import Plugin


def tick_job(obj: Obj, tick: float, plugins: Iterable[Plugin] = ()) -> Obj:
    """The template has no metadata, so what schedulers read is handed down. Tools' tracking labels must not be."""
    name = obj["metadata"]["name"]
    read = {names.SCHEDULER, names.EXCLUDE_QUEUE, *(key for plugin in plugins for key in plugin.declaration.labels)}
    labels, annotations = (
        {key: value for key, value in dig(obj, f"metadata.{part}", {}).items() if key in read}
        for part in ("labels", "annotations")
    )
    labels[names.CRON_JOB], annotations[names.CRON_TICK] = name, timestamp(tick)
    return make(kinds.RAY_JOB, f"{name}-{int(tick // 60)}", labels, annotations, spec=obj["spec"]["jobTemplate"])


def decide_cron_job(world: World, obj: Obj) -> Plan:
    plan = Plan()
    spec, problems = read_cron_job(obj, world.config)
    if deleting(obj) or not world.config.gate("RayCronJob"):
        return plan
    if problems:
        plan.warn(obj, "InvalidRayCronJobSpec", summary(problems))
    elif spec.suspend:
        plan.events.append(Event(Ref.to(obj), "SuspendedRayCronJob", "Suspended: no RayJob is made"))
    else:
        since = epoch(dig(obj, "status.lastScheduleTime") or obj["metadata"].get("creationTimestamp"))
        due, following = Schedule(spec.schedule, spec.time_zone).around(since, world.now)
        if due is not None:
            job = tick_job(obj, due, world.plugins)
            done = Event(Ref.to(obj), "CreatedRayJob", f"Created RayJob {job['metadata']['name']}")
            plan.stage(create(kinds.RAY_JOB, job, obj, may_exist=True, done=done))
            plan.stage(patch(kinds.RAY_CRON_JOB, obj, {"status": {"lastScheduleTime": timestamp(due)}}, obj))
        if following is not None:
            plan.wake(following)
    return plan
