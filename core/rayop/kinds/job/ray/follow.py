"""Follows a job in Ray, and ends the attempt when the job has ended or can no longer run.

Before an attempt is ended for any other cause, Ray or the submitter gets the chance to say that the job has ended."""

from __future__ import annotations

import dataclasses

from rayop.api import names
from rayop.cache.pod import NODE_NOT_READY
from rayop.kinds.cluster.status import HEAD_READY
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.ownership import current_run
from rayop.kinds.job.ray.polls import JOB_POLL, JobReply
from rayop.kinds.job.ray.requests import how_head_was_lost, is_polling, last_reply, poll_ray
from rayop.kinds.job.spec import RAY_ENDED, Mode, State
from rayop.kinds.job.states.interruptions import interrupt_if_due
from rayop.kinds.job.submitter.end import is_succeeding, running_submitter_pods, stop_submitter_pods
from rayop.kinds.job.submitter.render import submission
from rayop.kinds.job.submitter.script import RAY_STATUS_PREFIX
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import condition, dig, job_ended
from rayop.plugin.answers import Verdict
from rayop.workload.admit.gang import Gang

MAX_CLOCK_SKEW_SECONDS = 5
"""An end time further in the future than this shows that the head's clock is ahead of ours."""
SUBMITTER_JOB_END_SECONDS = 30
"""How long after a job's end its submitter's Job is awaited, once the log has been copied."""


def copy_reply_to_status(job: Attempt) -> None:
    reply, status = last_reply(job), job.status
    if reply is None or status.ended_in_ray:
        return
    if not reply.error:
        status.job_status_check_failure_start_time = ""
    elif not status.job_status_check_failure_start_time:
        status.job_status_check_failure_start_time = timestamp(reply.failing_since)
    if not reply.status:
        return
    status.job_status = reply.status
    status.message = reply.message
    if status.ended_in_ray:
        status.set_ray_times(reply.started, reply.ended or job.now)
        # The shell keeps a reply only while its poll stands, and this one is not stored yet.
        job.plan.polls[JOB_POLL] = dataclasses.replace(reply.request, action="follow", body=None)
    else:
        status.set_ray_times(reply.started, reply.ended)


def finish_after_submitter(job: Attempt, gang: Gang, interrupted: bool) -> None:
    """The job has ended in Ray. Finish it, once the submitter has had time to copy the end of the log."""
    grace = job.world.config.submitter_grace_seconds
    if job.submitter_ended:
        grace = min(grace, SUBMITTER_JOB_END_SECONDS)
    deadline = job.status.ray_end + grace
    if not interrupted and job.now < deadline and _should_await_submitter(job):
        job.plan.wake(deadline)
    elif not _save_log_from_queue(job, gang):
        _finish(job)


def _save_log_from_queue(job: Attempt, gang: Gang) -> bool:
    """A job queue suspends a finished job's submitter, which deletes a pod that still runs. So stop that one first.

    Returns whether the job must wait for it."""
    if not job.record.admission or job.spec.suspend or gang.verdict is Verdict.EVICT:
        return False
    return not any(map(is_succeeding, job.current_submitter_pods)) and stop_submitter_pods(job)


def _should_await_submitter(job: Attempt) -> bool:
    if job.status.ray_end > job.now + MAX_CLOCK_SKEW_SECONDS or how_head_was_lost(job):
        return False
    # A job queue suspends the children of a finished job, so under one the Job itself must end first.
    if job.record.admission and job.submitter and not job_ended(job.submitter):
        return True
    # Whoever looks into a failure reads the Job, to tell the submitter's fault from the program's.
    if job.status.job_status == "FAILED" and any(map(is_succeeding, job.current_submitter_pods)):
        return job.submitter is not None and not job_ended(job.submitter)
    return not job.submitter_ended


def _finish(job: Attempt) -> None:
    job.status.job_status_check_failure_start_time = ""
    if job.status.job_status == "FAILED":
        job.fail("AppFailed", job.status.message)
    else:
        job.complete()


def follow_job(job: Attempt, gang: Gang, interrupted: bool) -> None:
    """The job is not known to have ended. Poll Ray, and end the attempt if it cannot go on."""
    loss = how_head_was_lost(job)
    if job.head and job.head.lost_at and job.now < job.head.lost_at:
        job.plan.wake(job.head.lost_at)
    reply = None
    if not loss:
        reply = _submit_or_poll(job, interrupted)
        if reply is None and is_polling(job):
            return  # Ray has yet to reply
    ray_knows_job = reply is not None and reply.known
    if not ray_knows_job and not (reply and reply.taken) and (result := _result_seen_by_submitter(job)):
        job.status.job_status = result
        job.status.message = f"The submitter saw the job end as {result}"
        _finish(job)
    elif interrupted:
        if not _save_log_from_queue(job, gang):
            interrupt_if_due(job, gang)
    elif loss:
        job.fail("AppFailed", f"{loss}, and Ray's record of the job with it")
    elif reply:
        _fail_if_hopeless(job, reply)


