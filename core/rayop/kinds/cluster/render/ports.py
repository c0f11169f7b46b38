"""Finds the ports that a group's Ray listens on."""

from __future__ import annotations

import re

from rayop.kube.kinds import Obj

MAX_PORT = 65535


def port_number(params: dict[str, str], name: str, usual: int) -> int:
    """The port that a start param names. `usual` if it is absent or no plain number, such as `$PORT`."""
    text = params.get(name, "")
    if re.fullmatch(r"[0-9]{1,5}", text) and 1 <= int(text) <= MAX_PORT:
        return int(text)
    return usual


def named_port(container: Obj, name: str) -> int | None:
    return next((port["containerPort"] for port in container.get("ports", ()) if port.get("name") == name), None)
