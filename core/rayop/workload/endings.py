"""Why an attempt can end, whose fault that is, and whether it runs again."""

from __future__ import annotations

from enum import Enum, auto
from typing import Literal, NamedTuple


class Cause(Enum):
    SUCCEEDED = auto()
    STOPPED = auto()
    """Someone stopped the job in Ray."""
    PROGRAM_FAILED = auto()
    HEAD_LOST = auto()
    NOT_SUBMITTED = auto()
    NOT_STARTED_IN_TIME = auto()
    DEADLINE = auto()
    RAY_SILENT = auto()
    REJECTED = auto()
    SUSPENDED = auto()
    EVICTED = auto()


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
    Cause.HEAD_LOST: Rule("AppFailed", True, "with retries left"),
    Cause.NOT_SUBMITTED: Rule("SubmissionFailed", True, "with retries left"),
    Cause.NOT_STARTED_IN_TIME: Rule("PreRunningDeadlineExceeded", True, "with retries left"),
    Cause.DEADLINE: Rule("DeadlineExceeded", True, "never"),
    Cause.RAY_SILENT: Rule("JobStatusCheckTimeoutExceeded", True, "never"),
    Cause.REJECTED: Rule("BatchSchedulerRejected", True, "never"),
    Cause.SUSPENDED: Rule("", False, "always"),
    Cause.EVICTED: Rule("Evicted", False, "always"),
}


class End(NamedTuple):
    cause: Cause
    message: str = ""

    @property
    def rule(self) -> Rule:
        return RULES[self.cause]

    def runs_again(self, retries_left: bool) -> bool:
        return self.rule.runs_again == "always" or (self.rule.runs_again == "with retries left" and retries_left)
