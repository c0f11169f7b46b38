"""A proxy between an operator and the real API server, which records requests and breaks them to order.

A rule picks requests by any field of `Request`, given as a value or a tuple of values, and by `when(request)`:

    proxy.answer(429, retry_after=1, verb="create", resource="pods", times=3)

It acts once unless `times` says otherwise; None is until `clear()`. The first rule that fits a request gets it.
"""

import asyncio
import contextlib
import http
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson
from aiohttp import web
from yarl import URL

from . import api
from .api import Obj
from .loop import Loop
from .sandbox import Sandbox

WRITES = ("create", "update", "patch", "delete", "deletecollection")
_HOP_BY_HOP = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}
_REASONS = {410: "Expired", 422: "Invalid", 500: "InternalError"}


@dataclass
class Request:
    verb: str
    """As RBAC spells it: get, list, watch, or one of WRITES."""
    resource: str
    """`pods`, `rayjobs/status`; empty for discovery."""
    namespace: str
    name: str
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    at: float = field(default_factory=time.monotonic)
    status: int | None = None
    """The API server's answer, or ours in its place."""

    def json(self) -> Any:
        return orjson.loads(self.body)

    def fits(self, when: "Callable[[Request], object] | None" = None, **fields: object) -> bool:
        choices = {name: wanted if isinstance(wanted, tuple) else (wanted,) for name, wanted in fields.items()}
        return all(getattr(self, name) in wanted for name, wanted in choices.items()) and bool(not when or when(self))


@dataclass(eq=False)
class Rule:
    action: str
    match: dict[str, Any]
    times: int | None
    detail: Any = None
    hits: int = 0
    """How often it acted. Assert on it, or a test may pass without having met its fault."""

    @property
    def spent(self) -> bool:
        return self.times is not None and self.hits >= self.times


