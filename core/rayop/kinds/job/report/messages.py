"""What `status.message` says while a RayJob waits."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.reconcile.problems import summary
from rayop.workload.waits import WaitReason, note_wait


def report_wait(job: Attempt, why: WaitReason | None, otherwise: str = "") -> None:
    """Set the message: the spec's faults, else why the job waits, else `otherwise`."""
    note_wait(job.plan, why)
    if job.problems:
        warn_of_invalid_spec(job)
        job.set_message(invalid_spec_message(job), max_delay=0)
    elif why:
        job.set_message(why.message, max_delay=why.max_delay)
    else:
        job.set_message(otherwise)


def warn_of_invalid_spec(job: Attempt) -> None:
    job.plan.warn(job.obj, "InvalidRayJobSpec", summary(job.problems))


def invalid_spec_message(job: Attempt) -> str:
    return f"the spec is invalid: {summary(job.problems)}"
