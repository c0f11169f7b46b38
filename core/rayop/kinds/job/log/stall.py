"""Fails an attempt whose driver's log has stopped growing, if the job or the config asks for that."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.log.polls import STALL_POLL, StallReply, StallRequest
from rayop.kinds.job.retry import stall_seconds
from rayop.kube.clock import duration
from rayop.workload.endings import Cause, End


def watch_for_stall(job: Attempt) -> End | None:
    """The time that Ray takes to set a job up does not count."""
    seconds = stall_seconds(job.identity["annotations"], job.world.config.stall_seconds)
    address = job.cluster.dashboard_address if seconds and job.cluster else None
    if address is None or job.status.job_status != "RUNNING":
        return None
    request = StallRequest(subject=job.subject, dashboard=address, job_id=job.job_id, seconds=seconds)
    job.plan.poll(STALL_POLL, request)
    reply = job.world.poll_reply(STALL_POLL, StallReply)
    if reply is None or reply.request != request or not reply.stalled:
        return None
    note = f"Its log has not grown for {duration(seconds)}, so it is taken to hang ({names.STALL})"
    return End(Cause.STALLED, f"{reply.last_lines}\n{note}".lstrip())  # the history keeps a message's end
