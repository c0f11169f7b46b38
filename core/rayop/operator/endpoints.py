"""Serves `/healthz`, `/readyz` and `/metrics`."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from aiohttp import web

from rayop.errors import UserError

Page = Callable[[], tuple[int, str]]


@contextlib.asynccontextmanager
async def serve(pages: Mapping[str, Mapping[str, Page]]) -> AsyncIterator[None]:
    """`pages` is by address, then by path."""

    def handler(by_path: Mapping[str, Page]) -> Callable[[web.BaseRequest], Awaitable[web.Response]]:
        async def handle(request: web.BaseRequest) -> web.Response:
            status, text = by_path[request.path]() if request.path in by_path else (404, "not found\n")
            return web.Response(status=status, text=text)

        return handle

    async with contextlib.AsyncExitStack() as stack:
        for address, by_path in pages.items():
            if address in ("", "0"):
                continue
            host, _, port = address.rpartition(":")
            runner = web.ServerRunner(web.Server(handler(by_path), access_log=None), shutdown_timeout=0.1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            try:
                await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
            except (OSError, ValueError, OverflowError) as error:
                raise UserError(
                    f"cannot serve {' and '.join(by_path)} on {address!r} (write it as host:port): {error}"
                ) from None
        yield
