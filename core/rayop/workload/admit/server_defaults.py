"""Works out what a pod made from a template will request."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from rayop.api import kinds
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Resources
from rayop.plugin.requests import effective_requests, limit_range_defaults
from rayop.reconcile.world import World


def smallest_allowed(limit_ranges: Iterable[Obj], *types: str) -> Resources:
    floor = Resources()
    for limit_range in limit_ranges:
        for item in dig(limit_range, "spec.limits", ()):
            if item.get("type") in types:
                floor |= Resources(item.get("min"))
    return floor


@dataclass(frozen=True)
class ServerDefaults:
    """What the API server will add to a pod's requests."""

    limit_range: Obj
    runtime_classes: dict[str, Obj | None]
    floor: Resources
    """What it demands of each container."""

    @staticmethod
    def read(world: World, namespace: str, templates: Iterable[Obj]) -> ServerDefaults:
        classes = {}
        for template in templates:
            if name := dig(template, "spec.runtimeClassName"):
                classes[name] = world.read.get(kinds.RUNTIME_CLASS, "", name)
        limit_ranges = world.read.in_namespace(kinds.LIMIT_RANGE, namespace)
        return ServerDefaults(limit_range_defaults(limit_ranges), classes, smallest_allowed(limit_ranges, "Container"))

    def requests(self, template: Obj) -> Resources:
        runtime_class = self.runtime_classes.get(template["spec"].get("runtimeClassName"))
        return effective_requests(template["spec"], self.limit_range, runtime_class)
