"""KAI's own figures for each queue. A PodGroup states no size, so its pods show what waits."""

from collections import defaultdict

from rayop import Object, Quantity, Queue, QueueEntry, Queues, Resources, View, dig, hookimpl
from rayop_kai.api import POD_GROUP, QUEUE

UNITS = {"gpu": ("nvidia.com/gpu", 1000), "cpu": ("cpu", 1), "memory": ("memory", 10**9)}
"""A queue's spec counts in GPUs, millicores and megabytes. For each: the resource, and its thousandths in one unit."""


@hookimpl
def describe_queues(view: View) -> Queues | None:
    if not view.knows(QUEUE):
        return None
    entries = defaultdict(list)
    for group in view.all(POD_GROUP):
        owners = dig(group, "metadata.ownerReferences") or [{}]
        entry = QueueEntry(owner=owners[0].get("uid", ""), priority_class=dig(group, "spec.priorityClassName", ""))
        entries[dig(group, "spec.queue", "")].append(entry)
    return Queues(items=[_queue(queue, entries[queue["metadata"]["name"]]) for queue in view.all(QUEUE)])


def _queue(queue: Object, entries: list[QueueEntry]) -> Queue:
    """The quota is what the queue is guaranteed, or else its limit. -1 means no bound."""
    quota = {}
    for key, (resource, thousandths) in UNITS.items():
        bounds = (dig(queue, f"spec.resources.{key}.{field}", 0) for field in ("quota", "limit"))
        stated = [bound for bound in bounds if bound >= 0]
        if stated:
            quota[resource] = Quantity(round(stated[0] * thousandths), binary=False)
    allocated = dig(queue, "status.allocated")  # written by KAI's queue controller, if that runs
    used = None if allocated is None else Resources(allocated)
    return Queue(name=queue["metadata"]["name"], quota=Resources(quota), used=used, entries=entries)
