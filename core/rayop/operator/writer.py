"""The one place that writes to the API server on a workload's behalf, and backs off from what keeps failing."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import structlog

from rayop.api import kinds
from rayop.cache.store import Name
from rayop.kube.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, deleting, version
from rayop.operator.cache import Cache
from rayop.reconcile.plan import Failure, Notice, Plan, Write

log = structlog.get_logger()
AT_ONCE = 12
"""Writes in flight for one workload, so that a huge cluster leaves room for a small job."""
IN_NAMESPACE = 48
"""Well below the client's bound, so that a webhook that hangs in one namespace stalls no other."""
LONGEST_BACKOFF = 60
QUIET_CONFLICTS = 3
PATIENCE_UNDER_LOAD = 5
Slot = tuple[str, ...]


@dataclass
class Setback:
    tries: int = 0
    retry_at: float = 0
    failure: Failure | None = None


@dataclass
class Ledger:
    """What the shell remembers of one workload's writes. Losing it costs only a retry made sooner."""

    setbacks: dict[Slot, Setback] = field(default_factory=dict)
    wanted_since: dict[Slot, float] = field(default_factory=dict)
    doubts: set[tuple[Kind, Name]] = field(default_factory=set)
    """Objects to look up before the next decision, since a write to them may or may not have happened."""

    @property
    def failures(self) -> list[Failure]:
        return [setback.failure for setback in self.setbacks.values() if setback.failure]


@dataclass
class Outcome:
    notices: dict[Notice, None] = field(default_factory=dict)
    again_in: float | None = None

    def again(self, seconds: float) -> None:
        self.again_in = seconds if self.again_in is None else min(self.again_in, seconds)


