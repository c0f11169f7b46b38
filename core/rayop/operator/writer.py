"""The one place that writes to the API server on a workload's behalf, and backs off from what fails or is undone."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.cache.tables import Name
from rayop.kinds import KINDS, WATCHED
from rayop.kube.backoff import backoff_seconds
from rayop.kube.clock import duration
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, controller, deleting, version
from rayop.kube.runtime import Runtime
from rayop.kube.transport import Transport
from rayop.operator.dry_runs import send_dry_run
from rayop.operator.repeats import Repeats
from rayop.operator.watching.cache import Cache
from rayop.reconcile.plan import DryRun, DryRunReply, Event, Failure, Plan, Ref, Write

MAX_WRITES_PER_WORKLOAD = 12
"""In flight at once, so that a huge cluster leaves room for a small job."""
MAX_WRITES_PER_NAMESPACE = 48
"""Well below the client's bound, so that a webhook that hangs in one namespace stalls no other."""
MAX_BACKOFF_SECONDS = 60
CONFLICTS_BEFORE_BACKOFF = 3
"""A conflict usually means only that the cache was behind, so the first few are retried at once and not reported."""
DELAY_FACTOR_UNDER_LOAD = 5
"""While the queue is long, a write that may wait does so for this many times its `max_delay`."""
MIN_RECHECK_UNDER_LOAD_SECONDS = 2
"""Such a write is sent sooner if the queue is short by then. Looking costs a pass, so it is not done more often."""
TIMER_SLACK_SECONDS = 0.01
"""A timer may fire this much early."""
MAX_MESSAGE_CHARS = 2000
Slot = tuple[str, ...]


@dataclass
class Backoff:
    tries: int = 0
    retry_at: float = 0
    failure: Failure | None = None

    def holds_at(self, now: float) -> bool:
        return self.retry_at > now + TIMER_SLACK_SECONDS


@dataclass
class WriteState:
    """What the shell remembers of one workload's writes. Losing it costs only a retry made sooner."""

    backoffs: dict[Slot, Backoff] = field(default_factory=dict)
    wanted_since: dict[Slot, float] = field(default_factory=dict)
    """When each write that may wait was first planned."""
    unconfirmed: set[tuple[Kind, Name]] = field(default_factory=set)
    """Objects to look up before the next decision, since a write to them may or may not have happened."""
    dry_run_replies: dict[str, DryRunReply] = field(default_factory=dict)
    """By pod set."""
    repeats: Repeats = field(default_factory=Repeats)
    namespace_terminating: ApiError | None = None
    """The refusal that showed it. That lasts for as long as the workload does, so no creation is sent again."""

    @property
    def failures(self) -> list[Failure]:
        return [backoff.failure for backoff in self.backoffs.values() if backoff.failure]


@dataclass
class Outcome:
    events: dict[Event, None] = field(default_factory=dict)
    """In order, and each only once."""
    requeue_after: float | None = None

    def requeue_within(self, seconds: float) -> None:
        self.requeue_after = seconds if self.requeue_after is None else min(self.requeue_after, seconds)


