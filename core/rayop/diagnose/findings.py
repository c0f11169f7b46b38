"""What `plan` and `doctor` have to say."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["ok", "note", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    level: Level
    about: str
    """A place in a file, or the name of a check."""
    text: str
    advice: str = ""
