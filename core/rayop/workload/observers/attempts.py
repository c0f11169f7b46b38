"""The events of a job or a standalone cluster.

Each follows from what is stored, and is put in the outbox before the workload moves on. So a crash can lose none."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kube.kinds import deleting
from rayop.kube.quantity import Resources
from rayop.plugin.events import EventType
from rayop.workload.admit.gang import Gang
from rayop.workload.life import LIVE, Life, Observed, Stage, Timeline
from rayop.workload.observers.dispatch import News, Subject, gather
from rayop.workload.observers.outbox import Entry, Facts, Outbox
from rayop.workload.summary import held_by
from rayop.workload.timelines import timelines
from rayop.workload.usage.ledger import Account
from rayop.workload.usage.meter import Meter
from rayop.workload.waits import why_not_admitted


def news_of(life: Life, observed: Observed, gang: Gang, meter: Meter) -> News:
    chain = observed.chain
    is_job = chain.owner["kind"] == kinds.RAY_JOB.name
    kind, finalizer = (kinds.RAY_JOB, names.JOB_FINALIZER) if is_job else (kinds.RAY_CLUSTER, names.RELEASE_FINALIZER)
    subject = Subject(chain.world, kind, chain.owner, lambda: chain.workload, finalizer)
    return gather(subject, lambda outbox: _with_news(outbox, life, observed, gang, meter))


def _with_news(outbox: Outbox | None, life: Life, observed: Observed, gang: Gang, meter: Meter) -> Outbox | None:
    """An attempt's account is whole once its last pod has gone. A deleted workload cannot wait for that."""
    outbox = _with_new_events(outbox, life, observed, gang, meter)
    is_whole = not meter.holds_anything or deleting(observed.chain.owner)
    return _with_account(outbox, gang, meter) if outbox and is_whole else outbox


def _with_new_events(outbox: Outbox | None, life: Life, observed: Observed, gang: Gang, meter: Meter) -> Outbox | None:
    """A workload that ended before any observer was active is no news, and nor are its earlier attempts."""
    is_over = observed.stage is Stage.FINISHED or deleting(observed.chain.owner)
    if (outbox is None and is_over) or (outbox and outbox.finished):
        return outbox
    *earlier, current = timelines(life, observed)
    if observed.stage is Stage.IDLE and observed.suspended and why_not_admitted(gang):
        current = current._replace(queued=observed.chain.world.now)  # a job queue suspends it to make it wait
    if outbox is None:
        if not current.queued:
            return None
        outbox, earlier = Outbox(), []
    for timeline in earlier:
        if timeline.attempt >= outbox.told.attempt:
            outbox = _with_attempt(outbox, timeline, gang, meter, is_admitted=False)
    outbox = _with_attempt(outbox, current, gang, meter, is_admitted=observed.stage in LIVE and gang.proceeds)
    return _with_finish(outbox, current, gang) if current.is_last else outbox


def _with_attempt(outbox: Outbox, timeline: Timeline, gang: Gang, meter: Meter, is_admitted: bool) -> Outbox:
    now = gang.chain.world.now
    if timeline.queued and (timeline.attempt > outbox.told.attempt or not outbox.told.queued):
        outbox = _with_account(outbox, gang, meter)  # of an attempt that has left its pods to this one
        queued = _in_order(timeline.queued, outbox, now)
        outbox = _add(outbox, gang, "Queued", queued, Facts(attempt=timeline.attempt, queued=queued))
    if outbox.told.ended:
        return outbox
    if (is_admitted or timeline.started) and not outbox.told.admitted:
        admitted = _in_order(timeline.started or now, outbox, now)
        outbox = _add(outbox, gang, "Admitted", admitted, outbox.told.replace(admitted=admitted))
    if timeline.started and not outbox.told.started:
        started = _in_order(timeline.started, outbox, now)
        outbox = _add(outbox, gang, "Started", started, outbox.told.replace(started=started))
    if timeline.cause:
        ended = _in_order(timeline.ended or now, outbox, now)
        facts = outbox.told.replace(ended=ended, cause=timeline.cause)
        outbox = _add(outbox, gang, "AttemptEnded", ended, facts, timeline.message)
    return outbox


def _with_finish(outbox: Outbox, last: Timeline, gang: Gang) -> Outbox:
    ended = _in_order(last.ended, outbox, gang.chain.world.now)
    facts = outbox.told.replace(ended=outbox.told.ended or ended, cause=last.cause)
    return _add(outbox, gang, "Finished", ended, facts, last.message).replace(finished=True)


def _with_account(outbox: Outbox, gang: Gang, meter: Meter) -> Outbox:
    """Of the attempt that was last told of, if that has ended."""
    told, world = outbox.told, gang.chain.world
    if told.accounted or not (told.queued and told.ended):
        return outbox
    accounts = (each for each in meter.read(world.now) if each.attempt == told.attempt)
    account = next(accounts, Account(attempt=told.attempt))
    entry = Entry(
        type="Accounted",
        time=_in_order(account.last, outbox, world.now),
        facts=told.replace(accounted=True),
        held=account.held,
        waited=account.waited,
        to=tuple(world.plugins.observers),
    )
    return outbox.with_entry(entry)


def _in_order(time: float, outbox: Outbox, now: float) -> int:
    """Ray's clock, the API server's and ours may differ, and no event is dated before the last, or after now."""
    told = outbox.told
    return max(int(min(time, now)), told.queued, told.admitted, told.started, told.ended)


def _add(outbox: Outbox, gang: Gang, event_type: EventType, time: int, facts: Facts, message: str = "") -> Outbox:
    if facts.admitted and event_type != "Finished":
        facts = facts.replace(resources=(Resources(facts.resources) | held_by(gang.workload)).as_json())
    observers = tuple(gang.chain.world.plugins.observers)
    return outbox.with_entry(Entry(type=event_type, time=time, facts=facts, message=message, to=observers))
