"""Holds a RayJob while a kind that it depends on cannot be listed, for lack of a right or of its CRD.

The cache then shows none of that kind, or old ones. Deciding from it could take a running submitter for a deleted one,
or leave a failed job running in Ray because its dashboard's Service seems to be gone.

What only ends things needs neither kind, so a job that is suspended, deleted or over still gives up its cluster."""

from __future__ import annotations

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.kinds.job.modes import may_have_submitter_job
from rayop.kinds.job.spec import RAY_ENDED, State
from rayop.kube.kinds import Obj, deleting, dig
from rayop.reconcile.plan import Plan, Summary, patch
from rayop.reconcile.world import World
from rayop.workload.transitions import RELEASE_TIMEOUT_SECONDS

STATES_WITH_A_WAIT_MESSAGE = (State.NEW, State.SUSPENDED, State.INITIALIZING, State.WAITING, State.RUNNING)
"""In the others, `status.message` says how an attempt ended, and nothing could restore it."""
STATES_AFTER_AN_ATTEMPT = (State.SUSPENDING, State.RETRYING, State.COMPLETE, State.FAILED)


def hold_if_unlistable(world: World, job: Obj) -> Plan | None:
    """A plan that only says why the job is held; None if it need not be."""
    why = _why_unlistable(world.read, job)
    if not why or _is_ending(world, job):
        return None
    # Polls and calls to plugins go on as they were, so that Ray's verdict is not missed and no reservation lapses.
    plan = Plan(recording=True, summary=Summary(waiting="Blocked"))
    plan.warn(job, "CannotList", why)
    if deleting(job):
        plan.wake(_release_deadline(world))
    if _may_replace_message(job) and dig(job, "status.message") != why:
        plan.send(patch(kinds.RAY_JOB, job, {"status": {"message": why}}, job))
    return plan


def _is_ending(world: World, job: Obj) -> bool:
    if not deleting(job):
        return bool(dig(job, "spec.suspend")) or dig(job, "status.jobDeploymentStatus") in STATES_AFTER_AN_ATTEMPT
    # A job on a shared cluster runs on unless it is stopped, and that takes the dashboard's Service.
    cannot_stop = dig(job, "spec.clusterSelector") and world.read.unavailable(
        kinds.HEAD_SERVICE, job["metadata"]["namespace"]
    )
    return not cannot_stop or world.now >= _release_deadline(world)


def _release_deadline(world: World) -> float:
    return world.deadline("release", RELEASE_TIMEOUT_SECONDS)


def _why_unlistable(read: Reader, job: Obj) -> str:
    namespace = job["metadata"]["namespace"]
    why = read.unavailable(kinds.HEAD_SERVICE, namespace) or read.unavailable(kinds.SERVICE, namespace)
    if why:
        return why
    why = read.unavailable(kinds.JOB, namespace)
    return why if why and may_have_submitter_job(read, job) else ""


def _may_replace_message(job: Obj) -> bool:
    if deleting(job) or dig(job, "status.jobStatus") in RAY_ENDED:
        return False
    return dig(job, "status.jobDeploymentStatus", State.NEW) in STATES_WITH_A_WAIT_MESSAGE
