"""Raw JSON calls to the API server. Each has a deadline, few are in flight at once, and a 429 is waited out."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import orjson
from aiohttp.connector import Connection
from yarl import URL

from rayop.kube.connection.credentials import Credentials
from rayop.kube.connection.decoding import loads, without_managed_fields
from rayop.kube.errors import ApiError, NoCluster
from rayop.kube.kinds import Kind, Obj, dig
from rayop.kube.server_clock import SERVER_CLOCK

DEADLINE_SECONDS = 35
SERVER_DEADLINE = "30s"  # the server gives up first, so that no write lands after we have stopped waiting
PAGE_SIZE = "250"
MAX_TRIES = 5
ROUND_TRIP_MEMORY_SECONDS = 60
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"


class Client:
    """Use as `async with Client(Credentials()) as client`."""

    def __init__(self, credentials: Credentials, in_flight: int = 128, qps: float = 0, burst: int = 0) -> None:
        self.credentials = credentials
        self.fence: Callable[[], None] = lambda: None
        """Called just before each write is sent; it raises ApiError to stop the write."""
        self.observe: Callable[[str, int, float], None] = lambda method, status, seconds: None
        self.round_trip = 0.0
        """The seconds that the quickest recent write took. Unlike their mean, it hardly grows with our own load."""
        self._round_trip_at = -math.inf
        self._in_flight = asyncio.Semaphore(in_flight)
        self._request_interval = 1 / qps if qps else 0
        self._burst = burst
        self._next_request_at = 0.0
        self._served: dict[Kind, Kind] = {}

    async def __aenter__(self) -> Self:
        await self.credentials.refresh()
        self._http = aiohttp.ClientSession(
            connector=_FencedConnector(self),
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "rayop", "Accept-Encoding": "identity"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        data: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One exchange, whatever its status. The caller sets the deadline."""
        credentials = self.credentials
        await self._renew_credentials()
        try:
            url = URL(credentials.host + path + _query(*(query or {}).items()), encoded=True)
            async with self._http.request(
                method,
                url,
                data=data,
                headers=[*credentials.headers, *(headers or {}).items()],
                ssl=credentials.tls,
                proxy=credentials.proxy,
                server_hostname=credentials.server_name,
                allow_redirects=False,
            ) as reply:
                yield reply
        except aiohttp.ClientHttpProxyError as error:  # its own text has the proxy's URL, with any password
            raise ApiError(0, f"the proxy to {credentials.host} answers {error.status} {error.message}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(0, f"no answer from {credentials.host}: {error or type(error).__name__}") from error

    async def _renew_credentials(self) -> None:
        try:
            if self.credentials.stale:
                await self.credentials.refresh()
        except NoCluster as error:
            raise ApiError(0, f"cannot log in to {self.credentials.host}: {error}") from error

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, str] | None = None,
        *,
        metadata_only: bool = False,
        managed_fields: bool = True,
    ) -> Obj:
        """Call and decode. A PATCH is a merge patch."""
        headers = {"Accept": METADATA_ONLY if metadata_only else "application/json"}
        data = None
        if body is not None:
            data = orjson.dumps(body)
            headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        query = {"timeout": SERVER_DEADLINE, **(query or {})}
        async with self._in_flight:
            for attempt in range(MAX_TRIES):
                status, raw, pause = await self._send(method, path, query, data, headers)
                if status == 401 and attempt == 0:  # the token may have been replaced
                    self.credentials.invalidate()
                elif status == 429:
                    await asyncio.sleep(pause)  # still counted as in flight, so that the server's load really drops
                else:
                    break
        return decode(status, raw if managed_fields else without_managed_fields(raw))

    async def _send(
        self, method: str, path: str, query: Mapping[str, str], data: bytes | None, headers: Mapping[str, str]
    ) -> tuple[int, bytes, float]:
        if self._request_interval:
            await self._wait_for_rate_limit()
        await self._renew_credentials()  # before the deadline starts, since a login may wait for its user
        began, status = time.monotonic(), 0
        try:
            async with asyncio.timeout(DEADLINE_SECONDS), self.open(method, path, query, data, headers) as reply:
                if reply.ok:  # an error may be a proxy's
                    SERVER_CLOCK.observe(reply.headers.get("Date", ""), time.monotonic() - began)
                raw, status = await reply.read(), reply.status
                if method != "GET" and reply.ok:
                    self._note_round_trip(began)
                return status, raw, retry_after(reply)
        except TimeoutError:
            raise ApiError(0, f"no answer from {self.credentials.host} within {DEADLINE_SECONDS} s") from None
        finally:
            self.observe(method, status, time.monotonic() - began)

    def _note_round_trip(self, began: float) -> None:
        now = time.monotonic()
        if now - began < self.round_trip or now - self._round_trip_at > ROUND_TRIP_MEMORY_SECONDS:
            self.round_trip, self._round_trip_at = now - began, now

    async def _wait_for_rate_limit(self) -> None:
        """A token bucket: after a quiet time, `burst` requests go at once."""
        now = time.monotonic()
        earliest = now - self._burst * self._request_interval
        self._next_request_at = max(self._next_request_at, earliest) + self._request_interval
        await asyncio.sleep(self._next_request_at - now)

    def served(self, kind: Kind) -> Kind:
        """The kind at the version in which it was last listed."""
        return self._served.get(kind, kind)

    async def get(self, kind: Kind, namespace: str, name: str) -> Obj | None:
        try:
            return await self.call("GET", self.served(kind).path(namespace, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def pages(
        self, kind: Kind, namespace: str = "", quick: bool = False, managed_fields: bool = True
    ) -> AsyncIterator[Obj]:
        """A consistent list, a page at a time, so that a large one never sits in memory whole.

        A `quick` one comes from the API server's cache, as one page. It may lag, and may lack `managedFields`."""
        query = {"limit": PAGE_SIZE, **kind.selectors(), **({"resourceVersion": "0"} if quick else {})}
        page = await self._first_page(kind, namespace, query, managed_fields and not quick)
        query.pop("resourceVersion", None)  # a server with no cache does page, and refuses it beside `continue`
        served = self.served(kind)
        while True:
            page["items"] = page.get("items") or []
            for item in page["items"]:
                item.update(apiVersion=served.api_version, kind=kind.name)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return
            page = await self.call("GET", served.path(namespace), query=query, managed_fields=managed_fields)

    async def _first_page(self, kind: Kind, namespace: str, query: Mapping[str, str], managed_fields: bool) -> Obj:
        """Also finds the newest of the kind's versions that the cluster serves."""
        for api_version in kind.api_versions:
            candidate = dataclasses.replace(kind, api_version=api_version)
            try:
                page = await self.call("GET", candidate.path(namespace), query=query, managed_fields=managed_fields)
            except ApiError as error:
                if error.status != 404 or api_version == kind.api_versions[-1]:
                    raise
            else:
                break
        self._served[kind] = candidate
        return page

    async def list(self, kind: Kind, namespace: str = "") -> list[Obj]:
        return [item async for page in self.pages(kind, namespace) for item in page["items"]]


class _FencedConnector(aiohttp.TCPConnector):
    """Calls the client's fence once a write has its connection, since a handshake can outlast the Lease."""

    def __init__(self, client: Client) -> None:
        super().__init__(limit=0, keepalive_timeout=60)
        self._client = client

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        connection = await super().connect(req, traces, timeout)
        try:
            if req.method != "GET":
                self._client.fence()
        except ApiError:
            connection.release()
            raise
        return connection


@functools.lru_cache(maxsize=8)
def _query(*pairs: tuple[str, str]) -> str:
    return f"?{urlencode(pairs)}" if pairs else ""


def retry_after(reply: aiohttp.ClientResponse) -> float:
    seconds = reply.headers.get("Retry-After", "")
    return min(float(seconds), 60) if seconds.isdecimal() else 1


def decode(status: int, raw: bytes) -> Obj:
    """The reply's object, or its refusal as an ApiError."""
    try:
        body = loads(raw)
    except orjson.JSONDecodeError:
        body = None
    if not isinstance(body, dict):
        raise ApiError(status if status >= 300 else 0, f"HTTP {status}: {raw[:200].decode(errors='replace')}")
    if status >= 300:
        causes = tuple(cause.get("reason", "") for cause in dig(body, "details.causes", ()))
        raise ApiError(status, str(body.get("message") or f"HTTP {status}"), str(body.get("reason", "")), causes)
    return body
