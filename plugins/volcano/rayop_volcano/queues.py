"""Volcano's own figures for each queue."""

from collections import defaultdict

from rayop import Object, Queue, QueueEntry, Queues, Resources, View, dig, epoch, hookimpl
from rayop_volcano import quota
from rayop_volcano.api import POD_GROUP, QUEUE
from rayop_volcano.pod_groups import requests_of

WAITING_PHASES = ("Pending", "Inqueue")


@hookimpl
def describe_queues(view: View) -> Queues | None:
    if not view.knows(QUEUE):
        return None
    entries = defaultdict(list)
    for group in view.all(POD_GROUP):
        entries[dig(group, "spec.queue", "default")].append(_entry(group))
    names = [queue["metadata"]["name"] for queue in view.all(QUEUE)]
    return Queues(
        items=[
            Queue(
                name=name, quota=quota.capability(view, name), used=quota.allocated(view, name), entries=entries[name]
            )
            for name in names
            if name != quota.ROOT_QUEUE
        ]
    )


def _entry(group: Object) -> QueueEntry:
    """An Inqueue group is admitted, but `allocated` counts it only once its pods have nodes."""
    waits = dig(group, "status.phase", "Pending") in WAITING_PHASES
    owners = dig(group, "metadata.ownerReferences") or [{}]
    return QueueEntry(
        owner=owners[0].get("uid", ""),
        waiting=requests_of(group) if waits else Resources(),
        since=epoch(dig(group, "metadata.creationTimestamp")),
        priority_class=dig(group, "spec.priorityClassName", ""),
    )
