"""Serves `/healthz`, `/readyz` and `/metrics`."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

# Not `aiohttp.web`, which also imports a whole framework of routes, middleware and static files.
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response
from aiohttp.web_server import Server

from rayop.errors import UserError

SHUTDOWN_SECONDS = 0.1
Page = Callable[[], tuple[int, str]]


@contextlib.asynccontextmanager
async def serve(pages: Mapping[str, Mapping[str, Page]]) -> AsyncIterator[None]:
    """`pages` is by address, then by path."""

    def handler(by_path: Mapping[str, Page]) -> Callable[[BaseRequest], Awaitable[Response]]:
        async def handle(request: BaseRequest) -> Response:
            status, text = by_path[request.path]() if request.path in by_path else (404, "not found\n")
            return Response(status=status, text=text)

        return handle

    async with contextlib.AsyncExitStack() as stack:
        for address, by_path in pages.items():
            if address in ("", "0"):
                continue
            host, _, port = address.rpartition(":")
            server = Server(handler(by_path), access_log=None)
            stack.push_async_callback(server.shutdown, SHUTDOWN_SECONDS)
            try:
                listener = await asyncio.get_running_loop().create_server(server, host.strip("[]") or None, int(port))
            except (OSError, ValueError, OverflowError) as error:
                raise UserError(
                    f"cannot serve {' and '.join(by_path)} on {address!r} (write it as host:port): {error}"
                ) from None
            stack.callback(listener.close)
        yield
