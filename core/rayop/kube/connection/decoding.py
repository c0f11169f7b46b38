"""Decodes the API server's JSON so that one absurdly nested object cannot hide the others of its list or watch.

The server stores 10,000 levels in a field that a CRD leaves open. orjson reads 1,024 and writes 255."""

from __future__ import annotations

import re
from typing import Any

import orjson

MAX_WRITTEN_DEPTH = 250
"""A little under orjson's limit."""
MAX_KEPT_DEPTH = 128
"""In a reply that is too deep, what lies below this becomes null. Validation refuses a spec well before that depth."""
STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{}]')
MANAGED_FIELDS = re.compile(rb'"managedFields":\[([^]]*+)]')


def without_managed_fields(raw: bytes) -> bytes:
    """They are much of the work of parsing a list. One that is not plainly a flat array is left as it is."""

    def emptied(found: re.Match[bytes]) -> bytes:
        inside = found[1]
        ends_outside_a_string = b"\\\\" not in inside and (inside.count(b'"') - inside.count(b'\\"')) % 2 == 0
        return b'"managedFields":[]' if ends_outside_a_string and b"[" not in inside else found[0]

    return MANAGED_FIELDS.sub(emptied, raw)


def loads(raw: bytes) -> Any:
    """Raises orjson.JSONDecodeError for what is not JSON."""
    try:
        value = orjson.loads(raw)
        if raw.count(b"{") + raw.count(b"[") > MAX_WRITTEN_DEPTH:
            orjson.dumps(value)  # the cheapest test of its depth
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return orjson.loads(_pruned(raw))
    return value


def _pruned(raw: bytes) -> bytes:
    kept, kept_from, depth = bytearray(), 0, 0
    for token in STRING_OR_BRACKET.finditer(raw):
        if token[0] in b"[{":
            depth += 1
            if depth == MAX_KEPT_DEPTH + 1:
                kept += raw[kept_from : token.start()] + b"null"
                kept_from = len(raw)
        elif token[0] in b"]}":
            depth -= 1
            if depth == MAX_KEPT_DEPTH:
                kept_from = token.end()
    return bytes(kept) + raw[kept_from:]
