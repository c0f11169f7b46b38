"""Keeps time on plugins' hooks. One that overruns is interrupted, and its plugin is set aside for a while.

Hooks run on the event loop, since a hand-over to a thread would cost more than most hooks do. So the interruption is
a signal, which Python delivers in sleeps, locks, sockets and loops alike."""

from __future__ import annotations

import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import structlog

from rayop.scheduling.plugin import PluginError

log = structlog.get_logger()
IMPORT_DEADLINE = 60
FIRST_ASIDE, LONGEST_ASIDE = 60, 3600
PLUMBING = ("rayop.", "pluggy.", "contextlib", "importlib")


class Overrun(BaseException):
    """Not an Exception, so that `except Exception` in a plugin lets it through."""


def _in_plugin(frame: FrameType) -> bool:
    return not frame.f_globals.get("__name__", "").startswith(PLUMBING)


class Timekeeper:
    def __init__(self, deadline: float) -> None:
        self.observe: Callable[[str, str, float, bool], None] = lambda plugin, hook, seconds, failed: None
        self._deadline, self._running, self._overran = deadline, False, False
        self._grace = 0.0
        self._aside: dict[str, tuple[float, float, str]] = {}
        self._timed = hasattr(signal, "setitimer")
        if self._timed:
            signal.signal(signal.SIGALRM, self._interrupt)

    @contextlib.contextmanager
    def __call__(self, plugin: str, hook: str) -> Iterator[None]:
        until, pause, why = self._aside.get(plugin, (0, FIRST_ASIDE / 2, ""))
        began, failed = time.monotonic(), True
        if began < until:
            raise PluginError(plugin, why, retry_after=until - began)
        deadline = IMPORT_DEADLINE if hook == "import" else self._deadline
        try:
            try:
                self._running, self._overran, self._grace = True, False, deadline / 2
                self._arm(deadline / 2)
                yield
                failed = False
            finally:
                self._running = False
                self._arm(0)
        except BaseException:
            if not self._overran:
                raise
        finally:
            self.observe(plugin, hook, time.monotonic() - began, failed)
        if self._overran:
            sys.settrace(None)
            pause = pause if began < until + LONGEST_ASIDE else FIRST_ASIDE / 2
            pause, why = (
                min(pause * 2, LONGEST_ASIDE),
                f"it is set aside, since {hook} did not return within {deadline:g} s",
            )
            self._aside[plugin] = time.monotonic() + pause, pause, why
            log.error("plugin set aside", plugin=plugin, hook=hook, seconds=pause)
            raise PluginError(plugin, why, retry_after=pause)

    def _arm(self, seconds: float) -> None:
        if self._timed:
            signal.setitimer(signal.ITIMER_REAL, seconds, 0.05 if seconds else 0)

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        if not self._running or frame is None:
            return
        if self._grace:  # the clock also runs while the process is paused, so the second half starts only now
            self._arm(self._grace)
            self._grace = 0
            return
        inside, walker = [], frame
        while walker.f_globals.get("__name__") not in (
            "rayop.scheduling.plugin",
            "rayop.scheduling.registry",
            __name__,
        ):
            inside.append(walker)
            if (parent := walker.f_back) is None:
                return
            walker = parent
        if not any(map(_in_plugin, inside)):
            return  # between our own lines: the next tick will find the plugin, if it is still running
        self._overran = True
        # A bare `except:` in a loop would swallow one exception, so raise again at the handler's first line.
        for each in filter(_in_plugin, inside):
            each.f_trace = _raise_again
        sys.settrace(lambda *_: None)
        raise Overrun


def _raise_again(frame: FrameType, event: str, _: Any) -> Any:
    if event == "line":
        raise Overrun
    return _raise_again
