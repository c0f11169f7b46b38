"""What a pod will request once the API server has admitted it, worked out from its spec alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Resources


def limit_range_defaults(limit_ranges: Iterable[Obj]) -> Obj:
    """The request that a container gets for each resource that it says nothing of."""
    defaults: Obj = {}
    for limit_range in limit_ranges:
        own: Obj = {}
        for item in dig(limit_range, "spec.limits", ()):
            if item.get("type") == "Container":
                for key in ("min", "max", "default", "defaultRequest"):
                    own |= item.get(key) or {}
        defaults = own | defaults
    return defaults


def effective_requests(
    pod: Obj, defaults: Mapping[str, object] | None = None, runtime_class: Obj | None = None
) -> Resources:
    def stated(container: Obj) -> Obj:
        return {**dig(container, "resources.limits", {}), **dig(container, "resources.requests", {})}

    total = dict(_peak(pod, lambda container: Resources({**(defaults or {}), **stated(container)})))
    own = dict(Resources(dig(pod, "resources.requests")))
    if limits := Resources(dig(pod, "resources.limits")):
        # Defaulting comes before any LimitRange, so it sees only what the containers state themselves.
        from_containers = _peak(pod, lambda container: Resources(stated(container)))
        own = {
            **limits,
            **{name: from_containers[name] for name in ("cpu", "memory") if name in from_containers},
            **own,
        }
    total |= {
        name: amount for name, amount in own.items() if name in ("cpu", "memory") or name.startswith("hugepages-")
    }
    return Resources(total) + Resources(dig(runtime_class, "overhead.podFixed") or pod.get("overhead"))


def _peak(pod: Obj, requests: Callable[[Obj], Resources]) -> Resources:
    sidecars = starting = Resources()
    for container in pod.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            sidecars += requests(container)
        else:
            starting |= sidecars + requests(container)
    return (sum(map(requests, pod.get("containers", ())), Resources()) + sidecars) | starting
