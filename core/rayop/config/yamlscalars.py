"""What a YAML scalar means to kubectl, whose rules are neither YAML 1.1's nor 1.2's.

kubectl turns YAML into JSON and reads that, so dates stay text and a whole float is an integer.
Every function raises ValueError, with words for the user, for what kubectl refuses.
"""

import base64
import math
import re
from decimal import Decimal

Scalar = None | bool | int | float | str

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"], False),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **{sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")},
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
STANDARD_TAG = "tag:yaml.org,2002:"
_TAG_TYPES: dict[str, tuple[type, ...]] = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}
_INT64 = range(-(2**63), 2**63)
_MAX_FLOAT32 = 3.4e38


def _plain(text: str) -> Scalar:
    """Read a scalar that has no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if match["octal"] else 0)
        if whole in _INT64 or 0 < whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits):
        try:
            # After a leading dot, an underscore counts only between two digits, as in Python.
            number = float(text if text[0] == "." else digits)
        except ValueError:
            return text
        if math.isfinite(number):
            return number
    return text


def read(text: str, tag: str | None, *, unquoted: bool) -> Scalar:
    """An unknown tag leaves a scalar as text."""
    if not tag:
        return _plain(text) if unquoted else text
    name = tag.removeprefix(STANDARD_TAG) if tag.startswith(STANDARD_TAG) else ""
    if name == "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise ValueError("the value is tagged !!binary but is not base64. Encode it, or remove the tag") from None
    value = _plain(text) if name in _TAG_TYPES else text
    if type(value) not in _TAG_TYPES.get(name, (str,)):
        raise ValueError(f"the value does not fit its tag !!{name}. Correct it, or remove the tag")
    return float(value) if name == "float" and isinstance(value, int) else value


def as_value(value: object) -> object:
    """Give what is left of a value after kubectl's trip through JSON."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("JSON has no infinity or NaN. Write a finite number, or put it in quotes")
        if value.is_integer() and (whole := int(Decimal(repr(value)))) in _INT64:
            return whole
    elif isinstance(value, int) and value not in _INT64:
        return float(value)
    return value


def as_key(value: object) -> str:
    """Give the text that kubectl makes of a mapping's key."""
    if isinstance(value, str):
        return value
    if value is None:
        raise ValueError("a key is empty or reads as null. Put it in quotes")
    if isinstance(value, int) and value in _INT64:
        return str(value).lower()
    if not isinstance(value, int | float):
        raise ValueError("a key is a mapping or a list, as the {{ }} of a template is. Render it, or put it in quotes")
    if isinstance(value, int) or abs(value) > _MAX_FLOAT32 or float(f"{value:g}") != value:
        raise ValueError("a key is a number that kubectl would round or refuse. Put it in quotes")
    return f"{value:g}"
