"""What a poller needs of a Ray dashboard. `http_dashboard` reaches a real one, and `rayop.offline` one in memory."""

from __future__ import annotations

import base64
import contextlib
from abc import ABC, abstractmethod
from typing import NamedTuple

import orjson

from rayop.api import kinds
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Obj, dig
from rayop.kube.transport import Transport
from rayop.operator.polling.redaction import without_token
from rayop.reconcile.polls import DashboardAddress

NO_LOG = (404, 500)
"""Ray answers 500 for a job that it does not know, and for a log whose node has gone."""


class BodyEnd(NamedTuple):
    raw: bytes
    size: int
    """Of the whole body."""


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
    async def create_secret(self, secret: Obj) -> None:
        """Unless it exists. Raise DashboardError if the API server refuses."""

    @abstractmethod
    async def read_end(self, address: DashboardAddress, path: str, max_bytes: int) -> BodyEnd | None:
        """The end of a log of any length. None if Ray has no such log. Raises DashboardError."""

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


async def post_secret(transport: Transport, secret: Obj) -> None:
    meta = secret["metadata"]
    try:
        await transport.call("POST", kinds.SECRET.path(meta["namespace"]), secret, metadata_only=True)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise DashboardError(f"cannot create Secret {meta['name']}: {error.message}") from None


def secret_text(secret: Obj | None, key: str) -> str:
    try:
        return base64.b64decode(dig(secret, "data", {}).get(key, "")).decode().strip()
    except ValueError:
        return ""
