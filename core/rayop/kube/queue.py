"""A deduplicating work queue: a key is worked on once at a time, and no namespace can take every turn."""

from __future__ import annotations

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable

from rayop.kube.kinds import Key
from rayop.kube.runtime import REAL, Runtime, Timer

PATIENT_EVERY = 16
BACKGROUND_EVERY = 33
MIN_QUICK_KEYS = 4
"""While work is quick, a namespace uses a quarter of its limit, or this many keys if that is more.

Changes to the other keys gather in the queue meanwhile, and one turn serves several. The rest of the limit keeps slow
work, as behind a webhook that hangs, from holding them up."""
QUICK_SECONDS = 0.25
NEAR_SECONDS = 0.04
"""Where a round trip takes longer, quick work is mostly waiting. So the share that it may use grows in step."""


class _Line:
    """One namespace's keys. Work that is under way goes first, so that a burst finishes jobs as it starts others."""

    def __init__(self) -> None:
        self.urgent: deque[Key] = deque()
        self.patient: OrderedDict[Key, None] = OrderedDict()
        self.background: OrderedDict[Key, None] = OrderedDict()
        self.turns = 0

    def pop(self) -> Key:
        self.turns += 1
        others_wait = self.urgent or self.patient
        if self.background and (not others_wait or self.turns % BACKGROUND_EVERY == 0):
            return self.background.popitem(last=False)[0]
        if self.patient and (not self.urgent or self.turns % PATIENT_EVERY == 0):
            return self.patient.popitem(last=False)[0]
        return self.urgent.popleft()


class WorkQueue:
    def __init__(self, per_namespace: int, total: int, runtime: Runtime = REAL) -> None:
        self.round_trip: Callable[[], float] = lambda: 0
        """The least time in which the server answers."""
        self.woken: set[Key] = set()
        """The keys that have been added, or soon will be, for whoever needs to know. That reader empties it."""
        self._runtime = runtime
        self._per_namespace, self._total = per_namespace, total
        self._quick_per_namespace = max(per_namespace // 4, MIN_QUICK_KEYS)
        self._lines: dict[str, _Line] = {}
        self._waiting: set[Key] = set()
        self._active: set[Key] = set()
        self._resting: set[Key] = set()
        self._taken_at: dict[str, dict[Key, float]] = {}
        """By namespace, when each active key was taken."""
        self._timers: dict[Key, Timer] = {}
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting)

    def __contains__(self, key: Key) -> bool:
        return key in self._waiting

    @property
    def active(self) -> int:
        return len(self._active)

    def add(self, key: Key, patient: bool = False) -> None:
        """A patient key lets others go first, until it is added again without patience."""
        self.woken.add(key)
        if key not in self._waiting:
            self._waiting.add(key)
            if self._is_free(key):
                self._enter(key, patient)
        elif line := self._lines.get(key.namespace):
            if key in line.background:
                del line.background[key]
                self._enter(key, patient)
            elif not patient and key in line.patient:
                del line.patient[key]
                line.urgent.append(key)

    def add_to_background(self, key: Key) -> None:
        """It lets even patient keys go first, until it is added in the usual way."""
        if key not in self._waiting and self._is_free(key):
            self._line(key).background[key] = None
            self._changed.set()
        self._waiting.add(key)

    def add_after(self, key: Key, seconds: float | None) -> None:
        """Replace the key's timer; None only cancels it."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if seconds is not None:
            self._timers[key] = self._runtime.call_later(seconds, self.add, key)

    def rest(self, key: Key, seconds: float) -> None:
        """For an active key: its next turn comes no sooner than this, and serves all that has changed meanwhile."""
        if key not in self._resting:
            self._resting.add(key)
            self._runtime.call_later(seconds, self._end_rest, key)

    def _end_rest(self, key: Key) -> None:
        self._resting.remove(key)
        if key in self._waiting and self._is_free(key):
            self._enter(key, patient=False)

    def _is_free(self, key: Key) -> bool:
        return key not in self._active and key not in self._resting

    async def take(self) -> Key:
        while True:
            free = filter(self._has_room, self._lines)
            if len(self._active) < self._total and (namespace := next(free, None)) is not None:
                line = self._lines.pop(namespace)
                key = line.pop()
                if line.urgent or line.patient or line.background:
                    self._lines[namespace] = line
                self._waiting.discard(key)
                self._active.add(key)
                self._taken_at.setdefault(namespace, {})[key] = self._runtime.monotonic()
                return key
            await self._wait_for_change()

    def _has_room(self, namespace: str) -> bool:
        taken_at, now = self._taken_at.get(namespace, {}), self._runtime.monotonic()
        quick = sum(now - at < QUICK_SECONDS for at in taken_at.values())
        max_quick = self._quick_per_namespace * max(1, self.round_trip() / NEAR_SECONDS)
        return len(taken_at) < self._per_namespace and quick < max_quick

    async def _wait_for_change(self) -> None:
        """If keys wait, it is a change that the active ones turn out to be slow."""
        self._changed.clear()
        timer = self._runtime.call_later(QUICK_SECONDS, self._changed.set) if self._lines else None
        await self._changed.wait()
        if timer:
            timer.cancel()

    def done(self, key: Key) -> None:
        self._active.discard(key)
        del self._taken_at[key.namespace][key]
        if not self._taken_at[key.namespace]:
            del self._taken_at[key.namespace]
        if key in self._waiting and self._is_free(key):
            self._enter(key, patient=False)
        self._changed.set()

    def _line(self, key: Key) -> _Line:
        return self._lines.get(key.namespace) or self._lines.setdefault(key.namespace, _Line())

    def _enter(self, key: Key, patient: bool) -> None:
        line = self._line(key)
        if patient:
            line.patient[key] = None
        else:
            line.urgent.append(key)
        self._changed.set()
