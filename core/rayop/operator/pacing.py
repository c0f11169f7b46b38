"""Keeps slow decisions from taking the whole event loop.

A decision runs on the loop, so while a plugin's hook takes a second nothing else happens: no other workload's pass, no
probe's answer and no renewal of the Lease. Many such decisions in a row would starve them all."""

from __future__ import annotations

import asyncio

from rayop.kube.kinds import Key
from rayop.kube.runtime import REAL, Runtime

BLOCKING_SECONDS = 0.02
"""After a decision that took this long, no other starts for a moment, and the network is served."""
PAUSE_SHARE = 0.1
"""That moment, as a share of the time that the decision took."""
SLOW_SECONDS = 0.1
"""Workloads whose decisions take this long go one after another, and together get half of the time."""
MAX_COUNTED_SECONDS = 10
"""A longer decision says only that the process was paused."""
NEWCOMERS_LEAD_SECONDS = 0.05
"""Known slow workloads wait this much longer than those with no decision yet, which they could otherwise starve."""
TIMER_SLACK_SECONDS = 0.002


class Pacer:
    def __init__(self, runtime: Runtime = REAL) -> None:
        self._now = runtime.monotonic
        self._last_seconds: dict[Key, float] = {}
        """How long each workload's last decision took."""
        self._turns: dict[Key, float] = {}
        """When each slow workload that is waiting may next be decided."""
        self._last_turn_ends = 0.0
        self._pause_ends = 0.0
        self._slow_pause_ends = 0.0

    def claim_turn(self, key: Key) -> float:
        """In how many seconds the workload should come back; 0 if it may be decided now."""
        seconds, now = self._last_seconds.get(key, 0), self._now()
        if seconds < SLOW_SECONDS:
            return 0
        if key not in self._turns:
            self._turns[key] = max(self._last_turn_ends, self._slow_pause_ends, now)
            self._last_turn_ends = self._turns[key] + 2 * seconds
        wait = self._turns[key] - now
        return wait if wait > TIMER_SLACK_SECONDS else 0

    def pause_left(self, key: Key) -> float:
        """Quick workloads go first, then those with no decision yet, which may be slow, and then the slow ones."""
        ends = self._pause_ends
        if key not in self._last_seconds:
            ends = max(ends, self._slow_pause_ends)
        elif self._last_seconds[key] >= SLOW_SECONDS:
            ends = max(ends, self._slow_pause_ends) + NEWCOMERS_LEAD_SECONDS
        return ends - self._now()

    async def wait_out_pause(self, key: Key) -> None:
        while (seconds := self.pause_left(key)) > 0:  # again, since another may have been decided meanwhile
            await asyncio.sleep(seconds + TIMER_SLACK_SECONDS)

    def record(self, key: Key, seconds: float) -> None:
        """A decision has just taken this long."""
        seconds = self._last_seconds[key] = min(seconds, MAX_COUNTED_SECONDS)
        self._turns.pop(key, None)
        if seconds >= BLOCKING_SECONDS:
            self._pause_ends = self._now() + seconds * PAUSE_SHARE
        if seconds >= SLOW_SECONDS:
            self._slow_pause_ends = self._now() + seconds

    def forget(self, key: Key) -> None:
        self._last_seconds.pop(key, None)
        self._turns.pop(key, None)
