"""The way in. A RayJob and its cluster are one workload, decided in one pass, so the gang always matches the pods."""

from __future__ import annotations

from collections.abc import Callable

from rayop.api import kinds, names
from rayop.cache.store import Reader
from rayop.controllers.cluster.standalone import decide_cluster
from rayop.controllers.cron.decide import decide_cron_job
from rayop.controllers.job import end as job_end
from rayop.controllers.job import run as job_run
from rayop.controllers.job import start as job_start
from rayop.controllers.job.attempt import LIVE, Attempt
from rayop.controllers.job.cluster import yield_service
from rayop.controllers.job.spec import State
from rayop.kube.kinds import Obj, controller, deleting, dig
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


def decide(world: World, kind: str, namespace: str, name: str) -> Plan:
    obj = world.read.get(kinds.RAY_KINDS[kind], namespace, name)
    if obj is None or dig(obj, "spec.managedBy") not in names.MANAGED_HERE:
        return Plan()
    if kind == "RayJob":
        return decide_job(world, obj)
    if kind == "RayCronJob":
        return decide_cron_job(world, obj)
    return Plan() if owning_job(world.read, obj) else decide_cluster(world, obj)


def decide_job(world: World, obj: Obj) -> Plan:
    a = Attempt(world, obj)
    if deleting(obj):
        job_end.leaving(a)
    else:
        STEPS[State.RUNNING if a.record.sent and a.state in LIVE else a.state](a)
        yield_service(a)
    return a.conclude()


def owning_job(read: Reader, cluster: Obj) -> Obj | None:
    """The RayJob in whose passes this cluster is decided."""
    owner = controller(cluster)
    job = (
        read.get(kinds.RAY_JOB, cluster["metadata"]["namespace"], owner["name"])
        if owner.get("kind") == "RayJob"
        else None
    )
    return job if job and job["metadata"]["uid"] == owner["uid"] else None