class Writer:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client, self._cache = client, cache
        self._lanes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def settle_doubts(self, ledger: Ledger) -> None:
        """Raises ApiError if the server still cannot say."""
        for doubt in list(ledger.doubts):
            try:
                await self._cache.refresh(*doubt)
            except ApiError as error:
                # A plugin's object has a fixed name, so writing it again is safe, and the workload need not freeze.
                if doubt[0] in kinds.WATCHED or not error.status:
                    raise
            ledger.doubts.discard(doubt)

    async def apply(self, plan: Plan, ledger: Ledger, busy: bool) -> Outcome:
        outcome, slots = Outcome(), {write.slot for write in plan.writes}
        for slot in ledger.setbacks.keys() - slots:
            if ledger.setbacks.pop(slot).failure:
                outcome.again(0)  # the status still tells of it
        ledger.wanted_since = {slot: at for slot, at in ledger.wanted_since.items() if slot in slots}
        aside = [write for write in plan.aside if self._due(write, ledger, outcome, busy)]
        if aside and plan.stages:
            await asyncio.gather(self._together(aside, ledger, outcome), self._in_order(plan.stages, ledger, outcome))
        else:
            await self._in_order(plan.stages or [aside], ledger, outcome)
        return outcome

    @staticmethod
    def _due(write: Write, ledger: Ledger, outcome: Outcome, busy: bool) -> bool:
        if not write.within:
            return True
        waited = time.monotonic() - ledger.wanted_since.setdefault(write.slot, time.monotonic())
        if waited >= write.within * (PATIENCE_UNDER_LOAD if busy else 1) - 0.01:
            return True
        outcome.again(write.within - waited % write.within)
        return False

    async def _in_order(self, stages: list[list[Write]], ledger: Ledger, outcome: Outcome) -> None:
        for stage in stages:
            if not await self._together(stage, ledger, outcome):
                return

    async def _together(self, writes: list[Write], ledger: Ledger, outcome: Outcome) -> bool:
        """Whether all succeeded."""

        async def drain(line: Iterator[Write]) -> bool:
            return all([await self._try(write, ledger, outcome) for write in line])

        line = iter(writes)
        if len(writes) < 2:
            return await drain(line)
        return all(await asyncio.gather(*(drain(line) for _ in range(min(AT_ONCE, len(writes))))))

    async def _try(self, write: Write, ledger: Ledger, outcome: Outcome) -> bool:
        setback = ledger.setbacks.get(write.slot)
        if setback and (left := setback.retry_at - time.monotonic()) > 0.01:
            outcome.again(left)
            return False
        began = time.monotonic()
        try:
            async with self._lane(write.owner.namespace):
                changed = await self._send(write)
        except ApiError as error:
            if not (write.may_exist and error.reason == "AlreadyExists"):
                self._set_back(write, error, ledger, outcome, began)
                return False
            changed = False
        ledger.wanted_since.pop(write.slot, None)
        if (setback := ledger.setbacks.get(write.slot)) and setback.retry_at <= began + 0.01:
            del ledger.setbacks[write.slot]
            outcome.again(0)
        if write.done and changed:
            outcome.notices[write.done] = None
        return True

    def _lane(self, namespace: str) -> asyncio.Semaphore:
        return self._lanes.get(namespace) or self._lanes.setdefault(namespace, asyncio.Semaphore(IN_NAMESPACE))

    async def _send(self, write: Write) -> bool:
        kind, name = write.kind, (write.owner.namespace, write.name)
        if write.verb == "delete":
            try:
                await self._client.call("DELETE", kind.path(*name), write.body, metadata_only=True)
            except ApiError as error:
                if error.status != 404:
                    raise
                await self._cache.refresh(kind, name)
                return False
            self._cache.deleted(kind, name, write.body["preconditions"]["uid"])
        elif write.verb == "create":
            slim = kind is kinds.POD or kind is kinds.SECRET
            reply = await self._client.call("POST", kind.path(name[0]), write.body, metadata_only=slim)
            self._cache.absorb(kind, {**write.body, "metadata": reply["metadata"]} if slim else reply)
        else:
            path = kind.path(*name) + ("/status" if write.verb == "status" else "")
            reply = await self._client.call("PATCH", path, write.body)
            _check_effect(write, reply)
            self._cache.absorb(kind, reply)
        return True

    def _set_back(self, write: Write, error: ApiError, ledger: Ledger, outcome: Outcome, began: float) -> None:
        stale = error.status == 409 or (error.status == 404 and write.verb != "create")
        if stale or error.uncertain:
            ledger.doubts.add((write.kind, (write.owner.namespace, write.name)))
        setback = ledger.setbacks.setdefault(write.slot, Setback())
        if setback.retry_at > began + 0.01:
            return  # another of its batch has just failed
        setback.tries += 1
        if stale and setback.tries <= QUIET_CONFLICTS:
            outcome.again(0)
            return
        pause = min(0.25 * 2 ** min(setback.tries - 1, 10), LONGEST_BACKOFF) * random.uniform(0.8, 1)
        setback.retry_at = time.monotonic() + pause
        outcome.again(pause if setback.failure else 0)  # the first time, at once: the status has to say so
        setback.failure = (
            setback.failure if _same(setback.failure, write, error) else Failure(write, error.message[:2000])
        )
        owner = write.owner
        target = str(write)
        log.warning(
            "write failed", owner=f"{owner.kind} {owner.namespace}/{owner.name}", write=target, error=error.message
        )
        if setback.failure and setback.failure.write is write:
            outcome.notices[Notice(owner, write.failure_reason, f"Cannot {target}: {error.message}", warning=True)] = (
                None
            )


def _same(failure: Failure | None, write: Write, error: ApiError) -> bool:
    """Each try at a pod has a new name, which the refusal quotes."""
    return failure is not None and failure.message == error.message[:2000].replace(write.name, failure.write.name)


def _check_effect(write: Write, reply: Obj) -> None:
    """A patch that changes nothing would be decided again, for ever."""
    if version(reply) == version(write.body) and not deleting(reply):  # its last finalizer went, and it too
        raise ApiError(422, "the API server dropped the change: a webhook undid it, or the CRD lacks the field")
