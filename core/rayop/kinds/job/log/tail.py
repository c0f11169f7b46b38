"""Keeps the end of an attempt's log in a Secret of the RayJob's, before the cluster goes. It is a stored format.

No pass sees a Secret. The attempt's state waits for the copy, so the next state is the sign that one was made."""

from __future__ import annotations

import dataclasses

from rayop.api import kinds, names
from rayop.kinds.cluster.render.children import make
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.log.polls import TAIL_POLL, TailReply, TailRequest
from rayop.kinds.job.ray.head import how_head_was_lost
from rayop.kinds.job.submitter.render import origin_labels
from rayop.kube.kinds import Obj, deleting
from rayop.reconcile.plan import Ref, Write, create
from rayop.workload.life import AWAITED, Progress
from rayop.workload.record import MAX_ATTEMPTS_KEPT
from rayop.workload.waits import has_lasted

MAX_TAIL_BYTES = 256 * 1024
MAX_TAIL_LINES = 5000
LOG_KEY = "log"
CUT_KEY = "cut"
"""The Secret has this key if the log had earlier lines."""
TIMEOUT_SECONDS = 4
"""How long a teardown waits for the copy."""
DRAINING_INTERVAL_SECONDS = 5
SIGNALLED_INTERVAL_SECONDS = 0.5
"""A draining node stops as soon as its driver has exited, which is just after the last lines."""


def secret_name(ray_job: Obj, attempt: int) -> str:
    """It has the UID in it, since the Secrets of a deleted job of the same name may still be there."""
    meta = ray_job["metadata"]
    return f"{meta['name']}-log-{attempt}-{names.digest(meta['uid'], 5)}"


def after_notice(job: Attempt, notice: Progress) -> Progress:
    """For an attempt that we end. It is awaited until the notice is over, and then until the tail is kept."""
    if notice.awaited:
        _copy_while_draining(job)
        return notice
    was_kept_at_its_end = job.stored.ended_in_ray
    return notice if was_kept_at_its_end or keep_tail(job) else AWAITED


def keep_tail(job: Attempt) -> bool:
    """Ask for the last copy. True once it is stored, or is not worth waiting for."""
    request = _request(job)
    if request is None:
        return True
    job.plan.poll(TAIL_POLL, request)
    reply = _reply(job)
    if reply and reply.request == request:
        why = reply.error
    elif has_lasted(job.plan, job.now, job.world.deadline(f"tail {job.key}", 0), TIMEOUT_SECONDS):
        why = f"Ray or the API server did not answer within {TIMEOUT_SECONDS} s"
    else:
        return False
    if why:
        summary = f"The end of attempt {job.record.attempt}'s log was not kept"
        job.plan.warn(job.obj, "LogNotKept", f"{summary}: {why}", logged=summary)
    return True


def _copy_while_draining(job: Attempt) -> None:
    head, reply = job.head, job.reply
    if job.own is None or head is None or (request := _request(job)) is None:
        return
    driver_is_on_worker = reply is not None and reply.driver_host not in ("", head.address)
    if head.terminating or driver_is_on_worker or has_copy(job):
        is_signalled = reply is not None and reply.request.action == "stop"
        every = SIGNALLED_INTERVAL_SECONDS if is_signalled else DRAINING_INTERVAL_SECONDS
        job.plan.poll(TAIL_POLL, dataclasses.replace(request, every=every, head_is_lost=False))


def has_copy(job: Attempt) -> bool:
    """The operator may hold one in memory, of a log that has since vanished."""
    return _reply(job) is not None


def _reply(job: Attempt) -> TailReply | None:
    reply = job.world.poll_reply(TAIL_POLL, TailReply)
    return reply if reply and reply.request.subject == job.subject else None


def _request(job: Attempt) -> TailRequest | None:
    """None if there is no log to be had."""
    if reply := _reply(job):  # its poller may have a copy, though the head has gone
        return dataclasses.replace(reply.request, every=None, head_is_lost=bool(how_head_was_lost(job)))
    ray_had_job = job.status.job_status or (job.reply and job.reply.status)
    if not ray_had_job or job.cluster is None or deleting(job.cluster.obj) or how_head_was_lost(job):
        return None
    if (address := job.cluster.dashboard_address) is None:
        return None
    labels = {**origin_labels(job.name), names.CREATED_BY: names.OPERATOR}
    secret = make(kinds.SECRET, secret_name(job.obj, job.record.attempt), labels, immutable=True)
    owned = create(kinds.SECRET, secret, job.obj, controlled=False).body
    return TailRequest(subject=job.subject, dashboard=address, job_id=job.job_id, secret=owned)


def delete_oldest_tail(job: Attempt) -> None:
    """For when an attempt ends, and so pushes the oldest out of a full history."""
    if len(job.record.history) >= MAX_ATTEMPTS_KEPT:
        body = {"preconditions": {}, "propagationPolicy": "Background"}  # its UID is not known
        name = secret_name(job.obj, job.record.history[0].attempt)
        job.plan.send(Write("delete", kinds.SECRET, name, body, Ref.to(job.obj)))
