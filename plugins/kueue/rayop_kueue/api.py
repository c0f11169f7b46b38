"""Kueue's kinds and keys, and how to find a workload's Workload."""

from rayop import Kind, Object, View, Workload, condition, dig

PREFIX = "kueue.x-k8s.io/"
VERSION = PREFIX + "v1beta2"
WORKLOAD = Kind(VERSION, "Workload", "workloads")
LOCAL_QUEUE = Kind(VERSION, "LocalQueue", "localqueues")
CLUSTER_QUEUE = Kind(VERSION, "ClusterQueue", "clusterqueues", namespaced=False)
FLAVOR = Kind(VERSION, "ResourceFlavor", "resourceflavors", namespaced=False)
PRIORITY_CLASS = Kind(VERSION, "WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False)
QUEUE_LABEL, PRIORITY_LABEL, POD_SET_LABEL = PREFIX + "queue-name", PREFIX + "priority-class", PREFIX + "podset"
MOST_POD_SETS = 18


def _is_ours(wl: Object) -> bool:
    return bool(dig(wl, "metadata.labels", {}).get("rayop.io/plugin") == "kueue")


def ours(view: View) -> Object | None:
    return next(filter(_is_ours, view.owned(WORKLOAD)), None)


def current(view: View) -> Object | None:
    """Whoever made it. An elastic job can have two, and then the pending one is the one that waits."""
    live = [wl for wl in view.owned(WORKLOAD) if not condition(wl, "Finished")]
    return min(live, key=admitted, default=None)


def built_in(workload: Workload, view: View) -> bool:
    """Kueue's own Ray integration has this workload in hand."""
    marked = any(POD_SET_LABEL in pod_set.template["metadata"]["labels"] for pod_set in workload.pod_sets[:1])
    return marked or not all(map(_is_ours, view.owned(WORKLOAD)))


def admitted(wl: Object) -> bool:
    """`Admitted` stays true during an eviction."""
    return bool(condition(wl, "Admitted")) and not condition(wl, "Evicted")
