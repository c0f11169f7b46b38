"""Splits a watch's byte stream into events, wherever the network cuts it."""

from __future__ import annotations

from rayop.kube.connection.decoding import loads
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Obj, dig

MAX_EVENT_BYTES = 32 * 2**20  # etcd refuses objects over 1.5 MB unless told otherwise


class Framer:
    """A line that is never finished is never delivered: the watch resumes from the last whole one."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._rest:
            lines[0] = bytes(self._rest) + lines[0]
            self._rest.clear()
        self._rest += rest
        if len(self._rest) > MAX_EVENT_BYTES:
            raise ApiError(0, f"a watch event is longer than {MAX_EVENT_BYTES} bytes")
        return [line for line in lines if line and not line.isspace()]


def parse_event(line: bytes) -> tuple[str, Obj, int]:
    """An event's type, object and resourceVersion. An ERROR event, or a line that is no event, raises."""
    try:
        event = loads(line)
        change, obj = event["type"], event["object"]
        if change == "ERROR":
            raise ApiError(int(obj["code"]), str(dig(obj, "message", "the watch failed")))
        return change, obj, int(obj["metadata"]["resourceVersion"])
    except (ValueError, KeyError, TypeError) as error:
        raise ApiError(0, f"not a watch event: {line[:80]!r}") from error
