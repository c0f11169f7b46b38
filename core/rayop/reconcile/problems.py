"""Reads any kind's spec and says what is wrong with it. Nothing here raises: a bad spec is a fact to report."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rayop.api import names
from rayop.config.settings import complaint, near
from rayop.wording import field_name

M = TypeVar("M", bound=BaseModel)
Path = tuple[str | int, ...]
"""The keys and indexes that lead to a field, from the top of the object."""
Found = Iterator[tuple[str, str]]
"""What a validation rule yields: a field's name, and what is wrong with it."""

MAX_DEPTH = 64
"""How many levels of lists and maps a field of a spec may have. The deepest that Kubernetes defines has about 15."""
MAX_PROBLEMS_PARSED = 20
MAX_PROBLEMS_IN_SUMMARY = 3
MAX_PROBLEM_CHARS = 400
SECRET_FIELD = re.compile(r"^(env|args|command|rayStartParams)$|[Pp]assword")


@dataclass(frozen=True)
class Problem:
    path: Path
    text: str
    group: str | None = None
    """The one worker group that it concerns. The others can still get their pods."""
    unused: bool = False
    """It is a field that rayop does not act on, so the rest of the spec still makes sense."""

    def __str__(self) -> str:
        return f"{field_name(self.path)}: {self.text}"


def summary(problems: list[Problem]) -> str:
    """The first few problems in one line, short enough for a status or an event."""
    parts = [str(problem)[:MAX_PROBLEM_CHARS] for problem in problems[:MAX_PROBLEMS_IN_SUMMARY]]
    if left_out := len(problems) - len(parts):
        parts.append(f"and {left_out} more")
    return "; ".join(parts)


def parse(model: type[M], spec: Any) -> tuple[M, list[Problem]]:
    """The spec without the top-level fields that cannot be read, so that `suspend` and the like still work."""
    spec = spec if isinstance(spec, dict) else {}
    too_deep = [key for key, value in spec.items() if _is_too_deep(value)]
    problems = [Problem(("spec", key), f"something in it is nested over {MAX_DEPTH} levels deep") for key in too_deep]
    spec = {key: value for key, value in spec.items() if key not in too_deep}
    try:
        return model.model_validate(spec), problems
    except ValidationError as error:
        errors = error.errors()
    for each in errors[:MAX_PROBLEMS_PARSED]:
        problems.append(problem_of(each, model, at=("spec",)))
    unreadable = {each["loc"][0] for each in errors}
    readable = {key: value for key, value in spec.items() if key not in unreadable}
    return model.model_validate(readable), problems


def problem_of(error: Mapping[str, Any], model: type[BaseModel], at: Path = ()) -> Problem:
    """One of pydantic's errors. It goes to events and logs, so it quotes no value that may be or hold a secret."""
    path = (*at, *error["loc"])
    may_be_secret = isinstance(error["input"], dict | list) or any(SECRET_FIELD.search(str(step)) for step in path)
    return Problem(path, complaint({**error, "loc": ()}, model, quote=not may_be_secret).lstrip(": "))


def _is_too_deep(value: Any, depth: int = 1) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth > MAX_DEPTH or any(_is_too_deep(item, depth + 1) for item in items if type(item) is not str)


def unknown_fields(value: Any, path: Path = ("spec",)) -> Iterator[tuple[Problem, Any]]:
    """Each field that `ray.io/v1` does not have, with its value."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from unknown_fields(item, (*path, index))
    elif isinstance(value, BaseModel):
        fields = type(value).model_fields
        for key, extra in (value.model_extra or {}).items():
            known = [field.alias or name for name, field in fields.items()]
            yield Problem((*path, key), f"rayop does not act on this field{near(key, known)}", unused=True), extra
        for name in sorted(value.model_fields_set & fields.keys()):
            yield from unknown_fields(getattr(value, name), (*path, fields[name].alias or name))


def name_problems(name: str, limit: int) -> Iterator[Problem]:
    """`limit` is the most characters that leave room for what its children's names add."""
    if len(name) > limit or not names.DNS_1035.fullmatch(name):
        rule = f"at most {limit} lower-case letters, digits and dashes, starting with a letter"
        yield Problem(("metadata", "name"), f"{name!r} cannot be used in its children's names: use {rule}")
