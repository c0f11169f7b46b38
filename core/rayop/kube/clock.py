"""Times as the API writes them (RFC 3339, whole seconds) and as decisions use them (seconds since the epoch)."""

from __future__ import annotations

import time
from datetime import datetime


def timestamp(seconds: float) -> str:
    """Seconds since the epoch, as the API writes a time."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def epoch(text: str | None) -> float:
    """A time from the API, in seconds since the epoch; 0 if it is absent or unreadable."""
    try:
        return datetime.fromisoformat(text).timestamp() if text else 0
    except (ValueError, OverflowError):
        return 0


def duration(seconds: float) -> str:
    """As kubectl shows an age: `45s`, `3m20s`, `2h5m`, `3d4h`."""
    whole = max(0, int(seconds))
    for large, large_unit, small, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= large:
            rest = whole % large // small
            return f"{whole // large}{large_unit}" + (f"{rest}{small_unit}" if rest else "")
    return f"{whole}s"
