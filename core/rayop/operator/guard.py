"""Holds plugins' hooks to a deadline. One that overruns is interrupted, and its plugin is not called for a while.

Hooks run on the event loop, since a hand-over to a thread would cost more than most hooks do. So the interruption is
a signal, which Python delivers in sleeps, locks, sockets and loops alike."""

from __future__ import annotations

import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

import structlog

from rayop.kube.backoff import backoff_seconds
from rayop.plugin import plugin as plugin_module
from rayop.plugin import registry
from rayop.plugin.plugin import PluginError

log = structlog.get_logger()
IMPORT_DEADLINE_SECONDS = 60
FIRST_SUSPENSION_SECONDS = 60
MAX_SUSPENSION_SECONDS = 3600
ALARM_REPEAT_SECONDS = 0.05
OUR_MODULES = ("rayop.", "pluggy.", "contextlib", "importlib")
"""Prefixes of the modules that are not a plugin's code, though they run between us and it."""
CALLING_MODULES = (plugin_module.__name__, registry.__name__, __name__)
"""A plugin's code is always called from one of these."""


class Overrun(BaseException):
    """Not an Exception, so that `except Exception` in a plugin lets it through."""


@dataclass(frozen=True)
class Suspension:
    """A time during which a plugin's hooks are not called."""

    until: float
    seconds: float
    why: str
    streak: int
    """How many the plugin has had in a row, with this one."""


class HookGuard:
    """Use as `with guard(plugin, hook):` around each call of a hook."""

    def __init__(self, deadline: float) -> None:
        self.observe: Callable[[str, str, float, bool], None] = lambda plugin, hook, seconds, failed: None
        self._deadline = deadline
        self._suspensions: dict[str, Suspension] = {}
        self._running = False
        self._overran = False
        self._second_half_seconds = 0.0
        self._has_alarms = hasattr(signal, "setitimer")
        if self._has_alarms:
            signal.signal(signal.SIGALRM, self._on_alarm)

    @contextlib.contextmanager
    def __call__(self, plugin: str, hook: str) -> Iterator[None]:
        began, failed = time.monotonic(), True
        suspension = self._suspensions.get(plugin)
        if suspension and began < suspension.until:
            raise PluginError(plugin, suspension.why, retry_after=suspension.until - began)
        deadline = IMPORT_DEADLINE_SECONDS if hook == "import" else self._deadline
        try:
            try:
                self._running, self._overran = True, False
                self._second_half_seconds = deadline / 2
                self._set_alarm(deadline / 2)
                yield
                failed = False
            finally:
                self._running = False
                self._set_alarm(0)
        except BaseException:
            if not self._overran:
                raise
        finally:
            self.observe(plugin, hook, time.monotonic() - began, failed)
        if self._overran:
            sys.settrace(None)
            suspension = self._suspend(plugin, hook, began, deadline)
            raise PluginError(plugin, suspension.why, retry_after=suspension.seconds)

    def _suspend(self, plugin: str, hook: str, began: float, deadline: float) -> Suspension:
        """Each suspension is twice as long as the last, unless the plugin has behaved for a long time since."""
        last = self._suspensions.get(plugin)
        streak = last.streak + 1 if last and began < last.until + MAX_SUSPENSION_SECONDS else 1
        seconds = backoff_seconds(streak, first=FIRST_SUSPENSION_SECONDS, limit=MAX_SUSPENSION_SECONDS)
        why = f"it is set aside, since {hook} did not return within {deadline:g} s"
        self._suspensions[plugin] = Suspension(time.monotonic() + seconds, seconds, why, streak)
        log.error("plugin set aside", plugin=plugin, hook=hook, seconds=seconds)
        return self._suspensions[plugin]

    def _set_alarm(self, seconds: float) -> None:
        """0 turns it off."""
        if self._has_alarms:
            signal.setitimer(signal.ITIMER_REAL, seconds, ALARM_REPEAT_SECONDS if seconds else 0)

    def _on_alarm(self, _: int, frame: FrameType | None) -> None:
        if not self._running:
            return
        # The clock also runs while the process is paused, so the second half of the deadline starts only now.
        if self._second_half_seconds:
            self._set_alarm(self._second_half_seconds)
            self._second_half_seconds = 0
            return
        frames = _plugin_frames(frame)
        if not frames:
            return  # between our own lines: the next alarm will find the plugin, if it is still running
        self._overran = True
        # A bare `except:` in a loop would swallow one exception, so raise again at the handler's first line.
        for each in frames:
            each.f_trace = _raise_again
        sys.settrace(lambda *_: None)
        raise Overrun


def _plugin_frames(frame: FrameType | None) -> list[FrameType]:
    """The frames of a plugin's code, from `frame` up to where we called it; none if this is not such a call."""
    frames: list[FrameType] = []
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module in CALLING_MODULES:
            return frames
        if not module.startswith(OUR_MODULES):
            frames.append(frame)
        frame = frame.f_back
    return []


def _raise_again(frame: FrameType, event: str, _: Any) -> Any:
    if event == "line":
        raise Overrun
    return _raise_again
