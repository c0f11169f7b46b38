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
from rayop.reconcile.plan import Event, Failure, Plan, Write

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
class Backoff:
    tries: int = 0
    retry_at: float = 0
    failure: Failure | None = None


@dataclass
class WriteState:
    """What the shell remembers of one workload's writes. Losing it costs only a retry made sooner."""

    backoffs: dict[Slot, Backoff] = field(default_factory=dict)
    wanted_since: dict[Slot, float] = field(default_factory=dict)
    unconfirmed: set[tuple[Kind, Name]] = field(default_factory=set)
    """Objects to look up before the next decision, since a write to them may or may not have happened."""

    @property
    def failures(self) -> list[Failure]:
        return [backoff.failure for backoff in self.backoffs.values() if backoff.failure]


@dataclass
class Outcome:
    events: dict[Event, None] = field(default_factory=dict)
    again_in: float | None = None

    def again(self, seconds: float) -> None:
        self.again_in = seconds if self.again_in is None else min(self.again_in, seconds)


class Writer:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client, self._cache = client, cache
        self._lanes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def confirm(self, write_state: WriteState) -> None:
        """Raises ApiError if the server still cannot say."""
        for doubt in list(write_state.unconfirmed):
            try:
                await self._cache.refresh(*doubt)
            except ApiError as error:
                # A plugin's object has a fixed name, so writing it again is safe, and the workload need not freeze.
                if doubt[0] in kinds.WATCHED or not error.status:
                    raise
            write_state.unconfirmed.discard(doubt)

    async def apply(self, plan: Plan, write_state: WriteState, busy: bool) -> Outcome:
        outcome, slots = Outcome(), {write.slot for write in plan.writes}
        for slot in write_state.backoffs.keys() - slots:
            if write_state.backoffs.pop(slot).failure:
                outcome.again(0)  # the status still tells of it
        write_state.wanted_since = {slot: at for slot, at in write_state.wanted_since.items() if slot in slots}
        independent = [write for write in plan.independent if self._due(write, write_state, outcome, busy)]
        if independent and plan.stages:
            await asyncio.gather(
                self._together(independent, write_state, outcome), self._in_order(plan.stages, write_state, outcome)
            )
        else:
            await self._in_order(plan.stages or [independent], write_state, outcome)
        return outcome

    @staticmethod
    def _due(write: Write, write_state: WriteState, outcome: Outcome, busy: bool) -> bool:
        if not write.max_delay:
            return True
        waited = time.monotonic() - write_state.wanted_since.setdefault(write.slot, time.monotonic())
        if waited >= write.max_delay * (PATIENCE_UNDER_LOAD if busy else 1) - 0.01:
            return True
        outcome.again(write.max_delay - waited % write.max_delay)
        return False

    async def _in_order(self, stages: list[list[Write]], write_state: WriteState, outcome: Outcome) -> None:
        for stage in stages:
            if not await self._together(stage, write_state, outcome):
                return

    async def _together(self, writes: list[Write], write_state: WriteState, outcome: Outcome) -> bool:
        """Whether all succeeded."""

        async def drain(line: Iterator[Write]) -> bool:
            return all([await self._try(write, write_state, outcome) for write in line])

        line = iter(writes)
        if len(writes) < 2:
            return await drain(line)
        return all(await asyncio.gather(*(drain(line) for _ in range(min(AT_ONCE, len(writes))))))

    async def _try(self, write: Write, write_state: WriteState, outcome: Outcome) -> bool:
        backoff = write_state.backoffs.get(write.slot)
        if backoff and (left := backoff.retry_at - time.monotonic()) > 0.01:
            outcome.again(left)
            return False
        began = time.monotonic()
        try:
            async with self._lane(write.owner.namespace):
                changed = await self._send(write)
        except ApiError as error:
            if not (write.may_exist and error.reason == "AlreadyExists"):
                self._set_back(write, error, write_state, outcome, began)
                return False
            changed = False
        write_state.wanted_since.pop(write.slot, None)
        if (backoff := write_state.backoffs.get(write.slot)) and backoff.retry_at <= began + 0.01:
            del write_state.backoffs[write.slot]
            outcome.again(0)
        if write.done and changed:
            outcome.events[write.done] = None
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

    def _set_back(self, write: Write, error: ApiError, write_state: WriteState, outcome: Outcome, began: float) -> None:
        stale = error.status == 409 or (error.status == 404 and write.verb != "create")
        if stale or error.uncertain:
            write_state.unconfirmed.add((write.kind, (write.owner.namespace, write.name)))
        backoff = write_state.backoffs.setdefault(write.slot, Backoff())
        if backoff.retry_at > began + 0.01:
            return  # another of its batch has just failed
        backoff.tries += 1
        if stale and backoff.tries <= QUIET_CONFLICTS:
            outcome.again(0)
            return
        pause = min(0.25 * 2 ** min(backoff.tries - 1, 10), LONGEST_BACKOFF) * random.uniform(0.8, 1)
        backoff.retry_at = time.monotonic() + pause
        outcome.again(pause if backoff.failure else 0)  # the first time, at once: the status has to say so
        backoff.failure = (
            backoff.failure if _same(backoff.failure, write, error) else Failure(write, error.message[:2000])
        )
        owner = write.owner
        target = str(write)
        log.warning(
            "write failed", owner=f"{owner.kind} {owner.namespace}/{owner.name}", write=target, error=error.message
        )
        if backoff.failure and backoff.failure.write is write:
            outcome.events[Event(owner, write.failure_reason, f"Cannot {target}: {error.message}", warning=True)] = None


def _same(failure: Failure | None, write: Write, error: ApiError) -> bool:
    """Each try at a pod has a new name, which the refusal quotes."""
    return failure is not None and failure.message == error.message[:2000].replace(write.name, failure.write.name)


def _check_effect(write: Write, reply: Obj) -> None:
    """A patch that changes nothing would be decided again, for ever."""
    if version(reply) == version(write.body) and not deleting(reply):  # its last finalizer went, and it too
        raise ApiError(422, "the API server dropped the change: a webhook undid it, or the CRD lacks the field")
