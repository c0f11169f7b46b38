"""Queues of the real schedulers, named after the test's namespace. Each function returns the labels that pick it."""

from typing import Any

from .plane.api import Obj
from .plane.namespace import Namespace
from .waiting import until

VOLCANO_GROUP = "PodGroup.scheduling.volcano.sh"
KUEUE_WORKLOAD = "Workload.kueue.x-k8s.io"


def volcano_queue(ns: Namespace, cpu: str = "4", gpus: int = 0) -> Obj:
    kind = "Queue.scheduling.volcano.sh"
    capability = {"cpu": cpu} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    ns.create({"kind": kind, "metadata": {"name": ns.name}, "spec": {"capability": capability}})
    until("the queue is open", lambda: ns.status(ns.name, kind).get("state") == "Open")
    return {"volcano.sh/queue-name": ns.name}


def kueue_queue(ns: Namespace, cpu: str = "4", gpus: int = 0, **flavor: Any) -> Obj:
    """A higher priority preempts a lower one in it."""
    quota = [{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "64Gi"}]
    quota += [{"name": "nvidia.com/gpu", "nominalQuota": gpus}] if gpus else []
    groups = [
        {"coveredResources": [each["name"] for each in quota], "flavors": [{"name": ns.name, "resources": quota}]}
    ]
    spec = {"namespaceSelector": {}, "resourceGroups": groups, "preemption": {"withinClusterQueue": "LowerPriority"}}
    ns.create({"kind": "ResourceFlavor", "metadata": {"name": ns.name}, "spec": flavor})
    ns.create({"kind": "ClusterQueue", "metadata": {"name": ns.name}, "spec": spec})
    ns.create({"kind": "LocalQueue", "metadata": {"name": "q"}, "spec": {"clusterQueue": ns.name}})
    return {"kueue.x-k8s.io/queue-name": "q"}
