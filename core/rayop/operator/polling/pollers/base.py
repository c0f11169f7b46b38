"""What a sort of poll must define: the calls that it makes, and how often. `operator.polling` does the waiting."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from rayop.kube.runtime import Runtime
from rayop.operator.polling.dashboard import Dashboard, DashboardError
from rayop.operator.polling.redaction import without_token
from rayop.reconcile.polls import PollReply, PollRequest

MAX_ERROR_CHARS = 500
Request = TypeVar("Request", bound=PollRequest)
Reply = TypeVar("Reply", bound=PollReply)


class Poller(ABC, Generic[Request, Reply]):
    """The conversation with Ray about one subject."""

    def __init__(self, dashboard: Dashboard, runtime: Runtime) -> None:
        self.dashboard, self.runtime = dashboard, runtime
        self.reply: Reply | None = None
        self.began = self.runtime.now()

    async def poll(self, request: Request) -> Reply:
        """Ask Ray once, and keep the reply. A dashboard's failure is a reply too."""
        before = self.carry_over(request)
        blank = dataclasses.replace(before, request=request, error="", unauthorized=False, failing_since=0)
        try:
            self.reply = await self.exchange(request, blank)
        except DashboardError as error:
            self.dashboard.forget_token()
            self.reply = dataclasses.replace(
                blank,
                error=without_token(str(error), self.dashboard.token)[:MAX_ERROR_CHARS],
                unauthorized=error.unauthorized,
                failing_since=before.failing_since or self.runtime.now(),
            )
        return self.reply

    @abstractmethod
    def carry_over(self, request: Request) -> Reply:
        """What still holds of `self.reply` even if Ray does not answer now, or an empty reply."""

    @abstractmethod
    async def exchange(self, request: Request, reply: Reply) -> Reply:
        """Make the calls, and return `reply` with what Ray said. Raises DashboardError."""

    @abstractmethod
    def interval(self, reply: Reply) -> float | None:
        """Seconds until the next poll; None to wait until the request changes."""

    def yields_to_load(self, reply: Reply) -> bool:
        """Whether the next poll may come later while the operator is behind with its passes."""
        return False

    def is_answered(self, request: Request) -> bool:
        """Whether a changed request need not be sent, since Ray could say nothing new."""
        return False

    def cannot_wait(self, request: Request) -> bool:
        """Whether a changed request cancels the calls that are under way."""
        return False
