"""Reads a workload's accounts at any moment: its ledger, and all that its pods have held since."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rayop.cache.pod import DEFAULT_GRACE_SECONDS
from rayop.kube.quantity import Resources
from rayop.workload.endings import RULES, Cause
from rayop.workload.life import Timeline
from rayop.workload.usage.ledger import LAST_SECOND, Account, Ledger, Use, added, shortened
from rayop.workload.usage.spans import Spans, Stretch, held_between, stretches, total_size

PHASE_LAG_SECONDS = 10
"""How long after its containers have ended a pod may still be seen to run."""
Interval = tuple[float, float]


@dataclass(frozen=True)
class Meter:
    ledger: Ledger
    is_job: bool
    timelines: Sequence[Timeline]
    """Of the attempts that have been queued, oldest first."""
    spans: Spans
    """Of the pods that exist."""
    queue: str = ""
    gone: tuple[Stretch, ...] = ()
    """What the pods held that have gone since the ledger's moment."""
    idle_spells: tuple[Interval, ...] = ()
    """Those that have ended since the ledger's moment."""

    @property
    def holds_anything(self) -> bool:
        return any(not span.ended for span in self.spans)

    @property
    def vanished(self) -> Resources:
        """What was held at the ledger's moment by pods that no longer exist."""
        if not self.ledger.holding:
            return Resources()
        at = self.ledger.at
        found = total_size(self.spans, lambda span: span.placed <= at <= (span.ended or at) + PHASE_LAG_SECONDS)
        missing = Resources(self.ledger.holding) - found
        return Resources({resource: amount for resource, amount in missing.items() if amount.milli > 0})

    def unseen_departure(self, now: float) -> Stretch:
        """Of the `vanished` pods, if no one saw them go. Those of an attempt that has ended had their grace period."""
        at, last = self.ledger.at, self.timelines[-1] if self.timelines else Timeline(0)
        stopping_since = max(last.ended, last.kept_until, at) if last.ended else math.inf
        return Stretch(self.vanished, at, min(now, stopping_since + DEFAULT_GRACE_SECONDS))

    def read(self, until: float) -> list[Account]:
        """Oldest first. They go at least as far as the ledger."""
        until = max(int(until), self.ledger.at)
        held = [*self.gone, *stretches(self.spans, until)]
        accounts = {account.attempt: account for account in self.ledger.accounts}
        open_from = max(accounts, default=0)
        timelines = [timeline for timeline in self.timelines if timeline.attempt >= open_from]
        handovers = [min(max(timeline.queued, self.ledger.at), until) for timeline in timelines[1:]]
        for timeline, period in zip(timelines, itertools.pairwise([self.ledger.at, *handovers, until]), strict=False):
            stored = accounts.get(timeline.attempt)
            own = held if timeline is timelines[-1] else [each for each in held if each.start < period[1]]
            account = self._extended(stored or Account(attempt=timeline.attempt), timeline, own, period)
            ran_before_any_ledger = not (stored or account.placed) and timeline.started and timeline.cause
            if not ran_before_any_ledger:
                accounts[timeline.attempt] = account
        return list(accounts.values())

    def as_ledger(self, now: float) -> Ledger:
        """The next one to store."""
        at = max(int(now), self.ledger.at)
        return self.ledger.replace(
            serial=self.ledger.serial + 1,
            at=at,
            holding=total_size(self.spans, lambda span: span.placed <= at and not span.ended).as_json(),
            accounts=shortened(self.read(now)),
        )

    def _extended(self, account: Account, timeline: Timeline, held: Sequence[Stretch], period: Interval) -> Account:
        start, end = period
        held = [stretch for stretch in held if stretch.start <= end and (stretch.end > start or stretch.start >= start)]
        queued = account.queued or _seconds(timeline.queued)
        started = account.started or _seconds(timeline.started or timeline.running_since)
        ended, cause = account.ended or _seconds(timeline.ended), account.cause or timeline.cause
        placed = account.placed or min((int(max(stretch.start, start)) for stretch in held), default=0)
        last = max([account.last, *(int(min(stretch.end, end)) for stretch in held if stretch.end > start)])
        parts = [account.held]
        for use, begins, ends in self._uses(started, ended, timeline) if held else ():
            parts.append({use.value: held_between(held, max(begins, start), min(ends, end))})
        total = added(parts)
        if self.is_job and cause and Use.RUNNING in total:
            running = {outcome(cause).value: total.pop(Use.RUNNING)}
            total = added([total, running])
        return account.replace(
            queue=account.queue or self.queue,
            queued=queued,
            placed=placed,
            started=started,
            ended=ended,
            kept=int(min(timeline.kept_until, last)) if ended else 0,
            last=last,
            cause=cause,
            waited=max(0, int(min(placed or started or ended or end, end)) - queued),
            held=total,
        )

    def _uses(self, started: float, ended: float, timeline: Timeline) -> Iterator[tuple[Use, float, float]]:
        """Each moment is in just one, even if Ray's clock and ours disagree."""
        ended = ended or math.inf
        moment = min(started or ended, ended)
        yield Use.STARTING, 0, moment
        current_spell = [(timeline.idle_since, ended)] if timeline.idle_since else []
        for spell in (*self.idle_spells, *current_spell):
            begins, ends = (min(max(edge, moment), ended) for edge in spell)
            yield Use.RUNNING, moment, begins
            yield Use.IDLE, begins, ends
            moment = max(begins, ends)
        yield Use.RUNNING, moment, ended
        yield Use.IDLE, ended, timeline.kept_until
        yield Use.STOPPING, max(ended, timeline.kept_until), math.inf


def _seconds(time: float) -> int:
    """A tenant can edit a job's history, and no time of theirs may make the ledger unreadable."""
    return int(min(max(time, 0), LAST_SECOND))


def outcome(cause: str) -> Use:
    """What the running time of a job's attempt came to."""
    if cause in (Use.SUCCEEDED, Use.STALLED):
        return Use(cause)
    is_failure = cause in RULES and RULES[Cause(cause)].is_failure and cause != Cause.COUNTED_INTERRUPTION
    return Use.FAILED if is_failure else Use.INTERRUPTED
