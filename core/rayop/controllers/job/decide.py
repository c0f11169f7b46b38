"""One pass over a RayJob and its cluster: picks the step for the job's state."""

from __future__ import annotations

from collections.abc import Callable

from rayop.controllers.job import end as job_end
from rayop.controllers.job import run as job_run
from rayop.controllers.job import start as job_start
from rayop.controllers.job.attempt import LIVE, Attempt
from rayop.controllers.job.cluster import yield_service
from rayop.controllers.job.spec import State
from rayop.kube.kinds import Obj, deleting
from rayop.reconcile.plan import Plan
from rayop.reconcile.world import World

STEPS: dict[State, Callable[[Attempt], None]] = {
    State.NEW: job_start.idle,
    State.INVALID: job_start.idle,
    State.SUSPENDED: job_start.idle,
    State.INITIALIZING: job_start.starting,
    State.WAITING: job_start.starting,
    State.RUNNING: job_run.running,
    State.SUSPENDING: job_end.tearing_down,
    State.RETRYING: job_end.tearing_down,
    State.COMPLETE: job_end.finished,
    State.FAILED: job_end.finished,
}


def decide_job(world: World, obj: Obj) -> Plan:
    a = Attempt(world, obj)
    if deleting(obj):
        job_end.leaving(a)
    else:
        STEPS[State.RUNNING if a.record.sent and a.state in LIVE else a.state](a)
        yield_service(a)
    return a.conclude()
