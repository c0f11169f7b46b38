"""A log's bytes as lines that a terminal will only show, and the joint between a log's start and its kept end."""

from __future__ import annotations

import codecs
import difflib
import re
from collections.abc import Sequence

from rayop.wording import printable

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
"""Ray colours the prefix of each line that a worker prints."""
LINE_END = re.compile(r"\r*\n|\r")
MAX_LINE_CHARS = 2**20
MIN_OVERLAP_LINES = 3


def shown(line: str) -> str:
    return "\t".join(map(printable, COLOUR.sub("", line).split("\t")))


def lines_of(text: str) -> list[str]:
    """A progress bar's every state is a line."""
    *lines, last = LINE_END.split(text)
    return [*lines, last] if last else lines


class LineBuffer:
    """A chunk may end within a character or a line."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._rest = ""

    def add(self, chunk: bytes) -> list[str]:
        text = self._rest + self._decoder.decode(chunk)
        body = text.rstrip("\r")  # a line feed may follow
        *lines, rest = LINE_END.split(body)
        self._rest = rest + text[len(body) :][:1]
        return lines if len(rest) < MAX_LINE_CHARS else [*lines, *self.flush()]

    def flush(self) -> list[str]:
        rest, self._rest = self._rest, ""
        return lines_of(rest)


def overlap_end(printed: Sequence[str], tail: Sequence[str]) -> int:
    """How many of the tail's lines have been printed. In doubt, fewer: a line is better shown twice than never."""
    match = difflib.SequenceMatcher(None, printed, tail, autojunk=False).find_longest_match()
    return match.b + match.size if match.size >= MIN_OVERLAP_LINES or match.b == 0 else 0
