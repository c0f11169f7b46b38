"""HTTP calls to a Ray dashboard, for any of its APIs. Each has a deadline and a size limit. None follows a redirect."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

import aiohttp
import orjson
from yarl import URL

from rayop.api import kinds, names
from rayop.cache.pod import Auth
from rayop.config.settings import Config
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Obj
from rayop.operator.polling.dashboard import NO_LOG, BodyEnd, Dashboard, DashboardError, post_secret, secret_text
from rayop.operator.polling.redaction import without_token
from rayop.reconcile.polls import DashboardAddress

DEADLINE_SECONDS = 5
DEADLINE_WITH_BODY_SECONDS = 20  # on a submission, Ray itself waits 10 s for its job agent
KEEP_ALIVE_SECONDS = 6
"""Longer than the pauses between a running job's polls, since a new connection costs more than a poll."""
MAX_ERROR_CHARS = 200
MAX_REPLY_BYTES = 2 * 2**20
LARGE_REPLY_BYTES = 2**19
MAX_LARGE_REPLY_BYTES = 16 * 2**20
"""Serve describes every replica and proxy, in about a kilobyte each."""
LARGE_REPLIES_AT_ONCE = 1
"""The largest takes some 100 MB while it is read and parsed."""


def session() -> aiohttp.ClientSession:
    """With no limit on connections, so that hung dashboards keep none from a healthy one. A poll uses only one."""
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
    no_deadline = aiohttp.ClientTimeout(total=None)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=no_deadline,
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        headers={"Accept-Encoding": "identity"},
    )


class HttpDashboard(Dashboard):
    """It remembers the token that it last read. Those that share `turns` take turns to hold a large reply."""

    def __init__(
        self, http: aiohttp.ClientSession, client: Client, config: Config, turns: asyncio.Semaphore | None = None
    ) -> None:
        self._http, self._client, self._config = http, client, config
        self._token_source: Auth | None = None
        self._turns = turns or asyncio.Semaphore()
        self._takes_large_replies = self._has_turn = False

    @contextlib.contextmanager
    def large_replies(self) -> Iterator[None]:
        self._takes_large_replies = True
        try:
            yield
        finally:
            if self._has_turn:
                self._turns.release()
            self._takes_large_replies = self._has_turn = False

    def forget_token(self) -> None:
        self._token_source = None

    def require_leadership(self) -> None:
        try:
            self._client.fence()
        except ApiError as error:
            raise DashboardError(error.message) from None

    async def call(
        self, address: DashboardAddress, method: str, path: str, body: Obj | None = None, *, expected: tuple[int, ...]
    ) -> tuple[int, bytes]:
        async with self._exchange(address, method, path, body) as (reply, timeout):
            raw = await self._read_body(reply, timeout)
        self._check(reply, raw, expected)
        return reply.status, raw

    async def read_end(self, address: DashboardAddress, path: str, max_bytes: int) -> BodyEnd | None:
        raw, size = bytearray(), 0
        async with self._exchange(address, "GET", path) as (reply, _):
            while chunk := await reply.content.readany():
                raw += chunk
                size += len(chunk)
                del raw[:-max_bytes]
        self._check(reply, bytes(raw), (200, *NO_LOG))
        return BodyEnd(bytes(raw), size) if reply.status == 200 else None

    @contextlib.asynccontextmanager
    async def stream(self, address: DashboardAddress, path: str) -> AsyncIterator[aiohttp.StreamReader]:
        """For a command, not for the operator: only the start of the reply has a deadline."""
        async with self._exchange(address, "GET", path) as (reply, timeout):
            if reply.status != 200:
                self._check(reply, await self._read_body(reply, timeout), (200,))
            timeout.reschedule(None)
            yield reply.content

    @contextlib.asynccontextmanager
    async def _exchange(
        self, address: DashboardAddress, method: str, path: str, body: Obj | None = None
    ) -> AsyncIterator[tuple[aiohttp.ClientResponse, asyncio.Timeout]]:
        deadline = DEADLINE_WITH_BODY_SECONDS if body else DEADLINE_SECONDS
        try:
            async with asyncio.timeout(deadline) as timeout:
                headers, data = await self._authorization(address), None
                if body:
                    headers["Content-Type"], data = "application/json", orjson.dumps(body)
                async with self._open(address, method, path, data, headers) as reply:
                    yield reply, timeout
        except TimeoutError:
            raise DashboardError(f"no reply within {deadline} s") from None
        except (aiohttp.ClientError, ApiError, OSError, ValueError) as error:
            raise DashboardError(str(error) or type(error).__name__) from None

    def _check(self, reply: aiohttp.ClientResponse, raw: bytes, expected: tuple[int, ...]) -> None:
        if reply.status in (401, 403):
            why = f"HTTP {reply.status}: it refuses the operator's token, or wants one"
            raise DashboardError(why, unauthorized=True)
        # Ray's own errors are plain text. A 404 in any other form is a proxy's, and says nothing about Ray.
        from_proxy = reply.status != 200 and reply.content_type in ("application/json", "text/html")
        if reply.status not in expected or from_proxy:
            text = raw[: MAX_ERROR_CHARS + len(self.token)].decode(errors="replace")
            raise DashboardError(f"HTTP {reply.status}: {without_token(text, self.token)[:MAX_ERROR_CHARS]}")

    async def _read_body(self, reply: aiohttp.ClientResponse, timeout: asyncio.Timeout) -> bytes:
        limit = MAX_LARGE_REPLY_BYTES if self._takes_large_replies else MAX_REPLY_BYTES
        raw = bytearray()
        while chunk := await reply.content.readany():
            raw += chunk
            if len(raw) > limit:
                raise DashboardError(f"its reply is larger than {limit // 2**20} MiB")
            if len(raw) > LARGE_REPLY_BYTES and self._takes_large_replies and not self._has_turn:
                await self._wait_for_turn(timeout)
        return bytes(raw)

    async def _wait_for_turn(self, timeout: asyncio.Timeout) -> None:
        """The wait is no fault of this dashboard's, so its deadline starts again afterwards."""
        timeout.reschedule(None)
        self._has_turn = await self._turns.acquire()
        timeout.reschedule(asyncio.get_running_loop().time() + DEADLINE_SECONDS)

    def _open(
        self, address: DashboardAddress, method: str, path: str, data: bytes | None, headers: dict[str, str]
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        if self._config.use_kubernetes_proxy:
            service = kinds.SERVICE.path(address.namespace, address.service)
            return self._client.open(method, f"{service}:{address.port}/proxy{path}", None, data, headers)
        host = names.service_host(address.service, address.namespace, self._config.cluster_domain)
        url = URL(f"http://{host}:{address.port}{path}", encoded=True)
        return self._http.request(method, url, data=data, headers=headers, allow_redirects=False)

    async def _authorization(self, address: DashboardAddress) -> dict[str, str]:
        auth = address.auth
        if auth.mode != "token" or not (auth.token or auth.secret):
            return {}
        if self._token_source != auth:
            token = auth.token or await self.read_secret(address.namespace, auth.secret, auth.key)
            if not token or not token.isprintable():
                raise DashboardError(f"Secret {auth.secret} has no token under the key {auth.key}", unauthorized=True)
            self.token, self._token_source = token, auth
        return {"x-ray-authorization": f"Bearer {self.token}"}

    async def read_secret(self, namespace: str, name: str, key: str) -> str:
        try:
            return secret_text(await self._client.get(kinds.SECRET, namespace, name), key)
        except ApiError as error:
            raise DashboardError(str(error)) from None

    async def create_secret(self, secret: Obj) -> None:
        await post_secret(self._client, secret)
