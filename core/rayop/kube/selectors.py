"""Kubernetes' label and field selectors: reading one, and whether it matches a value."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/)?{_NAME}"
_VALUE = rf"\s*(?:{_NAME})?\s*"
LABEL_TERMS = (
    re.compile(rf"(?P<operator>!?)\s*(?P<key>{_KEY})(?P<values>)", re.ASCII),
    re.compile(rf"(?P<key>{_KEY})\s*(?P<operator>==?|!=)(?P<values>{_VALUE})", re.ASCII),
    re.compile(rf"(?P<key>{_KEY})\s*(?P<operator>[<>])\s*(?P<values>\d+)", re.ASCII),
    re.compile(rf"(?P<key>{_KEY})\s+(?P<operator>in|notin)\s*\((?P<values>{_VALUE}(?:,{_VALUE})*)\)", re.ASCII),
)
FIELD_TERM = re.compile(r"(?P<key>[\w.]+)(?P<operator>==?|!=)(?P<value>(?:[^=\\]|\\[=,\\])*)")
COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^(]*\))")
UNESCAPED_COMMA = re.compile(r"(?<!\\),")


@dataclass(frozen=True, slots=True)
class Term:
    key: str
    operator: str
    values: tuple[str, ...]

    def matches(self, value: str | None) -> bool:
        """`value` is None for a label that is absent."""
        match self.operator:
            case "":
                return value is not None
            case "!":
                return value is None
            case "!=" | "notin":
                return value not in self.values
            case "<" | ">":
                if value is None or not value.isdecimal():
                    return False
                bound = int(self.values[0])
                return int(value) < bound if self.operator == "<" else int(value) > bound
            case _:
                return value in self.values


@functools.lru_cache(maxsize=1024)
def label_terms(selector: str) -> tuple[Term, ...]:
    """Raises ValueError for a selector that the API server would refuse."""
    terms = []
    for text in COMMA_OUTSIDE_PARENTHESES.split(selector) if selector.strip() else ():
        found = next(filter(None, (pattern.fullmatch(text.strip()) for pattern in LABEL_TERMS)), None)
        if found is None:
            forms = "key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)"
            raise ValueError(f"the label selector {selector!r} has the term {text!r}: write {forms}")
        terms.append(Term(found["key"], found["operator"], tuple(map(str.strip, found["values"].split(",")))))
    return tuple(terms)


@functools.lru_cache(maxsize=1024)
def field_terms(selector: str) -> tuple[Term, ...]:
    """Raises ValueError for a selector that is malformed. Only the API server knows which fields a kind offers."""
    terms = []
    for text in filter(None, UNESCAPED_COMMA.split(selector)):
        if (found := FIELD_TERM.fullmatch(text)) is None:
            raise ValueError(f"the field selector {selector!r} has the term {text!r}: write path=value or path!=value")
        terms.append(Term(found["key"], found["operator"], (re.sub(r"\\(.)", r"\1", found["value"]),)))
    return tuple(terms)
