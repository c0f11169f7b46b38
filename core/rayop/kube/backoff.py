"""How long to wait before trying again."""

MAX_DOUBLINGS = 32
"""Enough to reach any limit. A count that was read from a stored object may be of any size."""


def backoff_seconds(failures: int, *, first: float, limit: float) -> float:
    """Nothing before a failure, `first` after one, and twice as long after each further one, up to `limit`."""
    if failures < 1:
        return 0
    return min(first * 2.0 ** min(failures - 1, MAX_DOUBLINGS), limit)
