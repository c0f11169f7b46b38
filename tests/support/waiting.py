"""Waiting for something to hold, and making sure that something does not happen."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(what: str, holds: Callable[[], T | None], seconds: float = 60, *, every: float = 0.03) -> T:
    """Return the first true value of `holds()`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (value := holds()):
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {seconds:g} s: {what}")
        time.sleep(every)
    return value


def never(what: str, happens: Callable[[], object], seconds: float = 3) -> None:
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (value := happens()):
        if time.monotonic() > deadline:
            return
        time.sleep(0.03)
    raise AssertionError(f"it should never happen that {what}: {str(value)[:500]}")
