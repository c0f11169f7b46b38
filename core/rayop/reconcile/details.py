"""Tells when a new status differs from the stored one only in passing details of its messages.

A scheduler's counts can change every second, for hundreds of waiting workloads. Such a change is stored, but seldom."""

from __future__ import annotations

import re
from typing import Any

DETAIL_DELAY_SECONDS = 30
"""How long the write of such a status may wait."""
DETAIL = re.compile(
    r"""
      (?<=-head|orker)-[a-z0-9]{5}\b    # the random suffix of a head's or a worker's name
    | (?<![\w.-])\d+(?![\w-]|\.\d)      # a count: digits that are no part of a name, quantity or address
    """,
    re.VERBOSE,
)


def only_details_differ(stored: Any, new: Any, key: str = "") -> bool:
    """The texts are compared since most counts are inside a scheduler's own sentences. It only sets a write's delay."""
    if stored == new or key == "lastUpdateTime":
        return True
    if isinstance(stored, dict) and isinstance(new, dict):
        return stored.keys() == new.keys() and all(only_details_differ(stored[name], new[name], name) for name in new)
    if isinstance(stored, list) and isinstance(new, list):
        return len(stored) == len(new) and all(map(only_details_differ, stored, new))
    are_messages = key == "message" and isinstance(stored, str) and isinstance(new, str)
    return are_messages and DETAIL.sub("", stored) == DETAIL.sub("", new)
