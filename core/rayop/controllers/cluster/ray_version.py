"""Which Ray a container runs, as far as its image's name shows."""

from __future__ import annotations

import re

Version = tuple[int, int]

# Only Ray's own images, under any registry: another image's tag is its owner's version, not Ray's.
RAY_IMAGE = re.compile(r"(?:.*/)?ray(?:-ml|-llm)?:(\d{1,4})\.(\d{1,4})\b")
VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})\b")


def image_version(image: str) -> Version | None:
    return _version(RAY_IMAGE.match(image))


def running_version(image: str, ray_version: str) -> Version | None:
    """By the image, else by the spec's `rayVersion`, which is often left behind. None if neither says."""
    return image_version(image) or _version(VERSION.match(ray_version))


def _version(match: re.Match[str] | None) -> Version | None:
    return (int(match[1]), int(match[2])) if match else None
