"""Notices writes that succeed and are then undone by someone else, so that each repeat waits longer than the last.

Losing what is remembered here costs only a few repeats made sooner."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from rayop.kube.backoff import backoff_seconds
from rayop.kube.kinds import Kind
from rayop.reconcile.plan import Write

UNDONE_WITHIN_SECONDS = 60
"""A write that lasted longer than this ends a streak."""
REPEATS_WITHOUT_PAUSE = 3
MAX_PAUSE_SECONDS = 300


@dataclass
class LastWrite:
    kind: Kind
    name: str
    at: float
    streak: int
    """How many writes of its slot have been undone in a row."""
    undone: bool = False

    @property
    def pause(self) -> float:
        """It doubles, from 1 s to 5 min."""
        if not self.undone:
            return 0
        return backoff_seconds(self.streak - REPEATS_WITHOUT_PAUSE, first=1, limit=MAX_PAUSE_SECONDS)


class Repeats:
    """One workload's latest creations and repairs, by slot. Times are on the monotonic clock."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, ...], LastWrite] = {}

    def forget_old(self, now: float) -> None:
        self._last = {
            slot: last for slot, last in self._last.items() if now < last.at + last.pause + UNDONE_WITHIN_SECONDS
        }

    def note_success(self, write: Write, now: float) -> None:
        if write.verb == "delete":  # what we delete ourselves is not undone
            gone = (write.kind, write.name)
            self._last = {slot: last for slot, last in self._last.items() if (last.kind, last.name) != gone}
        elif write.repair or (write.verb == "create" and not write.may_exist):
            before = self._last.get(write.slot)
            self._last[write.slot] = LastWrite(write.kind, write.name, now, before.streak if before else 0)

    def note_wanted(self, write: Write, stays: Callable[[Kind, str], bool]) -> float:
        """Count the write as a repeat if it is one, and return the earliest time at which it may be sent.

        `stays` says whether an object exists and is not being deleted."""
        last = self._last.get(write.slot)
        if last is None:
            return 0
        if not last.undone and (write.repair or not stays(last.kind, last.name)):
            last.undone = True
            last.streak += 1
        return last.at + last.pause
