"""Kueue's kinds and keys, and the states of a Workload.

In this package `workload` is rayop's view of a RayJob or RayCluster, and `wl` is Kueue's Workload object for it.
"""

from rayop import Kind, Object, View, Workload, condition, dig

PREFIX = "kueue.x-k8s.io/"
VERSION = PREFIX + "v1beta2"
OLD_VERSION = PREFIX + "v1beta1"
"""All that Kueue serves before 0.15."""


def _kind(name: str, plural: str, namespaced: bool = True) -> Kind:
    return Kind(VERSION, name, plural, namespaced, older_versions=(OLD_VERSION,))


WORKLOAD = _kind("Workload", "workloads")
LOCAL_QUEUE = _kind("LocalQueue", "localqueues")
CLUSTER_QUEUE = _kind("ClusterQueue", "clusterqueues", namespaced=False)
FLAVOR = _kind("ResourceFlavor", "resourceflavors", namespaced=False)
PRIORITY_CLASS = _kind("WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False)
POD_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)

QUEUE_LABEL = PREFIX + "queue-name"
PRIORITY_LABEL = PREFIX + "priority-class"
MAX_SECONDS_LABEL = PREFIX + "max-exec-time-seconds"
POD_SET_LABEL = PREFIX + "podset"
ELASTIC = PREFIX + "elastic-job"
REPLACES = PREFIX + "workload-slice-replacement-for"
MAX_POD_SETS = 18
CONTAINER_LISTS = ("initContainers", "containers")
SILENCE_SECONDS = 10
"""A slice with no answer for this long counts as refused. Kueue gives none to one that is like one it has refused."""
IMPLICIT_QUEUE = "default"
"""Kueue gives the LocalQueue of this name to whatever has no queue label, and no owner with one."""


def annotation(wl: Object, key: str) -> str:
    return str(dig(wl, "metadata.annotations", {}).get(key, ""))


def is_marked_elastic(workload: Workload) -> bool:
    return workload.annotations.get(ELASTIC) == "true"


def made_by_kueue(view: View) -> list[Object]:
    """For the workload, or for its RayService. Only these show that it is built-in mode: anyone can write a label."""
    return [wl for wl in (*view.owned(WORKLOAD), *view.inherited(WORKLOAD)) if not view.made(wl)]


def unfinished(view: View) -> list[Object]:
    """Of those that Kueue made. An elastic workload can have two."""
    return [wl for wl in made_by_kueue(view) if not condition(wl, "Finished")]


def has_reservation(wl: Object) -> bool:
    """Quota is set aside for it, though admission checks may still be pending."""
    return bool(dig(wl, "status.admission"))


def is_admitted(wl: Object) -> bool:
    """`Admitted` stays true during an eviction."""
    return bool(condition(wl, "Admitted")) and not condition(wl, "Evicted")


def counts(wl: Object) -> dict[str, int]:
    """By pod set. After a shrink `status.admission` keeps the old counts, so these come from the spec."""
    return {entry["name"]: entry["count"] for entry in dig(wl, "spec.podSets", ())}


def assignments(wl: Object) -> list[Object]:
    return list(dig(wl, "status.admission.podSetAssignments", ()))
