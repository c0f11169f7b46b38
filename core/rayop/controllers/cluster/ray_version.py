"""Which Ray a container runs, as far as its image's name and the spec show."""

from __future__ import annotations

import re

Version = tuple[int, int]

# Only Ray's own images, under any registry: another image's tag is its owner's version, not Ray's.
RAY_IMAGE = re.compile(r"(?:.*/)?ray(?:-ml|-llm)?:(\d{1,4})\.(\d{1,4})\b")
VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})\b")


def claimed_versions(image: str, ray_version: str) -> list[Version]:
    """What the image says and then what the spec's `rayVersion` says, which is often stale. Either may be silent."""
    matches = (RAY_IMAGE.match(image), VERSION.match(ray_version))
    return [(int(match[1]), int(match[2])) for match in matches if match]
