"""What a poller needs of a Ray dashboard. `http_dashboard` reaches a real one, and `rayop.offline` one in memory."""

from __future__ import annotations

import base64
import contextlib
from abc import ABC, abstractmethod

import orjson

from rayop.kube.kinds import Obj, dig
from rayop.operator.polling.redaction import without_token
from rayop.reconcile.polls import DashboardAddress


class DashboardError(Exception):
    """The dashboard gave no usable reply."""

    def __init__(self, why: str, unauthorized: bool = False) -> None:
        super().__init__(why)
        self.unauthorized = unauthorized


class Dashboard(ABC):
    """The transport of one poll."""

    token = ""
    """The token that it last sent."""

    def quote(self, text: str, max_chars: int) -> str:
        """The end of what Ray or a program said, fit to be stored where others can read it."""
        return without_token(text[-max_chars - len(self.token) :], self.token)[-max_chars:]

    def large_replies(self) -> contextlib.AbstractContextManager[None]:
        """Replies may be far longer in this block. Few polls have such a one at once, so keep none beyond it."""
        return contextlib.nullcontext()

    @abstractmethod
    def forget_token(self) -> None:
        """Read the Secret again before the next call, since its token may have been replaced."""

    @abstractmethod
    async def read_secret(self, namespace: str, name: str, key: str) -> str:
        """Empty if there is no such text. Raise DashboardError if the API server does not say."""

    @abstractmethod
    def require_leadership(self) -> None:
        """Raise DashboardError if another operator may lead by now. For a call that only the leader may make."""

    @abstractmethod
    async def call(
        self, address: DashboardAddress, method: str, path: str, body: Obj | None = None, *, expected: tuple[int, ...]
    ) -> tuple[int, bytes]:
        """Return the HTTP status and body of Ray's reply. Raise DashboardError unless the status is an expected one."""


def json_object(raw: bytes) -> Obj:
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(raw), dict):
            return value
    raise DashboardError(f"its reply is not JSON: {raw[:100]!r}")


def secret_text(secret: Obj | None, key: str) -> str:
    try:
        return base64.b64decode(dig(secret, "data", {}).get(key, "")).decode().strip()
    except ValueError:
        return ""
