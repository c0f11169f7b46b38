"""Tells whether a driver's log still grows. Ray does not give a log's size, so its last lines stand for it."""

from __future__ import annotations

import dataclasses

from rayop.kinds.job.log.polls import WHOLE, StallReply, StallRequest, log_path
from rayop.kube.runtime import Runtime
from rayop.operator.polling.dashboard import BodyEnd, Dashboard, DashboardError
from rayop.operator.polling.pollers.base import Poller

COMPARED_LINES = 1000
COMPARED_BYTES = 256 * 1024
LOOKS_PER_LIMIT = 10
WHOLE_LOOKS_PER_LIMIT = 3
MIN_INTERVAL_SECONDS = 1
QUOTED_LINES = 10
MAX_QUOTED_CHARS = 4000


class StallPoller(Poller[StallRequest, StallReply]):
    """Its clock starts at its own first look, so a new operator gives each job the whole limit again."""

    def __init__(self, dashboard: Dashboard, runtime: Runtime) -> None:
        super().__init__(dashboard, runtime)
        self._fingerprint: tuple[int, int] | None = None
        self._quiet_since = 0.0
        self._reads_whole = False

    def carry_over(self, request: StallRequest) -> StallReply:
        return StallReply(request)

    def interval(self, reply: StallReply) -> float:
        limit = reply.request.seconds
        pause = limit / (WHOLE_LOOKS_PER_LIMIT if self._reads_whole else LOOKS_PER_LIMIT)
        until_stalled = self._quiet_since + limit - self.runtime.monotonic()
        return max(min(pause, until_stalled) if until_stalled > 0 else pause, MIN_INTERVAL_SECONDS)

    async def exchange(self, request: StallRequest, reply: StallReply) -> StallReply:
        asked_at = self.runtime.monotonic()
        end = await self._read(request, COMPARED_LINES)
        self._reads_whole = _may_hide_growth(end)
        if self._reads_whole:
            end = await self._read(request, WHOLE)
        if (fingerprint := (hash(end.raw), end.size)) != self._fingerprint:
            self._fingerprint, self._quiet_since = fingerprint, self.runtime.monotonic()
        if asked_at - self._quiet_since < request.seconds:
            return reply
        text = self.dashboard.quote(end.raw.decode(errors="replace"), MAX_QUOTED_CHARS)
        return dataclasses.replace(reply, stalled=True, last_lines="\n".join(text.splitlines()[-QUOTED_LINES:]))

    async def _read(self, request: StallRequest, lines: int) -> BodyEnd:
        end = await self.dashboard.read_end(request.dashboard, log_path(request.job_id, lines), COMPARED_BYTES)
        if end is None:
            raise DashboardError("Ray cannot find the job's log")
        return end


def _may_hide_growth(end: BodyEnd) -> bool:
    """Lines that repeat would look the same after more of them, unless they are all that there is."""
    is_whole = end.size == len(end.raw) and end.raw.count(b"\n") < COMPARED_LINES - 1
    return not is_whole and end.raw[len(end.raw) // 2 :] in end.raw[:-1]
