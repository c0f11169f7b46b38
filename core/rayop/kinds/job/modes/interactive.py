"""InteractiveMode: the user submits the job, and then writes its id into the spec."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.modes.base import Mode
from rayop.kinds.job.spec import State
from rayop.workload.admit.gang import Gang
from rayop.workload.life import Progress, Stage
from rayop.workload.waits import WaitReason

RAY_WAIT_DELAY_SECONDS = 5
"""How long the status waits to say that Ray lacks the job, in case the user is about to submit it."""


class InteractiveMode(Mode):
    def new_job_id(self, job: Attempt) -> str:
        return ""

    def progress_when_interrupted(self, job: Attempt, gang: Gang) -> Progress:
        return Progress(reached=Stage.RUNNING) if job.state == State.WAITING and job.spec.job_id else Progress()

    def send(self, job: Attempt) -> Progress:
        if job.state != State.WAITING:
            return Progress(reached=Stage.READY)
        if job.spec.job_id:
            return Progress(reached=Stage.RUNNING)
        # It has no reason, since the job waits for nothing that an operator could see to.
        return Progress(why=WaitReason("", "waiting for you to submit a job to Ray and set spec.jobId", max_delay=0))

    def job_id(self, job: Attempt) -> str:
        return job.stored.job_id if job.state == State.RUNNING else job.spec.job_id

    def takes_any_head(self, job: Attempt) -> bool:
        return job.running and not job.status.job_status

    def why_not_submitted(self, job: Attempt) -> WaitReason | None:
        if job.reply is None or job.reply.known is not False:
            return None
        return WaitReason("Blocked", f"waiting for job {job.job_id!r} to be submitted to Ray", RAY_WAIT_DELAY_SECONDS)
