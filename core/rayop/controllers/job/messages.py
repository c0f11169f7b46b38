"""What `status.message` says while a RayJob waits."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.controllers.job.attempt import Attempt
from rayop.reconcile.problems import summary
from rayop.reconcile.waits import WaitReason, stable_message


def report_wait(job: Attempt, why: WaitReason | None, otherwise: str = "") -> None:
    """Set the message: the spec's faults, else why the job waits, else `otherwise`."""
    job.plan.summary.waiting = why.reason if why else ""
    if job.problems:
        warn_of_invalid_spec(job)
        job.set_message(invalid_spec_message(job), max_delay=0)
    elif why:
        job.set_message(stable_message(job.stored.message, why.message), max_delay=why.max_delay)
    else:
        job.set_message(otherwise)


def warn_of_invalid_spec(job: Attempt) -> None:
    job.plan.warn(job.obj, "InvalidRayJobSpec", summary(job.problems))


def invalid_spec_message(job: Attempt) -> str:
    return f"the spec is invalid: {summary(job.problems)}"


@dataclass(frozen=True)
class TeardownMessage:
    """The message of a job that is Suspending or Retrying.

    The status has no other field for the cause, so it is read back from the message, and this is a stored format."""

    SEPARATOR = " Waiting for "

    cause: str
    """Why the attempt ended."""
    awaited: str | None = None
    """What the teardown waits for, once it has said so."""

    @classmethod
    def parse(cls, message: str) -> TeardownMessage:
        cause, separator, awaited = message.partition(cls.SEPARATOR)
        return cls(cause, awaited if separator else None)

    def __str__(self) -> str:
        return self.cause if self.awaited is None else f"{self.cause}{self.SEPARATOR}{self.awaited}"
