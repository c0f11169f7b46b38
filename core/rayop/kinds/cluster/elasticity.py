"""The three annotations that say how a gang starts, grows and recovers. A config key gives each its default."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rayop.api import names
from rayop.config.settings import Config
from rayop.kube.kinds import dig
from rayop.reconcile.problems import Problem
from rayop.workload.admit.gang import Gang

NEVER = "never"
"""Turns a timer off for one workload, where the config has a default."""
SECONDS = re.compile(r"[0-9]{1,9}")
MAX_QUOTED_CHARS = 60


@dataclass(frozen=True)
class Elasticity:
    start_at_min_replicas: bool
    fall_back_after_seconds: int | None
    requeue_after_seconds: int | None

    @staticmethod
    def of(annotations: Mapping[str, str], config: Config) -> Elasticity:
        """A value that `annotation_problems` refuses turns its feature off."""
        start_small = annotations.get(names.START_AT_MIN)
        return Elasticity(
            start_at_min_replicas=config.start_at_min_replicas if start_small is None else names.is_true(start_small),
            fall_back_after_seconds=_seconds(annotations.get(names.FALL_BACK_AFTER), config.fall_back_after_seconds),
            requeue_after_seconds=_seconds(annotations.get(names.REQUEUE_AFTER), config.requeue_after_seconds),
        )


def timers_of(gang: Gang) -> Elasticity:
    """By the object that the user made, so that an edit of a running RayJob takes effect."""
    return Elasticity.of(dig(gang.chain.owner, "metadata.annotations", {}), gang.chain.world.config)


def _seconds(text: str | None, default: int | None) -> int | None:
    if text is None:
        return default
    return int(text) if SECONDS.fullmatch(str(text)) else None


def annotation_problems(annotations: Mapping[str, str]) -> Iterator[Problem]:
    """The rest of the spec still makes sense, so a cluster that runs goes on replacing its pods."""
    start_small = str(annotations.get(names.START_AT_MIN, "false"))
    if start_small.lower() not in ("true", "false"):
        yield _refusal(names.START_AT_MIN, start_small, '"true" or "false"')
    for key in (names.FALL_BACK_AFTER, names.REQUEUE_AFTER):
        text = str(annotations.get(key, NEVER))
        if text != NEVER and not SECONDS.fullmatch(text):
            yield _refusal(key, text, f'a whole number of seconds, such as "60", or "{NEVER}"')


def _refusal(key: str, found: str, allowed: str) -> Problem:
    text = f"{key} must be {allowed}, not {found[:MAX_QUOTED_CHARS]!r}"
    return Problem(("metadata", "annotations"), text, unused=True)
