"""Users' names and text, spelt so that they are safe in a message."""

from collections.abc import Iterable


def field_name(path: Iterable[str | int]) -> str:
    """Spell a path as `spec.groups[0].name`, short and safe for a terminal."""
    parts = (f"[{part}]" if isinstance(part, int) else "." + printable(part[:80]) for part in path)
    name = "".join(parts).removeprefix(".")
    return name if len(name) <= 240 else f"{name[:120]}...{name[-120:]}"


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
