"""The RayJob that stands for a RayCronJob in `rayop plan` and `rayop explain`."""

from __future__ import annotations

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.errors import UserError
from rayop.kinds.cron.decide import job_for_tick
from rayop.kinds.cron.spec import GATE
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.ray_kind import Preview
from rayop.reconcile.world import World


def preview(world: World, cron_job: Obj) -> Preview:
    spec = cron_job["spec"]
    notes = [f"One RayJob like this is made for each tick of {spec['schedule']!r}."]
    if spec.get("suspend") or not world.config.gate(GATE):
        notes.append(f"None is made while it is suspended, or the feature gate {GATE} is off.")
    job = job_for_tick(cron_job, world.now, world.plugins)
    job["metadata"]["namespace"] = cron_job["metadata"]["namespace"]
    return Preview(job, tuple(notes))


def last_job(read: Reader, cron_job: Obj) -> Obj:
    meta = cron_job["metadata"]
    if jobs := read.owned(kinds.RAY_JOB, meta["namespace"], meta["uid"]):
        return jobs[-1]
    why = "it is suspended" if dig(cron_job, "spec.suspend") else f"its schedule is {dig(cron_job, 'spec.schedule')!r}"
    raise UserError(f"RayCronJob {meta['namespace']}/{meta['name']} has no RayJob to explain: {why}")
