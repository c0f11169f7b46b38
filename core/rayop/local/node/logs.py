"""The kubelet's HTTPS endpoint, from which the API server takes `kubectl logs`."""

import asyncio
import collections
import contextlib
import ssl
from collections.abc import Mapping
from pathlib import Path

from aiohttp import web

from rayop.local.node.pod import Pod
from rayop.local.node.process import Process

PORT = 10250


async def serve(pods: Mapping[str, Pod], certificate: Path, key: Path) -> None:
    """Listens on the cluster's loopback, which no pod can reach."""

    async def logs(request: web.Request) -> web.StreamResponse:
        return await _send(request, _find(request, pods))

    async def anything_else(_: web.Request) -> web.StreamResponse:
        raise web.HTTPNotImplemented(text="the local cluster serves logs only: no exec, attach or port-forward")

    application = web.Application()
    application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", logs)
    application.router.add_route("*", "/{rest:.*}", anything_else)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    runner = web.AppRunner(application, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", PORT, ssl_context=tls).start()


def _find(request: web.Request, pods: Mapping[str, Pod]) -> Process:
    namespace, name, wanted = (request.match_info[part] for part in ("namespace", "pod", "container"))
    for pod in reversed([*pods.values()]):
        for container in pod.containers:
            if (pod.namespace, pod.name, container.name) != (namespace, name, wanted):
                continue
            waiting = container.state.get("waiting")
            if request.query.get("previous") == "true":
                if not container.last_state:
                    raise web.HTTPBadRequest(text=f'container "{wanted}" in pod "{name}" has no earlier run')
                between_runs = waiting or container.state is container.last_state
                return container.runs[-1] if between_runs else container.runs[-2]
            if waiting and not container.runs:
                raise web.HTTPBadRequest(
                    text=f'container "{wanted}" in pod "{name}" is waiting to start: {waiting["reason"]}'
                )
            return container.runs[-1]
    raise web.HTTPNotFound(text=f'the node has no container "{wanted}" in pod "{name}"')


async def _send(request: web.Request, process: Process) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    await response.prepare(request)
    with process.log.open("rb") as log, contextlib.suppress(ConnectionError):
        if "tailLines" in request.query:
            await response.write(b"".join(collections.deque(log, int(request.query["tailLines"]))))
        while True:
            more = request.query.get("follow") == "true" and process.running
            while chunk := log.read(1 << 16):
                await response.write(chunk)
            if not more:
                break
            await asyncio.sleep(0.1)
    return response
