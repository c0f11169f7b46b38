"""Follows a job in Ray until it has ended, or can no longer run.

Before an attempt is ended for any other cause, Ray or the submitter gets the chance to say that the job has ended."""

from __future__ import annotations

import dataclasses

from rayop.cache.pod import NODE_NOT_READY, Pod
from rayop.kinds.cluster.status import HEAD_READY
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.log.stall import watch_for_stall
from rayop.kinds.job.log.tail import keep_tail
from rayop.kinds.job.modes.base import Submitter
from rayop.kinds.job.ray.blame import driver_taken, head_lost, program_failed
from rayop.kinds.job.ray.head import how_head_was_lost, needs_same_head
from rayop.kinds.job.ray.polls import JOB_POLL, JobReply
from rayop.kinds.job.ray.requests import can_ask_ray, id_is_taken, poll_ray
from rayop.kinds.job.retry import no_retry_exit_codes
from rayop.kinds.job.submitter.end import is_stopping
from rayop.kinds.job.submitter.program import RAY_STATUS_PREFIX
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import condition, job_ended
from rayop.plugin.answers import Verdict
from rayop.workload.admit.gang import Gang
from rayop.workload.endings import Cause, End
from rayop.workload.life import AWAITED, WINDING_UP, Progress
from rayop.workload.waits import has_lasted

CAUSES = {"SUCCEEDED": Cause.SUCCEEDED, "FAILED": Cause.PROGRAM_FAILED, "STOPPED": Cause.STOPPED}
"""By Ray's verdict."""
MAX_CLOCK_SKEW_SECONDS = 5
"""An end time further in the future than this shows that the head's clock is ahead of ours."""
SUBMITTER_JOB_END_SECONDS = 30
"""How long after a job's end its submitter's Job is awaited, once the log has been copied."""


