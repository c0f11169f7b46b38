"""The arithmetic of a queue's quota. Volcano says nothing when quota refuses a pod of a gang that it has admitted."""

from collections.abc import Iterator

from rayop import Object, Resources, View, dig
from rayop_volcano.api import POD_GROUP, QUEUE
from rayop_volcano.pod_groups import requests_of

ROOT_QUEUE = "root"
"""Its capability is the size of the cluster, so what it refuses waits for nodes."""
HOLDING_PHASES = ("Inqueue", "Running", "Unknown")


def capability(view: View, queue: str) -> Resources:
    """The queue's limits. Volcano reads a zero as no limit for CPU and memory, and only for those."""
    written = Resources(view.field(QUEUE, queue, "spec.capability"))
    return Resources({name: amount for name, amount in written.items() if amount or name not in ("cpu", "memory")})


def allocated(view: View, queue: str) -> Resources:
    return Resources(view.field(QUEUE, queue, "status.allocated"))


def excess(requests: Resources, view: View, queue: str) -> str:
    """Says how the requests exceed the queue's whole capability. Empty if they do not."""
    limits = capability(view, queue)
    sizes = ", ".join(f"{name} {requests[name]} of {limits[name]}" for name in requests.over(limits))
    return f"the gang asks for more than the whole quota of Volcano queue {queue}: {sizes}" if sizes else ""


def shortage(more: Resources, view: View, queue: str) -> tuple[str, list[str]] | None:
    """The queue, or the parent of it, that has no room for `more`, and the resources that it is short of."""
    for name in _with_parents(view, queue):
        if not (limits := capability(view, name)):
            continue  # and its allocation, which changes often, is not read
        over = (allocated(view, name) + more).over(limits)
        if short := [resource for resource in over if more.get(resource)]:
            return name, short
    return None


def _with_parents(view: View, queue: str) -> Iterator[str]:
    seen = {"", ROOT_QUEUE}
    while queue not in seen:
        seen.add(queue)
        yield queue
        queue = view.field(QUEUE, queue, "spec.parent", "")


def holds_quota_of(group: Object, queue: str) -> bool:
    return dig(group, "spec.queue", "default") == queue and dig(group, "status.phase") in HOLDING_PHASES


def is_pending(group: Object) -> bool:
    return bool(dig(group, "status.phase", "Pending") == "Pending")


def queue_details(view: View, mine: Object, queue: str, asked: Resources) -> list[str]:
    """What is free, who holds the rest, and how many wait ahead. It reads every PodGroup."""
    limits, own = capability(view, queue), {group["metadata"]["uid"] for group in view.owned(POD_GROUP)}
    in_queue = (group for group in view.all(POD_GROUP) if dig(group, "spec.queue", "default") == queue)
    others = [group for group in in_queue if group["metadata"]["uid"] not in own]
    holders = [group for group in others if holds_quota_of(group, queue)]
    created = dig(mine, "metadata.creationTimestamp", "")
    ahead = [group for group in others if is_pending(group) and dig(group, "metadata.creationTimestamp", "") < created]
    # Holders may run more than their minimum, or have no pods yet, so take the larger of the two counts.
    used = sum(map(requests_of, holders), Resources()) | allocated(view, queue)
    free = (limits - used) | (limits * 0)  # never below zero
    return [
        f"asked: {asked}",
        "free: " + ", ".join(f"{name} {free[name]}" for name in sorted(limits)),
        *(f"held by {_title(group)}: {requests_of(group) or 'its running pods'}" for group in holders),
        f"waiting ahead: {len(ahead)}",
    ]


def _title(group: Object) -> str:
    return f"{dig(group, 'metadata.namespace')}/{dig(group, 'metadata.name')}"
