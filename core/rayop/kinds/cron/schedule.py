"""A RayCronJob's schedule, in the dialect of Kubernetes' own CronJob."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone

from rayop.errors import UserError

SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
NANOSECONDS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
NANOSECONDS_PER_UNIT |= {"\N{MICRO SIGN}s": 10**3, "\N{GREEK SMALL LETTER MU}s": 10**3}
DURATION_TERM = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]{{0,19}})?|\.[0-9]{{1,19}})({'|'.join(NANOSECONDS_PER_UNIT)})")
"""One term of a Go duration, such as `1.5h`."""
MAX_DURATION_NANOSECONDS = 2**63 - 1
MIN_INTERVAL_SECONDS = 60
"""A job is named after its minute, so there can be no more than one in each."""
DAY_FIELD_RANGES = {2: "1-31", 4: "0-6"}
"""By position in a schedule: the day of the month, and the day of the week."""


class Schedule:
    """Five cron fields, a shorthand for them, or a fixed interval. Raises UserError if `text` is none of these."""

    def __init__(self, text: str, zone: str = "") -> None:
        self._zone = _time_zone(zone)
        if "TZ=" in text:
            raise UserError("give the zone in timeZone, not in the schedule")
        self._interval_seconds = _interval_seconds(text)
        self._fields = "" if self._interval_seconds else _cron_fields(text)

    def around(self, since: float, now: float) -> tuple[float | None, float | None]:
        """The latest tick after `since` that is due by `now`, and the next tick after `now`."""
        if interval := self._interval_seconds:
            latest = since + max(0, now - since) // interval * interval
            return (latest if latest > since else None), latest + interval
        return self._due_tick(since, now), self._next_tick(now)

    def between(self, since: float, until: float) -> Iterator[float]:
        """The ticks after `since` and before `until`, in order."""
        tick = self._tick_after(since)
        while tick is not None and tick < until:
            yield tick
            tick = self._tick_after(tick)

    def _tick_after(self, tick: float) -> float | None:
        return tick + self._interval_seconds if self._interval_seconds else self._next_tick(tick)

    def _due_tick(self, since: float, now: float) -> float | None:
        earlier_ticks = CronSim(self._fields, datetime.fromtimestamp(int(now) + 1, self._zone), reverse=True)
        latest = next(earlier_ticks, None)
        if latest and since < latest.timestamp() <= now:
            return latest.timestamp()
        return None

    def _next_tick(self, now: float) -> float | None:
        for tick in CronSim(self._fields, datetime.fromtimestamp(int(now), self._zone)):
            # In the hour that is repeated when clocks go back, the next tick by the wall clock may be in the past.
            if tick.timestamp() > now:
                return tick.timestamp()
        return None


def _time_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if name else get_localzone()
    except (KeyError, ValueError, OSError):
        raise UserError(f"timeZone {name!r} is not an IANA zone such as Europe/Paris") from None


def _interval_seconds(text: str) -> int | None:
    """The length of a schedule such as `@every 1h30m`. None for any other form."""
    word, _, duration = text.strip().partition(" ")
    if word != "@every":
        return None
    terms = DURATION_TERM.findall(duration)
    nanoseconds = sum(Decimal(count) * NANOSECONDS_PER_UNIT[unit] for count, unit in terms)
    if not terms or DURATION_TERM.sub("", duration.removeprefix("+")) or nanoseconds > MAX_DURATION_NANOSECONDS:
        raise UserError(f"{duration[:80]!r} is not a duration such as 1h30m or 1.5h")
    return max(int(nanoseconds) // 10**9, MIN_INTERVAL_SECONDS)


def _cron_fields(text: str) -> str:
    """The schedule as cronsim spells it."""
    fields = SHORTHANDS.get(text.strip(), text.replace("?", "*")).split()
    try:
        if len(fields) != 5:
            raise CronSimError("it needs five fields")
        # To Kubernetes `*/2` restricts a day field, so that the two day fields are alternatives.
        for position, whole_range in DAY_FIELD_RANGES.items():
            fields[position] = re.sub(r"^\*/(?!1$)", f"{whole_range}/", fields[position])
        # `1/2` means from 1 to the week's end. To Kubernetes that is Saturday, and to cronsim a second Sunday.
        fields[4] = re.sub(r"(^|,)([0-6]|[A-Za-z]{3})/", r"\1\2-6/", fields[4])
        expression = " ".join(fields)
        CronSim(expression, datetime(2000, 1, 1))
    except (CronSimError, ValueError) as error:
        raise UserError(f"{text[:80]!r} is not a schedule such as '*/15 * * * *': {error}") from None
    return expression
