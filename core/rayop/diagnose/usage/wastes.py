"""The largest amounts that did no work, and what to do about each."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.workload.usage.ledger import Use

ADVICE = {
    Use.STARTING: (
        "while it started",
        "Pre-pull an image that has the dependencies, and use a gang scheduler so that no pod waits for the others",
    ),
    Use.FAILED: (
        "in attempts that failed",
        f"See why with `rayop explain`. {names.NO_RETRY_EXIT_CODES} stops the retries of an error that repeats",
    ),
    Use.INTERRUPTED: (
        "in attempts that were interrupted",
        "The work since the last checkpoint was lost. Save one on SIGTERM, or give the job a higher priority",
    ),
    Use.STALLED: ("in attempts that stalled", f"See where it hung with `rayop logs`, and lower {names.STALL}"),
    Use.STOPPING: (
        "while it stopped",
        "Let the program exit on SIGTERM or lower terminationGracePeriodSeconds, and look for pods on dead nodes",
    ),
    Use.IDLE: ("with nothing to run", f"Lower {names.IDLE_LIMIT}, so that it is suspended sooner"),
}
KEPT_CLUSTER = (
    "in a cluster that was kept after its job",
    "Set shutdownAfterJobFinishes: true, with a short ttlSecondsAfterFinished",
)


def describe_waste(kind: str, use: Use) -> tuple[str, str]:
    """Where it went, and the advice."""
    return KEPT_CLUSTER if use is Use.IDLE and kind == kinds.RAY_JOB.name else ADVICE[use]
