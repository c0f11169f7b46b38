"""One workload's accounts as the objects show them, and the part of them that falls in a period."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rayop.diagnose.subject import Subject
from rayop.kinds.cluster.timeline import timeline
from rayop.kinds.job.report.timelines import timelines
from rayop.kube.kinds import dig
from rayop.workload.usage.bookkeeping import first_meter
from rayop.workload.usage.ledger import Account, Held, Use, added
from rayop.workload.usage.meter import Meter, outcome

Part = tuple[Use, int, int]
"""A use, and from when until when it lasted."""


def meter_of(subject: Subject) -> Meter | None:
    """None for a job whose pods had all gone before any ledger was kept."""
    if subject.job:
        attempts = timelines(subject.job)
    else:
        assert subject.cluster is not None
        attempts = [timeline(subject.cluster)]
    meter = first_meter(subject.chain, attempts, dig(subject.obj, "status.queue", ""))
    return None if subject.finished and not (meter.ledger.accounts or meter.holds_anything) else meter


def parts(account: Account, is_job: bool) -> Iterator[Part]:
    """What the attempt held its pods for, in order of time. A cluster's idle spells lie within its running."""
    ended = account.ended or account.last
    edges = [account.placed, account.started or ended, ended, max(ended, account.kept), account.last]
    edges = [min(max(edge, account.placed), account.last) for edge in edges]
    running = outcome(account.cause) if is_job and account.cause else Use.RUNNING
    for use, start, end in zip((Use.STARTING, running, Use.IDLE, Use.STOPPING), edges, edges[1:], strict=False):
        if end > start:
            yield use, start, end


def held_since(meter: Meter, accounts: Sequence[Account], since: float) -> Held:
    """`accounts` are the meter's until now."""
    if all(account.placed >= since for account in accounts if account.placed):
        return added(account.held for account in accounts)
    earlier = meter.read(since)  # it goes at least as far as the ledger
    moment = max(since, meter.ledger.at)
    stored = (_stored_since(account, since, meter.is_job) for account in earlier if since < moment)
    total = added([*(account.held for account in accounts), *(_times(each.held, -1) for each in earlier), *stored])
    return added([total])  # without what has cancelled out


def _stored_since(account: Account, since: float, is_job: bool) -> Held:
    """The ledger has only sums, so each is taken to have grown evenly while its use lasted."""
    whole = account.placed, account.last
    lasted = {} if account.merged else {use.value: (start, end) for use, start, end in parts(account, is_job)}
    return added(
        _times({use: amounts}, _share_after(since, *lasted.get(use, whole))) for use, amounts in account.held.items()
    )


def waited_since(accounts: Sequence[Account], since: float) -> float:
    return sum(
        account.waited * _share_after(since, account.queued, account.queued + account.waited) for account in accounts
    )


def _share_after(moment: float, start: float, end: float) -> float:
    if moment <= start:
        return 1
    return (end - moment) / (end - start) if moment < end else 0


def _times(held: Held, factor: float) -> Held:
    return {use: {name: amount * factor for name, amount in amounts.items()} for use, amounts in held.items()}
