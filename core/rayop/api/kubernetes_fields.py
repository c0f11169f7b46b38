"""Finds the fields that Kubernetes does not have, and tells a mistake from what a newer Kubernetes may have added.

The CRDs keep any field of a pod template, and the API server drops those that it does not know from the pod."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

import orjson

Path = tuple[str | int, ...]

EMPTY: tuple[Any, ...] = (None, "", [], {})


def _load() -> dict[str, dict[str, str]]:
    table = orjson.loads(resources.files(__package__).joinpath("kubernetes_fields.json").read_bytes())
    return {name: dict(map(_field_and_type, words.split())) for name, words in table.items()}


def _field_and_type(word: str) -> tuple[str, str]:
    field, _, type_name = word.partition(":")
    return sys.intern(field), sys.intern(type_name)


FIELDS = _load()
"""For each of Kubernetes' types, its fields and their types. The type is empty for a field with none inside."""


@dataclass(frozen=True)
class UnknownField:
    path: Path
    correction: str
    """What was surely meant. Empty if a newer Kubernetes may have the field, or if it holds nothing."""


def unknown_kubernetes_fields(value: Any, type_name: str, path: Path, outer: str = "") -> Iterator[UnknownField]:
    """In a value of that type, or a list of them. `outer` is the type that holds it."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from unknown_kubernetes_fields(item, type_name, (*path, index), outer)
    elif isinstance(value, dict):
        known = FIELDS[type_name]
        for key, item in value.items():
            inner = known.get(key)
            if inner:
                yield from unknown_kubernetes_fields(item, inner, (*path, key), type_name)
            elif inner is None:
                yield UnknownField((*path, key), "" if item in EMPTY else _correction(key, type_name, outer))


def _correction(key: str, type_name: str, outer: str) -> str:
    known = FIELDS[type_name]
    if meant := next((field for field in known if is_misspelling(key, field)), None):
        return f"did you mean {meant}?"
    if outer and key in FIELDS[outer]:
        return "it belongs one level further out"
    if holders := [field for field, inner in known.items() if inner and key in FIELDS[inner]]:
        return f"it belongs under {holders[0]}" if len(holders) == 1 else "it belongs one level further in"
    return ""


def is_misspelling(given: str, known: str) -> bool:
    """They differ in case or separators, by one letter, or in the order of their letters.

    That is stricter than a suggestion need be, since Kubernetes gives new fields names that resemble old ones."""
    given, known = given.lower().replace("_", "").replace("-", ""), known.lower()
    if abs(len(given) - len(known)) > 1:
        return False
    if sorted(given) == sorted(known):
        return True
    edits = difflib.SequenceMatcher(None, given, known).get_opcodes()
    return sum(max(to - start, until - begin) for tag, start, to, begin, until in edits if tag != "equal") <= 1