def after_its_end(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    """Ray has given its verdict. That stands, once the submitter has had time to copy the end of the log."""
    has_failed = job.status.job_status == "FAILED"
    if job.reply and (has_failed or not job.stored.ended_in_ray):  # the shell keeps a reply only while its poll stands
        job.plan.poll(JOB_POLL, dataclasses.replace(job.reply.request, action="follow", body=None))
    elif has_failed and no_retry_exit_codes(job.identity["annotations"]) and job.same_head and can_ask_ray(job):
        poll_ray(job, "follow")  # the status does not have the exit code
        return AWAITED
    submitter, grace = job.mode.submitter(job), job.world.config.submitter_grace_seconds
    if submitter.ended:
        grace = min(grace, SUBMITTER_JOB_END_SECONDS)
    awaits_submitter = not interrupted and _should_await_submitter(job, gang, submitter)
    if awaits_submitter and not has_lasted(job.plan, job.now, job.status.ray_end, grace):
        return AWAITED
    if _must_save_log_from_queue(job, gang):
        return WINDING_UP
    needs_tail = has_failed or not _pod_saw_the_end(job)  # a drain of its node deletes even a finished pod
    if needs_tail and not keep_tail(job):
        return AWAITED
    return _verdict(job, job.status.job_status, job.status.message)


def _pod_saw_the_end(job: Attempt) -> bool:
    """A submitter that crashed while the job ran on has only a part of the log."""
    ended_at = job.status.ray_end - MAX_CLOCK_SKEW_SECONDS
    exited = (pod for pod in job.submitters.pods if pod.exit)
    return any(pod.death is None or pod.death.at >= ended_at for pod in exited)


def _verdict(job: Attempt, result: str, message: str) -> Progress:
    return Progress(verdict=program_failed(job, message) if result == "FAILED" else End(CAUSES[result], message))


def _must_save_log_from_queue(job: Attempt, gang: Gang) -> bool:
    """A job queue suspends a finished job's submitter, which deletes a pod that still runs. So stop that one first."""
    if not gang.chain.record.admission or job.spec.suspend or gang.verdict is Verdict.EVICT:
        return False
    return not job.submitters.is_succeeding and is_stopping(job)


def _should_await_submitter(job: Attempt, gang: Gang, submitter: Submitter) -> bool:
    if job.status.ray_end > job.now + MAX_CLOCK_SKEW_SECONDS or how_head_was_lost(job):
        return False
    job_is_open = job.submitters.current is not None and not job_ended(job.submitters.current)
    # A job queue suspends the children of a finished job, so under one the Job itself must end first.
    if gang.chain.record.admission and job_is_open:
        return True
    # Whoever looks into a failure reads the Job, to tell the submitter's fault from the program's.
    if job.status.job_status == "FAILED" and job.submitters.is_succeeding:
        return job_is_open
    return not submitter.ended


def follow(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    """The job is not known to have ended."""
    loss, submitter = how_head_was_lost(job), job.mode.submitter(job)
    if job.head and job.head.lost_at and job.now < job.head.lost_at:
        job.plan.wake(job.head.lost_at)
    reply, stall = None, None if loss or interrupted else watch_for_stall(job)
    is_ending = interrupted or stall is not None
    if not loss and can_ask_ray(job) and (reply := _submit_or_poll(job, submitter, is_ending)) is None:
        return AWAITED
    if not (reply and (reply.known or reply.taken)) and (result := _result_seen_by(submitter)):
        return _verdict(job, result, f"The submitter saw the job end as {result}")
    if interrupted:
        return WINDING_UP if _must_save_log_from_queue(job, gang) else Progress()
    if loss:
        return Progress(failure=head_lost(job, f"{loss}, and Ray's record of the job with it"))
    if reply and reply.known and job.head and job.head.terminating and _goes_with(job, job.head, reply):
        return Progress(failure=head_lost(job, f"The head pod {job.head.name} was deleted"))  # so it gets its notice
    if reply and reply.known and (taken := driver_taken(job, reply.driver_host)):
        return Progress(failure=taken)
    if stall and reply and reply.known:
        return Progress(failure=stall)
    return Progress(failure=_why_hopeless(job, reply, submitter) if reply else None)


def _goes_with(job: Attempt, head: Pod, reply: JobReply) -> bool:
    return needs_same_head(job) or reply.driver_host == head.address


def _submit_or_poll(job: Attempt, submitter: Submitter, interrupted: bool) -> JobReply | None:
    """The trigger has everything whose change makes an earlier reply too old to end the attempt on."""
    head = (job.head.uid, job.head.restarts, job.head.terminating) if job.head else None
    trigger = f"{submitter.identity} {submitter.ended} {interrupted} {head}"
    may_submit = not job.status.job_status and job.same_head and not interrupted and not job.problems
    if may_submit and (body := job.mode.submission(job)):
        return poll_ray(job, "submit", trigger, body)
    return poll_ray(job, "follow", trigger)


def _result_seen_by(submitter: Submitter) -> str:
    """How the job ended in Ray, if the submitter left that in its termination message."""
    for ended in filter(None, submitter.exits):
        for result in CAUSES:
            if ended.message == RAY_STATUS_PREFIX + result:
                return result
    return ""


def _why_hopeless(job: Attempt, reply: JobReply, submitter: Submitter) -> End | None:
    """What in the reply shows that no result will come."""
    if reply.refused:
        return End(Cause.NOT_SUBMITTED, f"Ray refused the job: {reply.refused}")
    if reply.error:
        return _why_head_is_down(job, reply, submitter)
    if reply.known:
        return None
    if reply.taken and not job.status.job_status:
        return id_is_taken(job)
    if job.status.job_status or not job.same_head:
        return End(Cause.HEAD_LOST, f"Ray no longer knows job {job.job_id!r}, so its result is lost")
    if submitter.how_it_ended:
        return End(Cause.NOT_SUBMITTED, f"The submitter ended before Ray had the job: {submitter.how_it_ended}")
    return None


def _why_head_is_down(job: Attempt, reply: JobReply, submitter: Submitter) -> End | None:
    """The dashboard is silent. While others can reach Ray, that is the operator's trouble and not the job's."""
    head, since = job.head, timestamp(reply.failing_since)
    timeout = job.world.config.status_check_timeout_seconds
    if not has_lasted(job.plan, job.now, reply.failing_since, timeout):
        return None
    if head and (head.terminating or head.reason == NODE_NOT_READY):
        message = f"The head pod {head.name} was lost: Ray has not answered since {since}"
        return End(Cause.DISRUPTED, message) if head.reason == NODE_NOT_READY else head_lost(job, message)
    if (head and head.ready) or (submitter.follows and job.same_head):
        return None
    if not has_lasted(job.plan, job.now, _head_unready_since(job), timeout):  # one missed probe is no verdict either
        return None
    message = f"Ray's dashboard has not answered since {since}, and the head is not ready: {reply.error}"
    return End(Cause.RAY_SILENT, message)


def _head_unready_since(job: Attempt) -> float:
    unready = condition(job.cluster.obj if job.cluster else None, HEAD_READY, "False")
    return epoch(unready.get("lastTransitionTime")) or job.now
