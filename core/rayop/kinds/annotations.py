"""Names the annotations that look like rayop's, and that nothing reads."""

from __future__ import annotations

from collections.abc import Iterator

from rayop.api import names
from rayop.config.settings import near
from rayop.kinds.cron import policy
from rayop.kinds.service.spec import HOSTNAMES, SHARED_GATEWAY, UPGRADE_TIMEOUT
from rayop.kube.kinds import Obj
from rayop.plugin.registry import Plugins

PREFIX = "rayop.io/"
UNKNOWN = "UnknownAnnotation"
FOR_USERS = (
    names.EXCLUDE_QUEUE,
    names.START_AT_MIN,
    names.FALL_BACK_AFTER,
    names.REQUEUE_AFTER,
    names.RETRY,
    names.NO_RETRY_EXIT_CODES,
    names.INTERRUPTIONS_COUNT,
    names.STALL,
    names.IDLE_LIMIT,
    UPGRADE_TIMEOUT,
    SHARED_GATEWAY,
    HOSTNAMES,
    *policy.ANNOTATIONS,
)
KNOWN = {*FOR_USERS, *(name for name in vars(names).values() if isinstance(name, str) and name.startswith(PREFIX))}
_NAMES_FOR_USERS = [key.removeprefix(PREFIX) for key in FOR_USERS]


def unknown_annotations(obj: Obj, plugins: Plugins) -> Iterator[str]:
    """A message for each."""
    for key in obj["metadata"].get("annotations") or ():
        if key in KNOWN or not key.startswith("ray"):
            continue
        name = key.rpartition("/")[2]
        looks_like_ours = key.startswith(PREFIX) or name in _NAMES_FOR_USERS
        if looks_like_ours and not any(key in plugin.declaration.labels for plugin in plugins):
            hint = near(name, _NAMES_FOR_USERS).replace("mean ", f"mean {PREFIX}")
            yield f"the annotation {key} has no effect, since rayop has none of that name{hint}"
