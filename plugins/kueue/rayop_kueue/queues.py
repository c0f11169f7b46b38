"""Kueue's own figures for each ClusterQueue."""

from collections import defaultdict

from rayop import Object, Queue, QueueEntry, Queues, Resources, View, condition, dig, epoch, hookimpl, pod_requests
from rayop_kueue import api, quota


@hookimpl
def describe_queues(view: View) -> Queues | None:
    if not view.knows(api.CLUSTER_QUEUE):
        return None
    cluster_queues = {_key(local): dig(local, "spec.clusterQueue") for local in view.all(api.LOCAL_QUEUE)}
    unfinished = {_key(wl): wl for wl in view.all(api.WORKLOAD) if not condition(wl, "Finished")}
    entries = defaultdict(list)
    for (namespace, _), wl in unfinished.items():
        local_queue = (namespace, dig(wl, "spec.queueName", ""))
        name = dig(wl, "status.admission.clusterQueue") or cluster_queues.get(local_queue)
        replaced = unfinished.get((namespace, api.annotation(wl, api.REPLACES).rpartition("/")[2]))
        entries[name].append(_entry(wl, replaced))
    return Queues(items=[_queue(queue, entries[queue["metadata"]["name"]]) for queue in view.all(api.CLUSTER_QUEUE)])


def _key(obj: Object) -> tuple[str, str]:
    return obj["metadata"]["namespace"], obj["metadata"]["name"]


def _queue(queue: Object, entries: list[QueueEntry]) -> Queue:
    return Queue(
        name=queue["metadata"]["name"], quota=quota.nominal(queue), used=quota.reserved(queue), entries=entries
    )


def _entry(wl: Object, replaced: Object | None) -> QueueEntry:
    """A slice that is to replace another waits only for what it adds. A deactivated Workload waits for nothing."""
    waiting = Resources()
    if not api.has_reservation(wl) and dig(wl, "spec.active") is not False:
        waiting = _requests(wl)
        if replaced and api.has_reservation(replaced):
            waiting = (waiting - _requests(replaced)) | (waiting * 0)
    owners = dig(wl, "metadata.ownerReferences") or [{}]
    queued_at = condition(wl, "Evicted").get("lastTransitionTime") or dig(wl, "metadata.creationTimestamp")
    return QueueEntry(
        owner=owners[0].get("uid", ""), waiting=waiting, since=epoch(queued_at), priority=dig(wl, "spec.priority", 0)
    )


def _requests(wl: Object) -> Resources:
    pod_sets = dig(wl, "spec.podSets", ())
    sizes = (pod_requests(dig(pod_set, "template.spec", {})) * pod_set.get("count", 1) for pod_set in pod_sets)
    return sum(sizes, Resources())
