"""New, Suspended or ValidationFailed: no attempt is under way."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import delete_stray_clusters, own_clusters
from rayop.kinds.job.report.messages import STATUS_DELAY_SECONDS, Shown, invalid_spec_message, why_pausing, with_wait
from rayop.kinds.job.spec import State
from rayop.workload.admit.gang import Gang
from rayop.workload.life import Acted, Progress, Remains, Step
from rayop.workload.waits import WaitReason, why_not_admitted


def is_suspended(job: Attempt) -> bool:
    """A suspended job stays so through a bad edit: Kueue takes any other state for a running one."""
    return job.spec.suspend and (not job.problems or job.state == State.SUSPENDED)


def remains(job: Attempt) -> Remains:
    return Remains(is_clear=not own_clusters(job))


def progress(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    return Progress()


def act(job: Attempt, step: Step) -> Acted:
    delete_stray_clusters(job, step.gang)
    if job.problems:
        return Acted(step.gang)
    if job.spec.suspend:
        return Acted(step.gang, why_not_admitted(step.gang))
    if why := why_pausing(job):
        return Acted(step.gang, WaitReason("Blocked", why))
    name = own_clusters(job)[0]["metadata"]["name"]
    return Acted(step.gang, WaitReason("Blocked", f"waiting for RayCluster {name} of an earlier attempt to go"))


def show(job: Attempt, step: Step, acted: Acted) -> Shown:
    if not job.problems and not job.spec.suspend:
        return with_wait(job, job.stored, acted.why)
    state = State.SUSPENDED if is_suspended(job) else State.INVALID
    status = job.stored if job.state == state else job.stored.between_attempts().in_state(state)
    if not job.problems:
        return with_wait(job, status, acted.why, max_delay=STATUS_DELAY_SECONDS if job.state == state else 0)
    waits = [wait.message for _, wait in step.gang.waits(only="admission")] if job.spec.suspend else []
    return Shown(status.in_state(state, "; ".join([invalid_spec_message(job), *waits]), "ValidationFailed"), 0)
