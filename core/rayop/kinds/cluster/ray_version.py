"""Which Ray a container runs, as far as its image's name and the spec show."""

from __future__ import annotations

import re

from rayop.kinds.cluster.spec import RayClusterSpec

Version = tuple[int, int]

TAKES_TOKEN = (2, 52)
TAKES_KUBERNETES_TOKEN = (2, 55)
NEEDS_TOKEN = (2, 61)
"""From this version Ray does not start without one, unless it is told to."""
WITHDRAWS_PENDING_PODS = (2, 48)
"""Before this, autoscaler v2 fails every loop once `maxReplicas` is below a group's pending pods."""
ENDS_IDLE_CLUSTER = (2, 61)

# Only Ray's own images, under any registry: another image's tag is its owner's version, not Ray's.
RAY_IMAGE = re.compile(r"(?:.*/)?ray(?:-ml|-llm)?:(\d{1,4})\.(\d{1,4})\b")
VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})\b")


def claimed_versions(spec: RayClusterSpec, image: str | None = None) -> list[Version]:
    """What the image says and then what `rayVersion` says, which is often stale. Either may be silent.

    The image is the head's, unless another is given."""
    ray = next(iter(spec.head_group_spec.containers), {})
    matches = (RAY_IMAGE.match(image or ray.get("image", "")), VERSION.match(spec.ray_version))
    return [(int(match[1]), int(match[2])) for match in matches if match]


def head_version(spec: RayClusterSpec) -> Version | None:
    return next(iter(claimed_versions(spec)), None)


def may_be_at_least(spec: RayClusterSpec, wanted: Version) -> bool:
    return any(version >= wanted for version in claimed_versions(spec))


def autoscaler_is_before(spec: RayClusterSpec, wanted: Version) -> bool:
    """False if nothing shows its version."""
    return any(version < wanted for version in claimed_versions(spec, spec.autoscaler_options.image)[:1])


def autoscaler_may_be_before(spec: RayClusterSpec, wanted: Version) -> bool:
    return any(version < wanted for version in claimed_versions(spec, spec.autoscaler_options.image))


def spelt(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
