"""A pass's part in the accounts: it notes which pods have gone, and stores the ledger.

The ledger rides on each write of the record. It needs a write of its own only for what no object shows any more: once
an attempt's last pod has gone, and once a workload that goes on has lost pods or ended a long idle spell."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from rayop.api import kinds, names
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, deleting
from rayop.reconcile.plan import Write, patch
from rayop.reconcile.world import World
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.life import Life, Observed, Stage, Timeline
from rayop.workload.room import spare_room
from rayop.workload.timelines import timelines
from rayop.workload.usage.ledger import Ledger, annotation, stored_ledger, stored_text
from rayop.workload.usage.meter import Interval, Meter
from rayop.workload.usage.spans import departed, spans_of, stretches
from rayop.workload.waits import has_lasted, why_not_admitted

MAX_BATCH_SECONDS = 30
"""How long pods that have gone wait for those that are still terminating, so that one write has them all."""
MIN_IDLE_SECONDS = 300
"""Less idle time than this is not worth a write of its own."""


class Seen(NamedTuple):
    """What the operator remembers from a workload's last pass."""

    meter: Meter
    text: str
    """The annotation that the meter's ledger was read from."""
    at: float


def last_seen(world: World) -> Seen | None:
    seen: Seen | None = world.last_trusted.get(names.USAGE, ("", None))[1]
    return seen


def first_meter(chain: PluginChain, attempts: Sequence[Timeline], queue: str) -> Meter:
    """From the objects alone, as a new operator and the commands find them."""
    obj = chain.owner
    ledger = stored_ledger(obj, chain.world.signer) or _empty_ledger(obj)
    is_job = obj["kind"] == kinds.RAY_JOB.name
    meter = Meter(ledger, is_job, _queued(attempts), spans_of(chain.pod_indexes), queue)
    return dataclasses.replace(meter, gone=(meter.unseen_departure(chain.world.now),)) if meter.vanished else meter


def meter_of(life: Life, observed: Observed, gang: Gang) -> Meter:
    chain = observed.chain
    world, uid = chain.world, chain.owner["metadata"]["uid"]
    attempts, text, seen = timelines(life, observed), stored_text(chain.owner), last_seen(world)
    if seen and seen.meter.ledger.of == uid:
        meter, text = _next_meter(chain, attempts, gang.queue, seen)
    else:
        meter = first_meter(chain, attempts, gang.queue)
    if observed.stage is Stage.IDLE and observed.suspended and why_not_admitted(gang):
        meter = _held_by_job_queue(meter, attempts[-1].attempt)
    world.last_trusted[names.USAGE] = uid, Seen(meter, text, world.now)
    return meter


def _empty_ledger(obj: Obj) -> Ledger:
    return Ledger(of=obj["metadata"]["uid"], at=int(epoch(obj["metadata"].get("creationTimestamp"))))


def _queued(attempts: Sequence[Timeline]) -> list[Timeline]:
    """A deletion after an attempt has ended is listed as a second ending. The first one stands."""
    first_endings = {timeline.attempt: timeline for timeline in reversed(attempts) if timeline.queued}
    return list(reversed(first_endings.values()))


def _next_meter(chain: PluginChain, attempts: Sequence[Timeline], queue: str, seen: Seen) -> tuple[Meter, str]:
    """If someone has removed, forged or rolled back the annotation, the ledger is the last good one seen."""
    last, text, now = seen.meter, seen.text, int(chain.world.now)
    ledger, gone, spans = last.ledger, last.gone, spans_of(chain.pod_indexes)
    found = None if stored_text(chain.owner) == text else stored_ledger(chain.owner, chain.world.signer)
    if found and found.serial >= ledger.serial:
        ledger, text = found, stored_text(chain.owner)
        if found.at > seen.at + MAX_BATCH_SECONDS:  # another operator has served it since our last pass
            return first_meter(chain, attempts, queue), text
    if spans != last.spans:
        gone += tuple(stretches(departed(last.spans, spans), now))
    queued = _queued(_keeping_earlier_start(attempts, last.timelines))
    spells = (*last.idle_spells, *_ended_spells(last.timelines, queued, now))
    gone = tuple(stretch for stretch in gone if stretch.end > ledger.at)
    spells = tuple(spell for spell in spells if spell[1] > ledger.at)
    return Meter(ledger, last.is_job, queued, spans, queue or last.queue, gone, spells), text


