"""The fence, which stops the writes of an operator that has lost its Lease."""

import asyncio
import json
import select
import socket

import pytest

from rayop.kube.connection.client import Client
from rayop.kube.connection.credentials import Credentials
from rayop.kube.errors import ApiError


def test_a_write_is_not_sent_if_the_lease_is_lost_while_it_connects(tmp_path):
    def fence():
        connected, _, _ = select.select([server], [], [], 0.5)
        if connected:
            raise ApiError(0, "the lease is lost")

    async def write():
        async with Client(Credentials(str(kubeconfig))) as client, asyncio.timeout(5):
            client.fence = fence
            await client.call("POST", "/api/v1/namespaces/ns/pods", {})

    with socket.create_server(("127.0.0.1", 0)) as server:
        kubeconfig = tmp_path / "kubeconfig"
        cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.getsockname()[1]}"}}
        context = {"name": "c", "context": {"cluster": "c"}}
        kubeconfig.write_text(json.dumps({"current-context": "c", "clusters": [cluster], "contexts": [context]}))

        with pytest.raises(ApiError, match="the lease is lost"):
            asyncio.run(write())

        with server.accept()[0] as connection:
            assert connection.recv(100) == b""
