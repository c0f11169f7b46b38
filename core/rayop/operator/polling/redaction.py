"""Takes a cluster's token out of text that came from that cluster."""

from __future__ import annotations

import itertools
import re

HIDDEN = "<hidden>"
MIN_PIECE_CHARS = 8
MIN_TAIL_CHARS = 3


def without_token(text: str, token: str) -> str:
    """Pieces of the token go too, since Ray cuts a log at any character, and a terminal wraps it."""
    if not token:
        return text
    size = min(MIN_PIECE_CHARS, len(token))
    pieces = {token[start : start + size] for start in range(len(token) - size + 1)}
    secret: set[int] = set()
    for piece in pieces:
        start = text.find(piece)
        while start >= 0:
            secret.update(range(start, start + size))
            start = text.find(piece, start + 1)
    for length in range(MIN_TAIL_CHARS, size):  # Ray's cut begins a line
        for tail in re.finditer(f"^{re.escape(token[-length:])}", text, re.MULTILINE):
            secret.update(range(*tail.span()))
    if not secret:
        return text
    runs = itertools.groupby(enumerate(text), key=lambda item: item[0] in secret)
    return "".join(HIDDEN if is_secret else "".join(char for _, char in run) for is_secret, run in runs)