def _submit_or_poll(job: Attempt, interrupted: bool) -> JobReply | None:
    trigger = _poll_trigger(job, interrupted)
    awaits_submission = job.mode == Mode.HTTP and not job.status.job_status
    if awaits_submission and job.same_head and not interrupted and not job.problems:
        return poll_ray(job, "submit", trigger, submission(job.spec, current_run(job)))
    return poll_ray(job, "follow", trigger)


def _poll_trigger(job: Attempt, interrupted: bool) -> str:
    """Everything whose change makes an earlier reply too old to end the attempt on."""
    submitter = ""
    if job.mode == Mode.JOB:
        # A submitter not yet made has "ended" too. A reply from then must not pass for one from after its real end.
        submitter = dig(job.submitter, "metadata.uid", job.state.value)
    head = (job.head.uid, job.head.restarts) if job.head else None
    return f"{submitter} {job.submitter_ended} {interrupted} {head}"


def _result_seen_by_submitter(job: Attempt) -> str:
    """How the job ended in Ray, if the submitter left that in its termination message."""
    if job.mode == Mode.SIDECAR and job.head:
        exits = [job.head.sidecar_exit]
    else:
        exits = [pod.exit for pod in job.current_submitter_pods]
    for ended in filter(None, exits):
        for result in RAY_ENDED:
            if ended.message == RAY_STATUS_PREFIX + result:
                return result
    return ""


def _fail_if_hopeless(job: Attempt, reply: JobReply) -> None:
    """Fail the attempt if the reply shows that no result will come."""
    if reply.refused:
        job.fail("SubmissionFailed", f"Ray refused the job: {reply.refused}")
    elif reply.error:
        _fail_if_head_is_down(job, reply)
    elif reply.known:
        return
    elif reply.taken and not job.status.job_status:
        job.fail("SubmissionFailed", f"Ray already has a job with the id {job.status.job_id!r}: set another jobId")
    elif job.status.job_status or not job.same_head:
        job.fail("AppFailed", f"Ray no longer knows job {job.status.job_id!r}, so its result is lost")
    elif _submitter_came_and_went(job):
        job.fail("SubmissionFailed", f"The submitter ended before Ray had the job: {_how_submitter_ended(job)}")


def _fail_if_head_is_down(job: Attempt, reply: JobReply) -> None:
    """The dashboard is silent. While others can reach Ray, that is the operator's trouble and not the job's."""
    head, since = job.head, timestamp(reply.failing_since)
    timeout = job.world.config.status_check_timeout_seconds
    if job.now < reply.failing_since + timeout:
        job.plan.wake(reply.failing_since + timeout)
    elif head and (head.terminating or head.reason == NODE_NOT_READY):
        # Unlike a dashboard that hangs, this is a lost head, so the job may be retried.
        job.fail("AppFailed", f"The head pod {head.name} was lost: Ray has not answered since {since}")
    elif not (head and head.ready) and not _submitter_follows(job):
        deadline = _head_unready_since(job) + timeout  # one missed probe is no verdict either
        if job.now < deadline:
            job.plan.wake(deadline)
        else:
            message = f"Ray's dashboard has not answered since {since}, and the head is not ready: {reply.error}"
            job.fail("JobStatusCheckTimeoutExceeded", message)


def _submitter_follows(job: Attempt) -> bool:
    if job.submitter_ended or not job.same_head:
        return False
    return job.mode == Mode.SIDECAR or bool(running_submitter_pods(job))


def _head_unready_since(job: Attempt) -> float:
    unready = condition(job.cluster.obj if job.cluster else None, HEAD_READY, "False")
    return epoch(unready.get("lastTransitionTime")) or job.now


def _submitter_came_and_went(job: Attempt) -> bool:
    if job.mode == Mode.SIDECAR:
        return job.submitter_ended
    if job.mode == Mode.JOB:
        was_made = job.submitter is not None or job.state == State.RUNNING
        return was_made and job.submitter_ended
    return False


def _how_submitter_ended(job: Attempt) -> str:
    if job.mode == Mode.SIDECAR:
        head = job.head
        assert head is not None  # the caller has seen that it is the same head
        code = head.sidecar_exit.code if head.sidecar_exit else "?"
        return f"it exited with code {code}; see `kubectl logs {head.name} -c {names.SUBMITTER}`"
    if job.submitter is None:
        return "its Job was deleted"
    cause = condition(job.submitter, "Failed").get("message", "it exited")
    return f"{cause}; see `kubectl logs job/{job.submitter['metadata']['name']}`"
