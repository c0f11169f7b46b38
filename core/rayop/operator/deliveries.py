"""Delivers the plans' events to the observers, beside the passes.

One workload's events go to one observer in order, each until it is taken. They do so even once the workload is gone."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rayop.kube.backoff import backoff_seconds
from rayop.kube.kinds import Key
from rayop.kube.runtime import Runtime
from rayop.operator.polling.tasks import Repetition, Send
from rayop.plugin.events import WorkloadEvent
from rayop.reconcile.world import Receipt

MAX_BACKOFF_SECONDS = 60
KEEP_AFTER_DELETION_SECONDS = 24 * 3600
"""So that an observer that never recovers cannot fill the operator's memory."""


@dataclass
class _Line:
    """What one observer is owed of one workload."""

    repetition: Repetition = field(init=False)
    waiting: dict[str, WorkloadEvent] = field(default_factory=dict)
    """By id, oldest first."""
    taken: set[str] = field(default_factory=set)
    """The ids that it has taken, for as long as the stored outbox does not say so."""
    failures: int = 0
    gone_at: float | None = None


@dataclass
class Deliveries:
    runtime: Runtime
    repeat: Callable[[Send], Repetition]
    tell: Callable[[str, WorkloadEvent], Awaitable[bool]]
    """Calls the observer of that name, and returns whether it took the event."""
    requeue: Callable[[Key], None]
    _lines: dict[Key, dict[str, _Line]] = field(default_factory=dict, init=False)

    def receipts(self, key: Key) -> dict[str, Receipt]:
        lines = self._lines.get(key, {})
        return {observer: Receipt(frozenset(line.taken), line.failures > 0) for observer, line in lines.items()}

    def update(self, key: Key, owed: Mapping[str, Sequence[WorkloadEvent]]) -> None:
        """`owed` is all that the workload's outbox holds, by observer."""
        for observer, events in owed.items():
            line = self._lines.get(key, {}).get(observer)
            if line is None and not events:
                continue
            line = line or self._open(key, observer)
            line.gone_at = None
            line.taken &= {event.id for event in events}
            was_idle = not line.waiting
            line.waiting |= {event.id: event for event in events if event.id not in line.taken}
            if line.waiting and was_idle:
                line.repetition.hasten()
            elif not line.waiting and not line.taken:
                self._close(key, observer)

    def outlive(self, key: Key) -> None:
        """The workload is gone. What is waiting is still delivered."""
        for observer, line in list(self._lines.get(key, {}).items()):
            line.gone_at = line.gone_at or self.runtime.now()
            if not line.waiting:
                self._close(key, observer)

    def drop(self, key: Key) -> None:
        """Another operator has the workload, and its outbox."""
        for observer in list(self._lines.get(key, {})):
            self._close(key, observer)

    def _open(self, key: Key, observer: str) -> _Line:
        line = self._lines.setdefault(key, {})[observer] = _Line()
        line.repetition = self.repeat(lambda: self._send(key, observer, line))
        return line

    def _close(self, key: Key, observer: str) -> None:
        self._lines[key].pop(observer).repetition.cancel()
        if not self._lines[key]:
            del self._lines[key]

    async def _send(self, key: Key, observer: str, line: _Line) -> float | None:
        if line.gone_at and self.runtime.now() > line.gone_at + KEEP_AFTER_DELETION_SECONDS:
            self._close(key, observer)
            return None
        while event := next(iter(line.waiting.values()), None):
            if not await self.tell(observer, event):
                line.failures += 1
                if line.failures == 1:
                    self.requeue(key)
                return backoff_seconds(line.failures, first=1, limit=MAX_BACKOFF_SECONDS) * self.runtime.uniform(0.5, 1)
            del line.waiting[event.id]
            line.taken.add(event.id)
            line.failures = 0
            self.requeue(key)
        return None
