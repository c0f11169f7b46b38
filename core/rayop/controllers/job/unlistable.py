"""Holds a RayJob while a kind that it depends on cannot be listed, for lack of a right or of its CRD.

The cache then shows none of that kind, or old ones. Deciding from it could take a running submitter for a deleted one,
or leave a failed job running in Ray because its dashboard's Service seems to be gone."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.cache.store import Reader
from rayop.controllers.job.spec import RAY_ENDED, Mode, State
from rayop.kube.kinds import Obj, deleting, dig
from rayop.reconcile.plan import Plan, patch
from rayop.reconcile.world import World

STATES_WITH_A_WAIT_MESSAGE = (State.NEW, State.INITIALIZING, State.WAITING, State.RUNNING)
"""In the others, `status.message` says how an attempt ended, and nothing could restore it."""


def hold_if_unlistable(world: World, job: Obj) -> Plan | None:
    """A plan that only says why the job is held; None if it need not be."""
    why = _why_unlistable(world.read, job)
    if not why:
        return None
    # Polls and calls to plugins go on as they were, so that Ray's verdict is not missed and no reservation lapses.
    plan = Plan(polls={key: reply.request for key, reply in world.poll_replies.items()}, recording=True)
    plan.summary.waiting = "Blocked"
    plan.warn(job, "CannotList", why)
    if _may_replace_message(job) and dig(job, "status.message") != why:
        plan.independent.append(patch(kinds.RAY_JOB, job, {"status": {"message": why}}, job))
    return plan


def _why_unlistable(read: Reader, job: Obj) -> str:
    namespace = job["metadata"]["namespace"]
    why = read.unavailable(kinds.HEAD_SERVICE, namespace) or read.unavailable(kinds.SERVICE, namespace)
    if why:
        return why
    why = read.unavailable(kinds.JOB, namespace)
    return why if why and _has_submitter_job(read, job) else ""


def _has_submitter_job(read: Reader, job: Obj) -> bool:
    """An attempt keeps the mode that its cluster was made with, even if the spec has changed since."""
    clusters = read.owned(kinds.RAY_CLUSTER, job["metadata"]["namespace"], job["metadata"]["uid"])
    modes = [dig(cluster, "metadata.labels", {}).get(names.SUBMISSION_MODE) for cluster in clusters]
    return Mode.JOB in (dig(job, "spec.submissionMode") or Mode.JOB, *modes)


def _may_replace_message(job: Obj) -> bool:
    if deleting(job) or dig(job, "status.jobStatus") in RAY_ENDED:
        return False
    return dig(job, "status.jobDeploymentStatus", State.NEW) in STATES_WITH_A_WAIT_MESSAGE
