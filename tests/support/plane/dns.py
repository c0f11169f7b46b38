"""Stands in for cluster DNS: every name is 127.0.0.1, where the dashboard tells clusters apart by the Host header."""

import asyncio
import struct
from typing import Any, cast

_HEADER, _TYPE_A = 12, 1


class Dns(asyncio.DatagramProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        name_ends = data.index(b"\0", _HEADER) + 1
        wants_ipv4 = struct.unpack_from("!H", data, name_ends) == (_TYPE_A,)
        reply = data[:2] + struct.pack("!5H", 0x8580, 1, wants_ipv4, 0, 0) + data[_HEADER : name_ends + 4]
        if wants_ipv4:
            reply += struct.pack("!3HIH4B", 0xC000 | _HEADER, _TYPE_A, 1, 30, 4, 127, 0, 0, 1)
        self._transport.sendto(reply, addr)
