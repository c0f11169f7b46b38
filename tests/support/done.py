"""Holds the shortcut for finished jobs against the whole pass that it stands for."""

import dataclasses

from rayop.api import kinds
from rayop.kinds.job.life import decide_job
from rayop.kinds.job.states.done import is_done
from rayop.reconcile.plan import Plan


def done_jobs(operator):
    """The names of the jobs that a new operator would give no pass. Fails if a pass would have done anything."""
    done = []
    for key in operator.workloads():
        world = dataclasses.replace(operator.world(key), last_trusted={}, trying_since={}, poll_replies={}, receipts={})
        job = world.read.get(kinds.RAY_JOB, key.namespace, key.name) if key.kind == "RayJob" else None
        if job and is_done(world, job):
            plan = decide_job(world, job)
            plan.deliveries = {observer: events for observer, events in plan.deliveries.items() if events}
            nothing_to_do = Plan(dormant=True, finished=True, summary=plan.summary, steady=plan.steady)
            assert plan == nothing_to_do, "a finished job missed its pass"
            done.append(key.name)
    return done
