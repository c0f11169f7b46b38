"""Why an attempt can end, whose fault that is, and whether it runs again."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Literal, NamedTuple

from rayop.kube.backoff import backoff_seconds
from rayop.workload.record import EndedAttempt

SHORT_RUN_SECONDS = 600
"""An attempt that ran for longer ends a streak of disruptions."""
FIRST_PAUSE_SECONDS = 10
MAX_PAUSE_SECONDS = 300


class Cause(StrEnum):
    """The values are stored."""

    SUCCEEDED = auto()
    STOPPED = auto()
    """Someone stopped the job in Ray."""
    PROGRAM_FAILED = auto()
    EXIT_CODE = auto()
    """The program failed with a code that rules out a retry."""
    STALLED = auto()
    """Its log has stopped growing."""
    HEAD_LOST = auto()
    HEAD_CANNOT_START = auto()
    NOT_SUBMITTED = auto()
    NOT_STARTED_IN_TIME = auto()
    DEADLINE = auto()
    RAY_SILENT = auto()
    REJECTED = auto()
    SUSPENDED = auto()
    EVICTED = auto()
    """By a plugin."""
    DISRUPTED = auto()
    """A drain, a node's shutdown or a preemption took its head or its driver, or broke its gang."""
    WORKER_DISRUPTED = auto()
    """The program died after such a thing took a worker."""
    COUNTED_INTERRUPTION = auto()
    """One of the last four, in a job whose owner has said that they are failures."""


class Rule(NamedTuple):
    reason: str
    """For `status.reason`. KubeRay's API fixes most of these."""
    is_failure: bool
    """It counts against `backoffLimit`."""
    runs_again: Literal["always", "with retries left", "never"]


RULES = {
    Cause.SUCCEEDED: Rule("", False, "never"),
    Cause.STOPPED: Rule("", False, "never"),
    Cause.PROGRAM_FAILED: Rule("AppFailed", True, "with retries left"),
    Cause.STALLED: Rule("Stalled", True, "with retries left"),
    Cause.HEAD_LOST: Rule("AppFailed", True, "with retries left"),
    Cause.EXIT_CODE: Rule("AppFailed", True, "never"),
    Cause.HEAD_CANNOT_START: Rule("AppFailed", True, "with retries left"),
    Cause.COUNTED_INTERRUPTION: Rule("AppFailed", True, "with retries left"),
    Cause.NOT_SUBMITTED: Rule("SubmissionFailed", True, "with retries left"),
    Cause.NOT_STARTED_IN_TIME: Rule("PreRunningDeadlineExceeded", True, "with retries left"),
    Cause.DEADLINE: Rule("DeadlineExceeded", True, "never"),
    Cause.RAY_SILENT: Rule("JobStatusCheckTimeoutExceeded", True, "never"),
    Cause.REJECTED: Rule("BatchSchedulerRejected", True, "never"),
    Cause.SUSPENDED: Rule("", False, "always"),
    Cause.EVICTED: Rule("Evicted", False, "always"),
    Cause.DISRUPTED: Rule("Evicted", False, "always"),
    Cause.WORKER_DISRUPTED: Rule("Evicted", False, "always"),
}


class End(NamedTuple):
    cause: Cause
    message: str = ""

    @property
    def rule(self) -> Rule:
        return RULES[self.cause]

    def runs_again(self, retries_left: bool) -> bool:
        return self.rule.runs_again == "always" or (self.rule.runs_again == "with retries left" and retries_left)


def restart_at(history: Sequence[EndedAttempt]) -> float:
    """When the next attempt may begin. The first disruption costs no time, and then the pause doubles."""
    streak = 0
    for ended in reversed(history):
        was_disrupted = ended.cause in (Cause.DISRUPTED, Cause.WORKER_DISRUPTED)
        ran_for = ended.ended - ended.started if ended.started else 0
        if not was_disrupted or ran_for > SHORT_RUN_SECONDS:
            break
        streak += 1
    if streak < 2:
        return 0
    return history[-1].ended + backoff_seconds(streak - 1, first=FIRST_PAUSE_SECONDS, limit=MAX_PAUSE_SECONDS)
