"""The cluster's private network: one bridge, a namespace for each pod, and no route that leads out."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from pyroute2 import IPRoute, NetlinkError

from rayop.errors import UserError
from rayop.local.sandbox import linux

PODS = IPv4Network("10.244.0.0/16")
SERVICES = IPv4Network("10.96.0.0/16")
GATEWAY = str(PODS[1])
_BRIDGE = "pods"


@contextlib.contextmanager
def _netlink() -> Iterator[Any]:
    try:
        with IPRoute() as routes:
            yield routes
    except NetlinkError as error:
        raise UserError(f"the kernel refused a network device: {error}. Try `sudo modprobe -a bridge veth`.") from None


def make_bridge() -> None:
    with _netlink() as routes:
        loopback = routes.link_lookup(ifname="lo")[0]
        routes.link("set", index=loopback, state="up")
        # A bridge with no address of its own takes that of a port, and pods lose the gateway when that port goes.
        routes.link("add", ifname=_BRIDGE, kind="bridge", address="02:00:0a:f4:00:01")
        bridge = routes.link_lookup(ifname=_BRIDGE)[0]
        routes.addr("add", index=bridge, address=GATEWAY, prefixlen=PODS.prefixlen)
        routes.link("set", index=bridge, state="up")
        # Every address of a subnet on the loopback device is local, so the node can listen on any ClusterIP.
        routes.addr("add", index=loopback, address=str(SERVICES[-2]), prefixlen=SERVICES.prefixlen)


@dataclass(frozen=True)
class PodNetwork:
    """A pod's network, host name and IPC namespaces. They, and the veth, last while a descriptor is open."""

    namespaces: tuple[int, ...]

    @classmethod
    async def make(cls, address: str, hostname: str) -> PodNetwork:
        # Namespaces belong to a thread, so this one is used for nothing else.
        thread = ThreadPoolExecutor(1)
        try:
            return cls(await asyncio.get_running_loop().run_in_executor(thread, _connect, address, hostname))
        finally:
            thread.shutdown(wait=False)

    def close(self) -> None:
        for namespace in self.namespaces:
            os.close(namespace)


def _connect(address: str, hostname: str) -> tuple[int, ...]:
    port = f"v{int(IPv4Address(address)):x}"
    with open("/proc/thread-self/ns/net") as cluster:
        linux.unshare(linux.NETWORK | linux.HOSTNAME | linux.IPC)
        namespaces = tuple(os.open(f"/proc/thread-self/ns/{kind}", os.O_RDONLY) for kind in ("net", "uts", "ipc"))
        socket.sethostname(hostname)
        with _netlink() as routes:
            routes.link("add", ifname="eth0", kind="veth", peer={"ifname": port, "net_ns_fd": cluster.fileno()})
            eth0 = routes.link_lookup(ifname="eth0")[0]
            routes.addr("add", index=eth0, address=address, prefixlen=PODS.prefixlen)
            routes.link("set", index=routes.link_lookup(ifname="lo")[0], state="up")
            routes.link("set", index=eth0, state="up")
            routes.route("add", dst=str(SERVICES), gateway=GATEWAY)
        linux.join(cluster.fileno())
    with _netlink() as routes:
        bridge = routes.link_lookup(ifname=_BRIDGE)[0]
        routes.link("set", index=routes.link_lookup(ifname=port)[0], master=bridge, state="up")
    return namespaces


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str, port: int) -> None:
    """Joins an accepted connection to `host:port` until both sides have closed."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        try:
            while data := await source.read(1 << 16):
                sink.write(data)
                await sink.drain()
            sink.write_eof()
        except OSError:
            sink.close()

    with contextlib.closing(writer), contextlib.suppress(OSError):
        far_reader, far_writer = await asyncio.open_connection(host, port)
        with contextlib.closing(far_writer):
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
