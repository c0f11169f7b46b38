"""When a workload leaves its stage. One function for each."""

from __future__ import annotations

from rayop.api import names
from rayop.plugin.answers import Verdict
from rayop.plugin.workload import Workload
from rayop.workload.admit.gang import Gang
from rayop.workload.endings import Cause, End, restart_at
from rayop.workload.life import LIVE, Life, Observed, Progress, Stage, Transition
from rayop.workload.notice import notice_seconds
from rayop.workload.waits import has_lasted

RELEASE_TIMEOUT_SECONDS = 300
"""At least how long a deletion waits for Ray, pods and plugins before it leaves the rest to the garbage collector."""


def interruption(life: Life, observed: Observed, gang: Gang) -> End | None:
    """What ends a live attempt from outside: its owner, a plugin, or a deadline."""
    if observed.stage not in LIVE:
        return None
    if observed.suspended:
        return End(Cause.SUSPENDED)
    if gang.verdict is Verdict.EVICT:
        return End(Cause.EVICTED if gang.holder else Cause.DISRUPTED, gang.reason)
    for deadline in life.deadlines():
        if gang.chain.world.now >= deadline.at:
            return deadline.end
        gang.chain.plan.wake(deadline.at)
    return None


def transition(observed: Observed, gang: Gang, progress: Progress, interrupted: End | None) -> Transition | None:
    if observed.stage is Stage.IDLE:
        return _from_idle(observed)
    if observed.stage in LIVE:
        return _from_live(observed, progress, interrupted)
    if observed.stage is Stage.RESETTING:
        return None if progress.awaited or _is_pausing(observed) else Transition(Stage.STARTING)
    if observed.stage is Stage.STOPPING:
        return _from_stopping(observed, gang, progress)
    if observed.stage is Stage.DELETING:
        return _from_deleting(observed, gang, progress)
    return None


def wants_to_run(observed: Observed) -> bool:
    return not observed.suspended and not observed.invalid


def is_orphaning(observed: Observed) -> bool:
    """It is being deleted, and its pods and their gang are to stay."""
    return "orphan" in observed.chain.owner["metadata"].get("finalizers", ())


def release_timeout(workload: Workload) -> int:
    return max(RELEASE_TIMEOUT_SECONDS, 3 * notice_seconds(workload))  # for the notice, the head and a release


def _from_idle(observed: Observed) -> Transition | None:
    may_start = wants_to_run(observed) and observed.remains.is_clear and not _is_pausing(observed)
    return Transition(Stage.STARTING) if may_start else None


def _is_pausing(observed: Observed) -> bool:
    chain = observed.chain
    return not has_lasted(chain.plan, chain.world.now, restart_at(chain.record.history), 0)


def _from_live(observed: Observed, progress: Progress, interrupted: End | None) -> Transition | None:
    if progress.awaited:
        return None
    if progress.reached:
        return Transition(progress.reached)
    if end := progress.verdict or interrupted or progress.failure:
        if observed.counts_interruptions and end.rule.runs_again == "always":
            message = f"{end.message or 'It was suspended'}. That is a failure, by {names.INTERRUPTIONS_COUNT}"
            end = End(Cause.COUNTED_INTERRUPTION, message)
        return Transition(Stage.STOPPING if end.runs_again(observed.retries_left) else Stage.FINISHED, end)
    return None


def _from_stopping(observed: Observed, gang: Gang, progress: Progress) -> Transition | None:
    """Only once every pod is gone and the gang released, so that attempts never overlap."""
    if not observed.remains.is_clear or progress.awaited or not gang.settled:
        return None
    retries_at_once = observed.remains.how == "retrying" and wants_to_run(observed)
    return Transition(Stage.STARTING if retries_at_once else Stage.IDLE)


def _from_deleting(observed: Observed, gang: Gang, progress: Progress) -> Transition | None:
    chain = observed.chain
    timeout = release_timeout(chain.workload)
    deadline = chain.world.deadline("release", timeout)
    if chain.world.now >= deadline:
        message = f"Gave up after {timeout} s of waiting for Ray to stop, or for pods and plugins"
        chain.plan.warn(chain.owner, "DeletionTimedOut", message)
        return Transition(Stage.RELEASED)
    chain.plan.wake(deadline)
    holds_share = observed.remains.pods > 0 and (gang.keeps_objects or chain.needs_finalizer)
    must_stay = progress.awaited or holds_share or not gang.settled
    return None if must_stay and not is_orphaning(observed) else Transition(Stage.RELEASED)
