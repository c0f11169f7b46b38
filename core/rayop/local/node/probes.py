"""Carries out a probe or a lifecycle hook on a running container."""

import asyncio

import aiohttp

from rayop.kube.kinds import Obj
from rayop.local.node.process import Process


async def succeeds(action: Obj, process: Process, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds):
            return await _perform(action, process)
    except (OSError, aiohttp.ClientError, LookupError, ValueError):
        return False


async def _perform(action: Obj, process: Process) -> bool:
    if "exec" in action:
        return await process.execute(action["exec"]["command"])
    if "sleep" in action:
        await asyncio.sleep(action["sleep"]["seconds"])
        return True
    target = action.get("httpGet") or action.get("tcpSocket") or action["grpc"]
    named = {port.get("name"): port["containerPort"] for port in process.spec.get("ports", [])}
    host, port = target.get("host") or process.around.address, int(named.get(target["port"], target["port"]))
    if "httpGet" not in action:  # a gRPC probe only connects
        _, writer = await asyncio.open_connection(host, port)
        writer.close()
        return True
    url = f"{target.get('scheme', 'HTTP').lower()}://{host}:{port}/{target.get('path', '').removeprefix('/')}"
    headers = [(header["name"], header["value"]) for header in target.get("httpHeaders", [])]
    async with aiohttp.ClientSession() as session, session.get(url, headers=headers, ssl=False) as reply:
        return 200 <= reply.status < 400
