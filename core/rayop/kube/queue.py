"""A deduplicating work queue: a key is worked on once at a time, and no namespace can take every turn."""

from __future__ import annotations

import asyncio
from collections import Counter, OrderedDict, deque

from rayop.kube.kinds import Key
from rayop.kube.runtime import REAL, Runtime, Timer

PATIENT_EVERY = 16
BACKGROUND_EVERY = 33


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
        self._runtime = runtime
        self._per_namespace, self._total = per_namespace, total
        self._lines: dict[str, _Line] = {}
        self._waiting: set[Key] = set()
        self._active: set[Key] = set()
        self._busy: Counter[str] = Counter()
        self._timers: dict[Key, Timer] = {}
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def active(self) -> int:
        return len(self._active)

    def add(self, key: Key, patient: bool = False) -> None:
        """A patient key lets others go first, until it is added again without patience."""
        if key not in self._waiting:
            self._waiting.add(key)
            if key not in self._active:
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
        if key not in self._waiting and key not in self._active:
            self._line(key).background[key] = None
            self._changed.set()
        self._waiting.add(key)

    def add_after(self, key: Key, seconds: float | None) -> None:
        """Replace the key's timer; None only cancels it."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if seconds is not None:
            self._timers[key] = self._runtime.call_later(seconds, self.add, key)

    async def take(self) -> Key:
        while True:
            free = (name for name in self._lines if self._busy[name] < self._per_namespace)
            if len(self._active) < self._total and (namespace := next(free, None)) is not None:
                line = self._lines.pop(namespace)
                key = line.pop()
                if line.urgent or line.patient or line.background:
                    self._lines[namespace] = line
                self._waiting.discard(key)
                self._active.add(key)
                self._busy[namespace] += 1
                return key
            self._changed.clear()
            await self._changed.wait()

    def done(self, key: Key) -> None:
        self._active.discard(key)
        self._busy[key.namespace] -= 1
        if not self._busy[key.namespace]:
            del self._busy[key.namespace]
        if key in self._waiting:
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
