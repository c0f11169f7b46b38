"""Kueue's kinds and keys, and how to find a workload's Workload.

In this package `workload` is rayop's view of a RayJob or RayCluster, and `wl` is Kueue's Workload object for it.
"""

from rayop import Kind, Object, View, Workload, condition, dig

PREFIX = "kueue.x-k8s.io/"
VERSION = PREFIX + "v1beta2"
WORKLOAD = Kind(VERSION, "Workload", "workloads")
LOCAL_QUEUE = Kind(VERSION, "LocalQueue", "localqueues")
CLUSTER_QUEUE = Kind(VERSION, "ClusterQueue", "clusterqueues", namespaced=False)
FLAVOR = Kind(VERSION, "ResourceFlavor", "resourceflavors", namespaced=False)
PRIORITY_CLASS = Kind(VERSION, "WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False)
QUEUE_LABEL = PREFIX + "queue-name"
PRIORITY_LABEL = PREFIX + "priority-class"
POD_SET_LABEL = PREFIX + "podset"
MAX_POD_SETS = 18


def _is_ours(wl: Object) -> bool:
    return bool(dig(wl, "metadata.labels", {}).get("rayop.io/plugin") == "kueue")


def own_workload(view: View) -> Object | None:
    """The Workload that this plugin made."""
    return next(filter(_is_ours, view.owned(WORKLOAD)), None)


def current_workload(view: View) -> Object | None:
    """The unfinished Workload, whoever made it. An elastic job can have two: then it is the pending one."""
    live = [wl for wl in view.owned(WORKLOAD) if not condition(wl, "Finished")]
    return min(live, key=is_admitted, default=None)


def is_built_in(workload: Workload, view: View) -> bool:
    """Whether Kueue's own Ray integration manages this workload."""
    marked = any(POD_SET_LABEL in pod_set.template["metadata"]["labels"] for pod_set in workload.pod_sets[:1])
    return marked or not all(map(_is_ours, view.owned(WORKLOAD)))


def is_admitted(wl: Object) -> bool:
    """`Admitted` stays true during an eviction."""
    return bool(condition(wl, "Admitted")) and not condition(wl, "Evicted")
