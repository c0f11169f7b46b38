"""A runtime with no event loop: the caller moves its clock, and the same seed gives the same run."""

from __future__ import annotations

import functools
import heapq
import random
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rayop.kube.runtime import Runtime, Timer

T = TypeVar("T")


@dataclass(order=True)
class _Timer:
    due: float
    callback: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class ManualRuntime(Runtime):
    def __init__(self, now: float, seed: int) -> None:
        self._now, self._random = now, random.Random(seed)
        self._timers: list[_Timer] = []

    def advance(self, seconds: float) -> None:
        """Move the clock, and fire the timers that are then due."""
        self._now += seconds
        while self._timers and self._timers[0].due <= self._now:
            if callback := heapq.heappop(self._timers).callback:
                callback()

    def now(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self._now

    def call_later(self, seconds: float, callback: Callable[..., object], *arguments: object) -> Timer:
        timer = _Timer(self._now + seconds, functools.partial(callback, *arguments))
        heapq.heappush(self._timers, timer)
        return timer

    async def gather(self, *coroutines: Coroutine[Any, Any, T]) -> list[T]:
        try:
            return [await coroutine for coroutine in coroutines]
        finally:
            for coroutine in coroutines:  # those that an exception kept from starting
                coroutine.close()

    def random_bytes(self, count: int) -> bytes:
        return self._random.randbytes(count)

    def uniform(self, low: float, high: float) -> float:
        return self._random.uniform(low, high)


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run the operator's asynchronous code to its end. Nothing in memory waits, so that takes one step."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    coroutine.close()
    raise RuntimeError(f"{coroutine} waits for an event loop, and an offline cluster has none")
