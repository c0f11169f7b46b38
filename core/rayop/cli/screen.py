"""Colour and tables on a terminal, plain text in a pipe. All text goes through `printable`, and none is markup."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rayop.cli.options import Format
from rayop.deploy.manifests import dump
from rayop.diagnose.findings import Finding
from rayop.kube.kinds import Obj
from rayop.wording import printable

COLOURS = {"ok": "green", "note": "cyan", "warning": "yellow", "error": "bold red"}
Part = str | tuple[str, str]
"""Text, alone or with its style."""


class Screen:
    def __init__(self, stderr: bool = False) -> None:
        self._console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)

    def line(self, *parts: Part) -> None:
        self._console.print(self._text(*parts), soft_wrap=True)

    def clear(self) -> None:
        """It does nothing to a pipe."""
        self._console.clear()

    def _text(self, *parts: Part) -> Text:
        encoding, text = self._console.encoding, Text()
        for part in parts:
            words, style = (part, "") if isinstance(part, str) else part
            text.append(printable(words).encode(encoding, "backslashreplace").decode(encoding), style)
        return text

    @property
    def branches(self) -> tuple[str, str, str]:
        """For a tree: a middle branch, the last one, and the trunk."""
        return ("|- ", "`- ", "|  ") if self._console.options.ascii_only else ("├─ ", "└─ ", "│  ")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Part]], indent: int = 0) -> None:
        cells = [[self._text(cell) for cell in row] for row in rows]
        if self._console.is_terminal:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for header in headers:
                table.add_column(header, overflow="fold")
            for row in cells:
                table.add_row(*row)
            self._console.print(Padding.indent(table, indent))
            return
        lines = [list(headers), *([cell.plain for cell in row] for row in cells)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ((" " * indent + "   ".join(map(str.ljust, line, widths))).rstrip() for line in lines)
        self._console.out("\n".join(padded))

    def finding(self, finding: Finding) -> None:
        about = f"{finding.about}: " if finding.about else ""
        self.line((f"{finding.level}: ", COLOURS[finding.level]), (about, "bold"), finding.text)
        if finding.advice:
            self.line("  ", finding.advice)


def print_data(data: Obj, form: Format) -> None:
    """Both forms escape all but printable ASCII."""
    sys.stdout.write(json.dumps(data, indent=2) + "\n" if form is Format.JSON else dump([data]))
    sys.stdout.flush()
