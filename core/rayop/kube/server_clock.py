"""The API server's time, which is what objects' timestamps are in. No decision goes by this machine's wall clock.

It is the monotonic clock plus an offset. Each reply's `Date` bounds that offset. The first reply sets it, and later
ones move it slowly, so that a jump of either machine's clock fails no deadline and skips no wait."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime

MAX_SLEW = 0.02
"""The seconds that it may gain or lose in each second."""
MIN_SLEEP_SECONDS = 3600
"""A monotonic clock stands still while its machine sleeps. A gap this wide is taken for that, and closed at once."""


class ServerClock:
    def __init__(self, monotonic: Callable[[], float] = time.monotonic, wall: Callable[[], float] = time.time) -> None:
        self._monotonic, self._wall = monotonic, wall
        self._is_set = False
        self._moved_at = monotonic()
        self._offset = self._target = wall() - self._moved_at

    def now(self) -> float:
        """Seconds since the epoch. Until the first reply, by this machine."""
        at = self._monotonic()
        reach = (at - self._moved_at) * MAX_SLEW
        self._offset = min(max(self._target, self._offset - reach), self._offset + reach)
        self._moved_at = at
        return at + self._offset

    def observe(self, date: str, seconds: float) -> None:
        """Learn from the `Date` of a reply that has just come, `seconds` after its request was sent."""
        if (second := _parse(date)) is None:
            return
        now = self.now()
        # The server wrote it at some time in that second, and at some time during the exchange.
        error = min(max(now, second), second + 1 + seconds) - now
        self._target = self._offset + error
        has_slept = error > MIN_SLEEP_SECONDS and math.isclose(self._wall(), second, abs_tol=MIN_SLEEP_SECONDS)
        if has_slept or not self._is_set:
            self._offset, self._is_set = self._target, True


@functools.lru_cache(maxsize=2)
def _parse(date: str) -> float | None:
    try:
        return parsedate_to_datetime(date).timestamp()
    except (ValueError, OverflowError):
        return None


SERVER_CLOCK = ServerClock()
"""A process talks to one cluster. Every `Client` keeps this right."""
