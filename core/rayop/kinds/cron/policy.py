"""What a CronJob has fields for and `ray.io/v1` does not: whether jobs may overlap, and how many old ones stay."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from rayop.config.settings import near
from rayop.reconcile.problems import Problem

CONCURRENCY = "rayop.io/concurrency-policy"
SUCCESSFUL_LIMIT = "rayop.io/successful-jobs-history-limit"
FAILED_LIMIT = "rayop.io/failed-jobs-history-limit"
ANNOTATIONS = (CONCURRENCY, SUCCESSFUL_LIMIT, FAILED_LIMIT)
MAX_LIMIT_DIGITS = 9


class Concurrency(StrEnum):
    ALLOW = "Allow"
    FORBID = "Forbid"
    REPLACE = "Replace"


@dataclass(frozen=True)
class Policy:
    concurrency: Concurrency
    successful_limit: int | None
    """None keeps them all."""
    failed_limit: int | None

    @staticmethod
    def of(annotations: Mapping[str, str]) -> Policy:
        """Only for annotations that have no problems."""
        successful, failed = annotations.get(SUCCESSFUL_LIMIT), annotations.get(FAILED_LIMIT)
        return Policy(
            concurrency=Concurrency(annotations.get(CONCURRENCY, Concurrency.ALLOW)),
            successful_limit=None if successful is None else int(successful),
            failed_limit=None if failed is None else int(failed),
        )


def policy_problems(annotations: Mapping[str, str]) -> Iterator[Problem]:
    at = ("metadata", "annotations")
    concurrency = annotations.get(CONCURRENCY, Concurrency.ALLOW)
    if concurrency not in tuple(Concurrency):
        text = f"{concurrency[:40]!r} is not one of {', '.join(Concurrency)}{near(concurrency, Concurrency)}"
        yield Problem((*at, CONCURRENCY), text)
    for key in (SUCCESSFUL_LIMIT, FAILED_LIMIT):
        limit = annotations.get(key, "0")
        if not limit.isdecimal() or len(limit) > MAX_LIMIT_DIGITS:
            yield Problem((*at, key), f"{limit[:40]!r} is not a whole number, 0 or more")
