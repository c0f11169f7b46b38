"""What a pod will request once the API server has admitted it, worked out from its spec alone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Resources

POD_LEVEL_RESOURCES = ("cpu", "memory")
"""With huge pages, the only resources that a pod's own `resources` can set."""


def limit_range_defaults(limit_ranges: Iterable[Obj]) -> Obj:
    """The request that a container gets for each resource that it says nothing of."""
    defaults: Obj = {}
    for limit_range in limit_ranges:
        own: Obj = {}
        for item in dig(limit_range, "spec.limits", ()):
            if item.get("type") == "Container":
                # A later key overrides an earlier one, as the API server defaults each from the one before.
                for key in ("min", "max", "default", "defaultRequest"):
                    own |= item.get(key) or {}
        defaults = own | defaults  # the first LimitRange to name a resource wins
    return defaults


def pod_requests(spec: Mapping[str, Any]) -> Resources:
    """What a pod with this spec requests. For others' pods: a `PodSet` has its own `requests`."""
    return effective_requests(dict(spec))


def effective_requests(
    pod: Obj, defaults: Mapping[str, object] | None = None, runtime_class: Obj | None = None
) -> Resources:
    """`pod` is a pod's spec, and `defaults` come from `limit_range_defaults`."""
    total = dict(_container_requests(pod, defaults or {}))
    for name, amount in _pod_level_requests(pod).items():
        if name in POD_LEVEL_RESOURCES or name.startswith("hugepages-"):
            total[name] = amount
    overhead = dig(runtime_class, "overhead.podFixed") or pod.get("overhead")
    return Resources(total) + Resources(overhead)


def _pod_level_requests(pod: Obj) -> Obj:
    """The pod's own requests. If it has limits, a missing request is what its containers ask for, or else the limit."""
    requests = dict(Resources(dig(pod, "resources.requests")))
    limits = Resources(dig(pod, "resources.limits"))
    if not limits:
        return requests
    # Defaulting comes before any LimitRange, so it sees only what the containers state themselves.
    stated = _container_requests(pod, defaults={})
    from_containers = {name: stated[name] for name in POD_LEVEL_RESOURCES if name in stated}
    return {**limits, **from_containers, **requests}


def _container_requests(pod: Obj, defaults: Mapping[str, object]) -> Resources:
    """The most that the containers request at one time: while an init container runs, or once all have started."""
    sidecars = init_peak = Resources()
    for container in pod.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            sidecars += _requests_of(container, defaults)
        else:
            init_peak |= sidecars + _requests_of(container, defaults)  # `|` takes the larger of each resource
    main = sum((_requests_of(container, defaults) for container in pod.get("containers", ())), Resources())
    return (main + sidecars) | init_peak


def _requests_of(container: Obj, defaults: Mapping[str, object]) -> Resources:
    return Resources({**defaults, **dig(container, "resources.limits", {}), **dig(container, "resources.requests", {})})
