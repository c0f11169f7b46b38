"""The annotations that say when and how a RayJob is retried."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from rayop.api import names
from rayop.kinds.cluster.elasticity import NEVER, SECONDS
from rayop.reconcile.problems import Problem

IN_PLACE, NEW_CLUSTER = "in-place", "new-cluster"
EXIT_CODE = re.compile(r"[0-9]{1,3}")
MAX_QUOTED_CHARS = 60


def is_in_place(annotations: Mapping[str, str]) -> bool:
    return annotations.get(names.RETRY) == IN_PLACE


def counts_interruptions(annotations: Mapping[str, str]) -> bool:
    return names.is_true(annotations.get(names.INTERRUPTIONS_COUNT))


def no_retry_exit_codes(annotations: Mapping[str, str]) -> set[int]:
    return {int(code) for code in _listed_codes(annotations) if EXIT_CODE.fullmatch(code)}


def stall_seconds(annotations: Mapping[str, str], default: int) -> int:
    """0 if its log is not watched."""
    text = str(annotations.get(names.STALL, default))
    return int(text) if SECONDS.fullmatch(text) else 0


def _listed_codes(annotations: Mapping[str, str]) -> list[str]:
    return str(annotations.get(names.NO_RETRY_EXIT_CODES, "")).replace(",", " ").split()


def retry_problems(annotations: Mapping[str, str]) -> Iterator[Problem]:
    if annotations.get(names.RETRY, NEW_CLUSTER) not in (IN_PLACE, NEW_CLUSTER):
        yield _refusal(annotations, names.RETRY, f'"{IN_PLACE}" or "{NEW_CLUSTER}"')
    if str(annotations.get(names.INTERRUPTIONS_COUNT, "false")).lower() not in ("true", "false"):
        yield _refusal(annotations, names.INTERRUPTIONS_COUNT, '"true" or "false"')
    if not all(EXIT_CODE.fullmatch(code) and 0 < int(code) < 256 for code in _listed_codes(annotations)):
        yield _refusal(annotations, names.NO_RETRY_EXIT_CODES, 'exit codes from 1 to 255, such as "2,64"')
    if (stall := str(annotations.get(names.STALL, NEVER))) != NEVER and not SECONDS.fullmatch(stall):
        yield _refusal(annotations, names.STALL, f'a whole number of seconds, such as "1800", or "{NEVER}"')


def _refusal(annotations: Mapping[str, str], key: str, allowed: str) -> Problem:
    found = str(annotations[key])[:MAX_QUOTED_CHARS]
    return Problem(("metadata", "annotations"), f"{key} must be {allowed}, not {found!r}")
