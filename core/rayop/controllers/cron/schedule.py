"""A RayCronJob's schedule, in the dialect of Kubernetes' own CronJob."""

from __future__ import annotations

import re
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone

from rayop.errors import UserError

WORDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
UNITS = {"h": 3600, "m": 60, "s": 1}


class Schedule:
    def __init__(self, text: str, zone: str = "") -> None:
        try:
            self._zone: tzinfo = ZoneInfo(zone) if zone else get_localzone()
        except (KeyError, ValueError, OSError):
            raise UserError(f"timeZone {zone!r} is not an IANA zone such as Europe/Paris") from None
        self._fields, self._every = WORDS.get(text.strip(), text.replace("?", "*")), 0
        if "TZ=" in text:
            raise UserError("give the zone in timeZone, not in the schedule")
        if re.fullmatch(r"@every (\d{1,6}[hms]){1,3}", text.strip()):
            self._every = sum(int(count) * UNITS[unit] for count, unit in re.findall(r"(\d+)([hms])", text))
            if self._every < 60:
                raise UserError("a job is named after its minute, so @every needs 1m or more")
            return
        try:
            if len(fields := self._fields.split()) != 5:
                raise CronSimError("it needs five fields")
            # To Kubernetes `*/2` restricts a day field, so that the two day fields are alternatives.
            for index, whole in ((2, "1-31/"), (4, "0-6/")):
                fields[index] = re.sub(r"^\*/(?!1$)", whole, fields[index])
            self._fields = " ".join(fields)
            CronSim(self._fields, datetime(2000, 1, 1))
        except (CronSimError, ValueError) as error:
            raise UserError(f"{text[:80]!r} is not a schedule such as '*/15 * * * *': {error}") from None

    def around(self, since: float, now: float) -> tuple[float | None, float | None]:
        """The latest tick after `since` that is due by `now`, and the next tick after `now`."""
        if self._every:
            last = since + max(0, now - since) // self._every * self._every
            return last if last > since else None, last + self._every
        before = next(CronSim(self._fields, datetime.fromtimestamp(int(now) + 1, self._zone), reverse=True), None)
        # In the hour that is repeated when clocks go back, the next tick by the wall clock may be in the past.
        ticks = CronSim(self._fields, datetime.fromtimestamp(int(now), self._zone))
        after = next((tick for tick in ticks if tick.timestamp() > now), None)
        due = before.timestamp() if before and since < before.timestamp() <= now else None
        return due, after.timestamp() if after else None
