"""HTTPMode: the operator submits the job itself."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.modes.base import Mode
from rayop.kinds.job.ray.polls import Ownership
from rayop.kinds.job.ray.requests import current_run
from rayop.kinds.job.submitter.render import submission
from rayop.kube.kinds import Obj


class HttpMode(Mode):
    def submission(self, job: Attempt) -> Obj | None:
        return submission(job.spec, current_run(job))

    def ownership(self, job: Attempt, mark: str) -> Ownership:
        return Ownership(mark, takes_unmarked=True, entrypoint=job.spec.entrypoint)