class Writer:
    """With `defer` false, even a write that may wait is sent at once."""

    def __init__(
        self,
        transport: Transport,
        cache: Cache,
        runtime: Runtime,
        report_failure: Callable[[Write, ApiError], None],
        defer: bool = True,
    ) -> None:
        self._transport, self._cache, self._runtime = transport, cache, runtime
        self._report_failure, self._defer = report_failure, defer
        self._namespace_limits: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def confirm(self, state: WriteState) -> None:
        """Look up the objects of unconfirmed writes. Raises ApiError if the server still cannot say."""
        for kind, name in list(state.unconfirmed):
            try:
                await self._cache.refresh(kind, name)
            except ApiError as error:
                # A plugin's object has a fixed name, so writing it again is safe, and the workload need not freeze.
                # Nor need it for a kind that cannot be listed: none is written until a new list has shown them all.
                unlistable = Reader(self._cache.store).unavailable(kind, name[0])
                if not error.status or (kind in WATCHED and not unlistable):
                    raise
            state.unconfirmed.discard((kind, name))

    def due_dry_runs(self, plan: Plan, state: WriteState, retry: bool) -> dict[str, DryRun]:
        """Those with no reply. With `retry`, also the refused ones if something is about to be made.

        So a pod that the API server lets in at last has been sized first."""
        if not plan.dry_runs:
            return {}
        now = self._runtime.monotonic()
        backoffs = (state.backoffs.get(write.slot) for write in plan.writes if write.verb == "create")
        retry = retry and any(backoff is None or not backoff.holds_at(now) for backoff in backoffs)
        return {
            name: dry_run
            for name, dry_run in plan.dry_runs.items()
            if (reply := state.dry_run_replies.get(name)) is None
            or reply.digest != dry_run.digest
            or (retry and reply.refused)
        }

    async def send_dry_runs(self, dry_runs: dict[str, DryRun], state: WriteState) -> None:
        remaining = iter(dry_runs.items())

        async def worker() -> None:
            for name, dry_run in remaining:
                async with self._namespace_limit(dry_run.pod["metadata"]["namespace"]):
                    state.dry_run_replies[name] = await send_dry_run(self._transport, dry_run)

        await self._runtime.gather(*(worker() for _ in range(min(MAX_WRITES_PER_WORKLOAD, len(dry_runs)))))

    async def apply(self, plan: Plan, state: WriteState, busy: bool) -> Outcome:
        outcome = Outcome()
        _forget_unplanned(plan, state, outcome)
        state.repeats.forget_old(self._runtime.monotonic())
        independent = self._take_due(plan.independent, state, outcome, busy)
        if independent and plan.stages:
            await self._runtime.gather(
                self._write_stage(independent, state, outcome), self._write_stages(plan.stages, state, outcome)
            )
        else:  # most passes need no second task
            await self._write_stages(plan.stages or [independent], state, outcome)
        return outcome

    async def _write_stages(self, stages: list[list[Write]], state: WriteState, outcome: Outcome) -> None:
        for stage in stages:
            if not await self._write_stage(stage, state, outcome):
                return

    async def _write_stage(self, writes: list[Write], state: WriteState, outcome: Outcome) -> bool:
        """Try every write, a few at once, even after one has failed. Return whether all succeeded."""
        remaining = iter(writes)

        async def worker() -> bool:
            succeeded = [await self._write(write, state, outcome) for write in remaining]
            return all(succeeded)

        if len(writes) < 2:
            return await worker()
        workers = [worker() for _ in range(min(MAX_WRITES_PER_WORKLOAD, len(writes)))]
        return all(await self._runtime.gather(*workers))

    async def _write(self, write: Write, state: WriteState, outcome: Outcome) -> bool:
        """Return whether it succeeded. One that is backing off is not sent."""
        began = self._runtime.monotonic()
        self._back_off_if_undone(write, state, outcome, began)
        backoff = state.backoffs.get(write.slot)
        if backoff and backoff.holds_at(began):
            outcome.requeue_within(backoff.retry_at - began)
            return False
        if write.verb == "create" and state.namespace_terminating:
            self._back_off(write, state.namespace_terminating, state, outcome, began)
            return False
        try:
            async with self._namespace_limit(write.owner.namespace):
                changed = await self._send(write)
        except ApiError as error:
            self._back_off(write, error, state, outcome, began)
            return False
        state.wanted_since.pop(write.slot, None)
        state.repeats.note_success(write, began)
        backoff = state.backoffs.get(write.slot)  # another of its batch may have failed meanwhile
        if backoff and not backoff.holds_at(began):
            del state.backoffs[write.slot]
            outcome.requeue_within(0)
        if write.done and changed:
            outcome.events[write.done] = None
        return True

    def _namespace_limit(self, namespace: str) -> asyncio.Semaphore:
        limit = self._namespace_limits.get(namespace)
        if limit is None:
            limit = self._namespace_limits[namespace] = asyncio.Semaphore(MAX_WRITES_PER_NAMESPACE)
        return limit

    async def _send(self, write: Write) -> bool:
        """Return whether it changed anything."""
        kind, name = write.kind, (write.owner.namespace, write.name)
        served = self._cache.store.table(kind).served
        if write.verb == "delete":
            try:
                await self._transport.call("DELETE", served.path(*name), write.body, metadata_only=True)
            except ApiError as error:
                if error.status != 404:
                    raise
                await self._cache.refresh(kind, name)
                return False
            self._cache.mark_deleted(kind, name, write.body["preconditions"].get("uid", ""))
        elif write.verb == "create":
            metadata_only = kind is kinds.POD or kind is kinds.SECRET
            body = await self._with_copied_data(write) if write.copy_of else write.body
            try:
                reply = await self._transport.call("POST", served.path(name[0]), body, metadata_only=metadata_only)
            except ApiError as error:
                if write.may_exist and error.reason == "AlreadyExists" and not await self._is_left_over(write):
                    return False
                raise
            if metadata_only:
                reply = {**write.body, "metadata": reply["metadata"]}
            self._cache.put_reply(kind, reply)
        else:
            if write.adopts:
                await self._check_owner_stays(write.owner)
            path = served.path(*name) + ("/status" if write.verb == "status" else "")
            reply = await self._transport.call("PATCH", path, write.body)
            if not write.repair:  # one that has no effect counts as undone when it is planned again
                _check_effect(write, reply)
            self._cache.put_reply(kind, reply)
        return True

    async def _is_left_over(self, write: Write) -> bool:
        """Whether the object that took the name is gone, or will go with an earlier owner of the same name."""
        existing = await self._transport.get(write.kind, write.owner.namespace, write.name)
        if existing is None:
            return True
        holder, owner = controller(existing), write.owner
        return (holder.get("kind"), holder.get("name")) == (owner.kind, owner.name) and holder["uid"] != owner.uid

    async def _check_owner_stays(self, owner: Ref) -> None:
        """The cache may not show yet that the owner is being deleted, and that this is what orphaned its children."""
        obj = await self._transport.get(KINDS[owner.kind].kind, owner.namespace, owner.name)
        if obj is None or obj["metadata"]["uid"] != owner.uid or deleting(obj):
            raise ApiError(409, f"{owner.kind} {owner.name} has been deleted", "Conflict")

    async def _with_copied_data(self, write: Write) -> Obj:
        """The body, with the original's value for each of its keys that the original has."""
        original = await self._transport.get(write.kind, write.owner.namespace, write.copy_of) or {}
        copied = original.get("data") or {}
        return write.body | {"data": {key: copied.get(key, value) for key, value in write.body["data"].items()}}

    def _take_due(self, writes: list[Write], state: WriteState, outcome: Outcome, busy: bool) -> list[Write]:
        """Return the writes to send now, and requeue for those that may still wait."""
        now, due = self._runtime.monotonic(), []
        for write in writes:
            if write.max_delay and self._defer:
                waited = now - state.wanted_since.setdefault(write.slot, now)
                delay = write.max_delay * DELAY_FACTOR_UNDER_LOAD if busy else write.max_delay
                if waited < delay - TIMER_SLACK_SECONDS:
                    recheck = max(write.max_delay, MIN_RECHECK_UNDER_LOAD_SECONDS)
                    outcome.requeue_within(min(delay - waited, recheck - waited % recheck))
                    continue
            due.append(write)
        return due

    def _back_off_if_undone(self, write: Write, state: WriteState, outcome: Outcome, now: float) -> None:
        namespace = write.owner.namespace
        retry_at = state.repeats.note_wanted(write, lambda kind, name: self._stays(kind, (namespace, name)))
        if retry_at <= now + TIMER_SLACK_SECONDS:
            return
        backoff = state.backoffs.setdefault(write.slot, Backoff())
        if backoff.retry_at >= retry_at:
            return
        backoff.retry_at = retry_at
        if write.repair:  # nothing waits for a repair, so the status need not tell of it
            reason, cause = "RepairUndone", "a webhook or another controller keeps changing fields that rayop sets"
        else:
            reason, cause = write.failure_reason, "someone else keeps deleting it within a minute of its creation"
            backoff.failure = Failure(write, cause, undone=True)
            outcome.requeue_within(0)
        message = f"Pausing for {duration(retry_at - now)} before the next try to {write}: {cause}"
        outcome.events[Event(write.owner, reason, message, warning=True)] = None

    def _stays(self, kind: Kind, name: Name) -> bool:
        table = self._cache.store.table(kind)
        item = table.items.get(name)
        return item is not None and not table.identity(item).deleting

    def _back_off(self, write: Write, error: ApiError, state: WriteState, outcome: Outcome, began: float) -> None:
        owner = write.owner
        conflict = error.status == 409 or (error.status == 404 and write.verb != "create")
        if conflict or error.uncertain:
            state.unconfirmed.add((write.kind, (owner.namespace, write.name)))
        backoff = state.backoffs.setdefault(write.slot, Backoff())
        if backoff.holds_at(began):
            return  # another of its batch has just failed
        backoff.tries += 1
        if conflict and backoff.tries <= CONFLICTS_BEFORE_BACKOFF:
            outcome.requeue_within(0)
            return
        pause = backoff_seconds(backoff.tries, first=0.25, limit=MAX_BACKOFF_SECONDS) * self._runtime.uniform(0.8, 1)
        backoff.retry_at = self._runtime.monotonic() + pause
        outcome.requeue_within(pause if backoff.failure else 0)  # the first time, at once: the status has to say so
        failure = Failure(write, error.message[:MAX_MESSAGE_CHARS], error.causes)
        if failure.namespace_terminating:  # it is expected, and the namespace takes no events
            state.namespace_terminating, backoff.failure = error, failure
            return
        self._report_failure(write, error)
        if backoff.failure is None or not _same_refusal(backoff.failure, failure):
            backoff.failure = failure
            outcome.events[Event(owner, write.failure_reason, f"Cannot {write}: {error.message}", warning=True)] = None


def _forget_unplanned(plan: Plan, state: WriteState, outcome: Outcome) -> None:
    planned = {write.slot for write in plan.writes}
    for slot in state.backoffs.keys() - planned:
        if state.backoffs.pop(slot).failure:
            outcome.requeue_within(0)  # the status still tells of it
    state.wanted_since = {slot: since for slot, since in state.wanted_since.items() if slot in planned}


def _same_refusal(old: Failure, new: Failure) -> bool:
    """Each try at a pod has a new name, which the refusal quotes."""
    return old.message == new.message.replace(new.write.name, old.write.name)


def _check_effect(write: Write, reply: Obj) -> None:
    """A patch that changes nothing would be decided again, for ever."""
    # A patch that removes the last finalizer also leaves the version as it was, since the object is gone.
    if version(reply) == version(write.body) and not deleting(reply):
        raise ApiError(422, "the API server dropped the change: a webhook undid it, or the CRD lacks the field")
