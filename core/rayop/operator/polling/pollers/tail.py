"""Copies the end of a driver's log into a Secret. It makes that write itself, so that a slow one holds up no pass."""

from __future__ import annotations

import base64

from rayop.kinds.job.log.polls import TailReply, TailRequest, log_path
from rayop.kinds.job.log.tail import CUT_KEY, LOG_KEY, MAX_TAIL_BYTES, MAX_TAIL_LINES
from rayop.kube.runtime import Runtime
from rayop.operator.polling.dashboard import Dashboard, DashboardError
from rayop.operator.polling.pollers.base import Poller
from rayop.operator.polling.redaction import without_token


class TailPoller(Poller[TailRequest, TailReply]):
    def __init__(self, dashboard: Dashboard, runtime: Runtime) -> None:
        super().__init__(dashboard, runtime)
        self._copy = b""
        self._is_cut = self._is_stored = False

    def carry_over(self, request: TailRequest) -> TailReply:
        return TailReply(request)

    def interval(self, reply: TailReply) -> float | None:
        return reply.request.every

    def cannot_wait(self, request: TailRequest) -> bool:
        return request.head_is_lost and not self._is_stored

    async def exchange(self, request: TailRequest, reply: TailReply) -> TailReply:
        if self._is_stored:
            return reply
        try:
            await self._take_copy(request)
        except DashboardError:
            if not self._copy:
                raise
        if request.every is None and self._copy:
            await self._store(request)
        return reply

    async def _take_copy(self, request: TailRequest) -> None:
        path = log_path(request.job_id, MAX_TAIL_LINES)
        if request.head_is_lost:
            raise DashboardError("the head was lost")
        if (end := await self.dashboard.read_end(request.dashboard, path, MAX_TAIL_BYTES)) and end.size:
            self._copy = end.raw
            self._is_cut = end.size > len(end.raw) or end.raw.count(b"\n") >= MAX_TAIL_LINES - 1

    async def _store(self, request: TailRequest) -> None:
        hidden = without_token(self._copy.decode(errors="replace"), self.dashboard.token).encode()
        data = {LOG_KEY: base64.b64encode(hidden[-MAX_TAIL_BYTES:]).decode()}
        if self._is_cut or len(hidden) > MAX_TAIL_BYTES:
            data[CUT_KEY] = ""
        await self.dashboard.create_secret(request.secret | {"data": data})
        self._copy, self._is_stored = b"", True
