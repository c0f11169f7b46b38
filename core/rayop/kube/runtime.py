"""What the operator takes from its surroundings besides the network: time, timers, concurrency and chance.

The operator uses the real ones. An offline cluster has its own, which it moves by hand."""

from __future__ import annotations

import asyncio
import os
import random
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from rayop.kube.server_clock import SERVER_CLOCK

T = TypeVar("T")


class Timer(Protocol):
    def cancel(self) -> None: ...


class Runtime:
    def now(self) -> float:
        """Seconds since the epoch, by the API server's clock."""
        return SERVER_CLOCK.now()

    def monotonic(self) -> float:
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[..., object], *arguments: object) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback, *arguments)

    async def gather(self, *coroutines: Coroutine[Any, Any, T]) -> list[T]:
        """Run them all, in no promised order, and return their results in the order given."""
        return await asyncio.gather(*coroutines)

    def random_bytes(self, count: int) -> bytes:
        return os.urandom(count)

    def uniform(self, low: float, high: float) -> float:
        return random.uniform(low, high)


REAL = Runtime()
