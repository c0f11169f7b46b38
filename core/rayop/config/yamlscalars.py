"""What a YAML scalar means to kubectl, whose rules are neither YAML 1.1's nor 1.2's.

kubectl turns YAML into JSON and reads that, so dates stay text and a whole float is an integer.
Every function raises ValueError, with words for the user, for what kubectl refuses.
"""

import base64
import math
import re
import struct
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
_DATE = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt ].*)?")
_STANDARD_TAG = "tag:yaml.org,2002:"
STRING_TAG = _STANDARD_TAG + "str"
MERGE_TAG = _STANDARD_TAG + "merge"
_TAG_TYPES: dict[str, tuple[type, ...]] = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}
_INT64 = range(-(2**63), 2**63)


def tag_of(text: str, written_tag: str | None, *, unquoted: bool) -> str:
    """The tag to read a scalar by. It is empty where the text alone decides the type."""
    if unquoted and text == "<<":
        return MERGE_TAG
    return written_tag or ("" if unquoted else STRING_TAG)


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


def _tagged(text: str, tag: str) -> Scalar:
    """Read a scalar that has a tag. An unknown tag leaves it as text."""
    name = tag.removeprefix(_STANDARD_TAG) if tag.startswith(_STANDARD_TAG) else ""
    if name == "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise ValueError("the value is tagged !!binary but is not base64. Encode it, or remove the tag") from None
    value = _plain(text) if name in _TAG_TYPES else text
    if type(value) not in _TAG_TYPES.get(name, (str,)) or (name == "timestamp" and not _DATE.fullmatch(text)):
        raise ValueError(f"the value does not fit its tag !!{name}. Correct it, or remove the tag")
    return float(value) if name == "float" and isinstance(value, int) else value


def as_value(text: str, tag: str) -> Scalar:
    """Give what is left of a scalar after kubectl's trip through JSON."""
    value = _tagged(text, tag) if tag else _plain(text)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("JSON has no infinity or NaN. Write a finite number, or put it in quotes")
        if value.is_integer() and (whole := int(Decimal(repr(value)))) in _INT64:
            return whole
    elif isinstance(value, int) and value not in _INT64:
        return float(value)
    return value


def as_key(text: str, tag: str) -> str:
    """Give the text that kubectl makes of a mapping's key."""
    value = _tagged(text, tag) if tag else _plain(text)
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return _float_key(value)
    if value is None:
        raise ValueError("a key is empty or reads as null. Put it in quotes")
    if value not in _INT64:
        raise ValueError("a key is too large a number. Put it in quotes")
    return str(value).lower()


def _float_key(number: float) -> str:
    """kubectl prints the shortest digits that give the same 32-bit float, with an exponent from a million up."""
    if math.isnan(number):
        return ".nan"
    single = _single(number)
    if math.isinf(single):
        return ".inf" if single > 0 else "-.inf"
    shortest = next(text for places in range(9) if _single(float(text := f"{single:.{places}e}")) == single)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest


def _single(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