class Proxy:
    def __init__(self, loop: Loop, sandbox: Sandbox, trust: ssl.SSLContext, serving: ssl.SSLContext) -> None:
        self.requests: list[Request] = []
        self.record = True
        self._loop, self._sandbox, self._trust, self._serving = loop, sandbox, trust, serving
        self._rules: list[Rule] = []
        self._watches: dict[asyncio.Queue[str], Request] = {}
        self._port = 0
        self._server: asyncio.Server | None = None
        loop.run(self._open())
        self.url = f"https://127.0.0.1:{self._port}"

    def seen(self, **match: Any) -> list[Request]:
        return [request for request in list(self.requests) if request.fits(**match)]

    def writes(self, **match: Any) -> list[Request]:
        return self.seen(**{"verb": WRITES, **match})

    def answer(
        self, status: int, *, message: str = "", retry_after: int = 0, times: int | None = 1, **match: Any
    ) -> Rule:
        """Answer in the API server's place. `answer(410, verb="watch")` is an expired watch, as a status."""
        return self._add(Rule("answer", match, times, (status, message or "injected by the proxy", retry_after)))

    def lose_reply(self, *, times: int | None = 1, **match: Any) -> Rule:
        """Let a write through, then drop the connection."""
        return self._add(Rule("lose", {"verb": WRITES, **match}, times))

    def delay(self, seconds: float, *, times: int | None = 1, **match: Any) -> Rule:
        """Hold a request before passing it on. If the client gives up first, it is never passed on."""
        return self._add(Rule("delay", match, times, seconds))

    def after_write(self, count: int, callback: Callable[[], object], **match: Any) -> Rule:
        """Call back once the API server has taken the Nth such write from now, before the client hears of it."""
        return self._add(Rule("count", {"verb": WRITES, **match}, count, callback))

    def drop_events(self, which: Callable[[str, Obj], object], *, times: int | None = None, **match: Any) -> Rule:
        """Leave out of JSON watches the events for which `which(type, object)` holds."""
        return self._add(Rule("drop", match, times, which))

    def silence_watches(self, **match: Any) -> int:
        """The watches that are open now stay open and say no more. Returns how many, as do the next two."""
        return self._loop.run(self._order("silence", match))

    def cut_watches(self, **match: Any) -> int:
        """They end in the middle of a line."""
        return self._loop.run(self._order("cut", match))

    def expire_watches(self, **match: Any) -> int:
        """They end with 410 inside the stream."""
        return self._loop.run(self._order("expire", match))

    @contextlib.contextmanager
    def away(self) -> Iterator[None]:
        """Drop every connection, and refuse new ones while the block lasts."""
        self._loop.run(self._hang_up())
        try:
            yield
        finally:
            self._loop.run(self._listen())

    def clear(self) -> None:
        self._rules = []

    def close(self) -> None:
        self._loop.run(self._hang_up())
        self._loop.run(self._upstream.close())

    def _add(self, rule: Rule) -> Rule:
        self._rules = [*(old for old in self._rules if not old.spent), rule]
        return rule

    def _fitting(self, request: Request, *actions: str) -> Iterator[Rule]:
        return (r for r in self._rules if r.action in actions and not r.spent and request.fits(**r.match))

    async def _order(self, what: str, match: dict[str, Any]) -> int:
        orders = [order for order, request in self._watches.items() if request.fits(**match)]
        for order in orders:
            order.put_nowait(what)
        return len(orders)

    async def _open(self) -> None:
        self._upstream = api.session(self._sandbox, self._trust, skip_auto_headers=["Accept-Encoding"])
        self._web = web.Server(self._handle, handler_cancellation=True, access_log=None)
        await self._listen()

    async def _listen(self) -> None:
        listener = self._sandbox.listen("127.0.0.1", self._port)
        self._port = listener.getsockname()[1]
        self._server = await asyncio.get_running_loop().create_server(self._web, sock=listener, ssl=self._serving)

    async def _hang_up(self) -> None:
        if self._server:
            self._server.close()
        for connection in self._web.connections:
            if connection.transport:
                connection.transport.abort()

    async def _handle(self, raw: web.BaseRequest) -> web.StreamResponse:
        request = _describe(raw, await raw.content.read())
        if self.record:
            self.requests.append(request)
        if rule := next(self._fitting(request, "answer", "lose", "delay"), None):
            rule.hits += 1
            if rule.action == "answer":
                request.status, message, retry_after = rule.detail
                headers = {"Retry-After": str(retry_after)} if retry_after else {}
                return web.json_response(_failure(rule.detail[0], message), status=rule.detail[0], headers=headers)
            if rule.action == "delay":
                await asyncio.sleep(rule.detail)
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            reply = await self._forward(raw, request)
            if reply is not None and not (rule and rule.action == "lose"):
                return reply
        if raw.transport:
            raw.transport.abort()
        return web.Response()

    async def _forward(self, raw: web.BaseRequest, request: Request) -> web.StreamResponse | None:
        url = URL(api.URL + raw.raw_path, encoded=True)
        sending = self._upstream.request(raw.method, url, data=request.body or None, headers=_passed_on(raw.headers))
        async with sending as upstream:
            request.status = upstream.status
            if request.verb == "watch" and upstream.ok:
                return await self._watch(raw, request, upstream)
            body = await upstream.read()
        for rule in self._fitting(request, "count") if upstream.ok else ():
            rule.hits += 1
            if rule.spent:
                rule.detail()
        return web.Response(status=upstream.status, body=body, headers=_passed_on(upstream.headers))

    async def _watch(
        self, raw: web.BaseRequest, request: Request, upstream: aiohttp.ClientResponse
    ) -> web.StreamResponse | None:
        reply = web.StreamResponse(headers=_passed_on(upstream.headers))
        await reply.prepare(raw)
        order: asyncio.Queue[str] = asyncio.Queue()
        self._watches[order] = request
        pump = self._loop.spawn(self._pump(request, upstream, reply, order))
        try:
            while (what := await order.get()) == "silence":
                pump.cancel()
            pump.cancel()
            match what:
                case "expire":
                    event = {"type": "ERROR", "object": _failure(410, "too old resource version")}
                    await reply.write(orjson.dumps(event) + b"\n")
                case "cut":
                    await reply.write(b'{"type":"MODIFIED","object":{"metadata":{"na')
                    await asyncio.sleep(0.05)  # an abort would discard what is still to be sent
                    return None
                case "broken":
                    return None
            return reply
        finally:
            pump.cancel()
            del self._watches[order]

    async def _pump(
        self, request: Request, upstream: aiohttp.ClientResponse, reply: web.StreamResponse, order: asyncio.Queue[str]
    ) -> None:
        lines, outcome = "json" in upstream.content_type, "broken"
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            async for data in upstream.content if lines else upstream.content.iter_any():
                if not (lines and self._drops(request, data)):
                    await reply.write(data)
            outcome = "ended"
        order.put_nowait(outcome)

    def _drops(self, request: Request, line: bytes) -> bool:
        for rule in self._fitting(request, "drop"):
            event = orjson.loads(line)
            if rule.detail(event["type"], event["object"]):
                rule.hits += 1
                return True
        return False


def _describe(raw: web.BaseRequest, body: bytes) -> Request:
    parts = raw.path.strip("/").split("/")
    parts = parts[2:] if parts[0] == "api" else parts[3:]
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces":
        namespace, parts = parts[1], parts[2:]
    name = "".join(parts[1:2])
    verb = {
        "GET": "watch" if raw.query.get("watch", "").lower() in ("1", "true") else "get" if name else "list",
        "DELETE": "delete" if name else "deletecollection",
        "POST": "create",
        "PUT": "update",
    }.get(raw.method, raw.method.lower())
    return Request(verb, "/".join(parts[:1] + parts[2:3]), namespace, name, raw.query, raw.headers, body)


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _HOP_BY_HOP}


def _failure(code: int, message: str) -> Obj:
    reason = _REASONS.get(code) or http.HTTPStatus(code).phrase.replace(" ", "")
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }
