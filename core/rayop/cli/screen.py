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
MAX_STYLED_ROWS = 200
"""A longer table is printed plain, since laying it out takes seconds."""
Part = str | tuple[str, str]
"""Text, alone or with its style."""


class Screen:
    def __init__(self, stderr: bool = False) -> None:
        self._console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
        self._encoding = self._console.encoding

    def line(self, *parts: Part) -> None:
        self._console.print(self._text(*parts), soft_wrap=True)

    def clear(self) -> None:
        """It does nothing to a pipe."""
        self._console.clear()

    def _text(self, *parts: Part) -> Text:
        text = Text()
        for part in parts:
            text.append(self._plain(part), "" if isinstance(part, str) else part[1])
        return text

    def _plain(self, part: Part) -> str:
        words = printable(part if isinstance(part, str) else part[0])
        return words.encode(self._encoding, "backslashreplace").decode(self._encoding)

    @property
    def branches(self) -> tuple[str, str, str]:
        """For a tree: a middle branch, the last one, and the trunk."""
        return ("|- ", "`- ", "|  ") if self._console.options.ascii_only else ("├─ ", "└─ ", "│  ")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Part]], indent: int = 0) -> None:
        cells = list(rows)
        if self._console.is_terminal and len(cells) <= MAX_STYLED_ROWS:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for header in headers:
                table.add_column(header, overflow="fold")
            for row in cells:
                table.add_row(*map(self._text, row))
            self._console.print(Padding.indent(table, indent))
            return
        lines = [list(headers), *([self._plain(cell) for cell in row] for row in cells)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ((" " * indent + "   ".join(map(str.ljust, line, widths))).rstrip() for line in lines)
        print("\n".join(padded), file=self._console.file, flush=True)

    def finding(self, finding: Finding) -> None:
        about = f"{finding.about}: " if finding.about else ""
        self.line((f"{finding.level}: ", COLOURS[finding.level]), (about, "bold"), finding.text)
        if finding.advice:
            self.line("  ", finding.advice)


def print_data(data: Obj, form: Format) -> None:
    """Both forms escape all but printable ASCII."""
    sys.stdout.write(json.dumps(data, indent=2) + "\n" if form is Format.JSON else dump([data]))
    sys.stdout.flush()
