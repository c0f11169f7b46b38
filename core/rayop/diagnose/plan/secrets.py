"""Hides the secrets in what `plan` prints, which often goes to a log that more people read than the manifest."""

from __future__ import annotations

import re
from typing import Any

from rayop.kube.kinds import Obj

PLACEHOLDER = "<hidden>"
_ENDING = r"(?:password|passwd|secret|token|credentials?|connection[-_]string|[-_]key)"
SECRET_NAME = re.compile(rf"{_ENDING}$", re.IGNORECASE)
"""Of a variable or a start param."""
ASSIGNMENT = re.compile(
    rf"""
    (?P<name> {_ENDING} (?: = | \\*["']?:[ ]* ) | --redis-password[ ]+ )  # in a shell's words, JSON or YAML
    (?: (?P<quote>\\*["']) (?!\$) .+? (?P=quote) | (?![$\\]) [^\s"']+ )   # but not a reference to a variable
    """,
    re.VERBOSE | re.IGNORECASE,
)
PLAIN_YAML_VALUE = re.compile(rf"""({_ENDING}: +)[^\s"'$].*""", re.IGNORECASE)
PASSWORD_IN_URL = re.compile(r"(://[^\s/:@]*:)(?!\$)[^\s/]+@")


def without_secrets(obj: Obj) -> Obj:
    if obj["kind"] == "Secret":
        return {**obj, "data": dict.fromkeys(obj["data"], PLACEHOLDER)}
    hidden: Obj = _hide(obj)
    return hidden


def _hide(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        return _hide_in_text(value)
    if isinstance(value, list):
        return [_hide(item) for item in value]
    if not isinstance(value, dict):
        return value
    if key == "rayStartParams":
        return {name: _hide_if_named(name, text) for name, text in value.items()}
    hidden = {name: _hide(item, name) for name, item in value.items()}
    if "value" in value:
        hidden["value"] = _hide_if_named(str(value.get("name", key)), value["value"])
    return hidden


def _hide_if_named(name: str, value: Any) -> Any:
    is_reference = isinstance(value, str) and re.fullmatch(r"\$[({]?[A-Z_][A-Z0-9_]*[)}]?", value)
    return PLACEHOLDER if value and SECRET_NAME.search(name) and not is_reference else _hide(value)


def _hide_in_text(text: str) -> str:
    text = PASSWORD_IN_URL.sub(rf"\1{PLACEHOLDER}@", text)
    text = PLAIN_YAML_VALUE.sub(rf"\1{PLACEHOLDER}", text)
    return ASSIGNMENT.sub(rf"\g<name>\g<quote>{PLACEHOLDER}\g<quote>", text)
