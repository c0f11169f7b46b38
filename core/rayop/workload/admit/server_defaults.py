"""Works out what a pod made from a template will request."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from rayop.api import kinds
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Resources
from rayop.plugin.requests import effective_requests, limit_range_defaults
from rayop.reconcile.world import World


@dataclass(frozen=True)
class ServerDefaults:
    """What the API server will add to a pod's requests."""

    limit_range: Obj
    runtime_classes: dict[str, Obj | None]

    @staticmethod
    def read(world: World, namespace: str, templates: Iterable[Obj]) -> ServerDefaults:
        classes = {}
        for template in templates:
            if name := dig(template, "spec.runtimeClassName"):
                classes[name] = world.read.get(kinds.RUNTIME_CLASS, "", name)
        return ServerDefaults(limit_range_defaults(world.read.in_namespace(kinds.LIMIT_RANGE, namespace)), classes)

    def requests(self, template: Obj) -> Resources:
        runtime_class = self.runtime_classes.get(template["spec"].get("runtimeClassName"))
        return effective_requests(template["spec"], self.limit_range, runtime_class)
