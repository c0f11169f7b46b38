"""Writes progress to the terminal. Text from logs and objects goes through `plain`, so it stays text."""

import re
import time

import typer

from rayop.kube.kinds import Obj
from rayop.wording import printable

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def plain(text: str) -> str:
    """Drops colour codes, which Ray writes even to files, and spells out anything else that a terminal would obey."""
    lines = _COLOUR.sub("", text).replace("\r\n", "\n").expandtabs().split("\n")
    return "\n".join(map(printable, lines))


def short_name(item: Obj) -> str:
    """With its namespace, unless that is the default one."""
    namespace, name = item["metadata"].get("namespace", "default"), item["metadata"]["name"]
    return str(name) if namespace == "default" else f"{namespace}/{name}"


class Terminal:
    def __init__(self) -> None:
        self._began = time.monotonic()

    def say(self, text: str, colour: str | None = None) -> None:
        """One event, after the seconds since the start. Further lines are set in under it."""
        stamp = typer.style(f"{time.monotonic() - self._began:5.0f}s", dim=True)
        first, *rest = plain(text).rstrip().split("\n")
        typer.echo("\n".join([f"{stamp}  {typer.style(first, fg=colour)}", *(f"{'':10}{line}" for line in rest)]))

    def quote(self, source: str, text: str) -> None:
        """A program's own output."""
        margin = typer.style(f"{'':8}{printable(source)} |", fg="cyan")
        for line in plain(text).removesuffix("\n").split("\n"):
            typer.echo(f"{margin} {line}")
