"""What every poll of a Ray dashboard has in common.

A plan holds each poll under a key, and the operator repeats it for as long as plans hold it. A kind defines its
own request and reply types on top of these, and only that kind's package reads the replies."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.cache.pod import Auth


@dataclass(frozen=True)
class DashboardAddress:
    """How to reach one cluster's dashboard: through its head Service, with its token."""

    namespace: str
    service: str
    port: int
    auth: Auth


@dataclass(frozen=True, kw_only=True)
class PollRequest:
    """A request that differs from the last one under its key is sent at once."""

    subject: str
    """What the poll is about, such as one attempt. With another subject it starts afresh, with no reply."""
    dashboard: DashboardAddress

    @property
    def needs_record(self) -> bool:
        """Whether it must not be sent until the workload's record is stored."""
        return False


@dataclass(frozen=True)
class PollReply:
    """The latest result of a poll. A reply that differs from the last one requeues the workload."""

    request: PollRequest
    error: str = ""
    """Why the dashboard gave no usable reply; empty if it gave one."""
    unauthorized: bool = False
    """The error is that the token is missing or was refused."""
    failing_since: float = 0
