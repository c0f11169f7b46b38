"""A ClusterQueue's figures: its quota, who holds it, and who waits for it."""

from collections.abc import Iterable

from rayop import Object, Quantity, Resources, View, condition, dig
from rayop_kueue import api


def cluster_queue(wl: Object, view: View) -> Object | None:
    name = view.field(api.LOCAL_QUEUE, dig(wl, "spec.queueName", ""), "spec.clusterQueue", "")
    # With no LocalQueue at hand, as in `rayop plan`, a lone ClusterQueue is the one that is meant.
    candidates = [queue for queue in view.all(api.CLUSTER_QUEUE) if not name or queue["metadata"]["name"] == name]
    return candidates[0] if len(candidates) == 1 else None


def nominal(queue: Object) -> Resources:
    """It has every resource that the queue covers, even with a quota of zero."""
    groups = dig(queue, "spec.resourceGroups", ())
    return _total((flavor for group in groups for flavor in group["flavors"]), "nominalQuota")


def reserved(queue: Object) -> Resources:
    return _total(dig(queue, "status.flavorsReservation", ()), "total")


def can_borrow(queue: Object) -> bool:
    return bool(dig(queue, "spec.cohortName") or dig(queue, "spec.cohort"))


def details(wl: Object, view: View, queue: Object) -> list[str]:
    name, quota = queue["metadata"]["name"], nominal(queue)
    free = quota - reserved(queue)
    others = [other for other in view.all(api.WORKLOAD) if other is not wl and not condition(other, "Finished")]
    holders = [other for other in others if dig(other, "status.admission.clusterQueue") == name]
    waiting = [other for other in others if not api.has_reservation(other)]
    ahead = [other for other in waiting if _local_queue(other) == _local_queue(wl) and _rank(other) < _rank(wl)]
    return [
        "free: " + ", ".join(f"{resource} {max(free[resource], Quantity())}" for resource in sorted(quota)),
        *(f"held by {dig(h, 'metadata.namespace')}/{dig(h, 'metadata.name')}: {_usage(h)}" for h in holders),
        f"waiting ahead: {len(ahead)}",
    ]


def _total(flavors: Iterable[Object], field: str) -> Resources:
    """One field of each resource, summed over the flavors."""
    amounts = ({resource["name"]: resource.get(field, 0) for resource in flavor["resources"]} for flavor in flavors)
    return sum(map(Resources, amounts), Resources())


def _usage(wl: Object) -> Resources:
    """What it was admitted with, less the pods that it has given back since."""
    counts, total = api.counts(wl), Resources()
    for assignment in api.assignments(wl):
        usage, admitted = Resources(assignment.get("resourceUsage")), assignment.get("count", 0)
        count = counts.get(assignment.get("name", ""), int(admitted))
        if count < admitted:
            usage = Resources({name: Quantity(q.milli * count // admitted, q.binary) for name, q in usage.items()})
        total += usage
    return total


def _local_queue(wl: Object) -> tuple[str, str]:
    return dig(wl, "metadata.namespace", ""), dig(wl, "spec.queueName", "")


def _rank(wl: Object) -> tuple[int, str]:
    """Kueue takes the highest priority first, and then the oldest."""
    return -dig(wl, "spec.priority", 0), dig(wl, "metadata.creationTimestamp", "")