def _held_by_job_queue(meter: Meter, attempt: int) -> Meter:
    """A job queue suspends a workload to make it wait, from when it was made or its last attempt ended."""
    earlier = [timeline for timeline in meter.timelines if timeline.attempt < attempt]
    return dataclasses.replace(meter, timelines=[*earlier, Timeline(attempt, queued=meter.ledger.at)])


def _keeping_earlier_start(attempts: Sequence[Timeline], before: Sequence[Timeline]) -> Sequence[Timeline]:
    """The status dates an attempt only from when its job queue let it go."""
    if before and before[-1].attempt == attempts[-1].attempt:
        return [*attempts[:-1], attempts[-1]._replace(queued=before[-1].queued)]
    return attempts


def _ended_spells(before: Sequence[Timeline], after: Sequence[Timeline], now: int) -> list[Interval]:
    since, current = before[-1].idle_since if before else 0, after[-1].idle_since if after else 0
    return [(since, current or now)] if since and since != current else []


def with_ledger(write: Write, chain: PluginChain, meter: Meter) -> Write:
    """The write of the workload's record, which stores the ledger too."""
    if not (text := _next_text(chain, meter)):
        return write
    meta = write.body["metadata"]
    annotations = {**meta.get("annotations", {}), names.USAGE: text}
    return dataclasses.replace(write, body={**write.body, "metadata": {**meta, "annotations": annotations}})


def ledger_write(chain: PluginChain, meter: Meter) -> Write | None:
    """None unless a restart would lose something."""
    if not _is_due(chain, meter) or not (text := _next_text(chain, meter)):
        return None
    kind, obj = kinds.RAY_JOB if meter.is_job else kinds.RAY_CLUSTER, chain.owner
    return patch(kind, obj, {"metadata": {"annotations": {names.USAGE: text}}}, obj, batch=names.USAGE)


def _is_due(chain: PluginChain, meter: Meter) -> bool:
    seen, now, at = last_seen(chain.world), chain.world.now, meter.ledger.at
    if seen and meter.ledger.serial and seen.text != stored_text(chain.owner):
        return True
    if not meter.holds_anything:
        has_finished_pods = meter.ledger.serial > 0 and any(at < span.ended <= now for span in meter.spans)
        is_over = not meter.timelines or bool(meter.timelines[-1].cause)
        if is_over and (meter.ledger.holding or meter.gone or has_finished_pods):
            return True
    current = meter.timelines[-1] if meter.timelines else Timeline(0)
    if current.ended and current.kept_until <= now:
        return False  # the rest of its pods are about to go
    if sum(end - start for start, end in meter.idle_spells) >= MIN_IDLE_SECONDS:
        return True
    if not (meter.gone or meter.vanished):
        return False
    if not any(group.terminating for pod_index in chain.pod_indexes for group in pod_index.groups.values()):
        return True
    first_departure = min((stretch.end for stretch in meter.gone), default=at)
    return has_lasted(chain.plan, now, first_departure, MAX_BATCH_SECONDS)


def _next_text(chain: PluginChain, meter: Meter) -> str:
    """Empty if there is nothing to store, or nowhere to store it."""
    world, obj = chain.world, chain.owner
    if world.signer is None or deleting(obj):
        return ""
    ledger = meter.as_ledger(world.now)
    text = annotation(world.signer, ledger) if ledger.accounts else ""
    return text if len(text.encode()) <= spare_room(obj, names.USAGE) else ""
