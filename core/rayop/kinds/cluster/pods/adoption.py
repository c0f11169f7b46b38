"""Takes over what an orphaning deletion, or a restore from backup, has left to a cluster: its pods and their gang."""

from __future__ import annotations

import itertools

from rayop.api import kinds
from rayop.kinds.cluster.cluster import Cluster
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.plan import Event, Ref, Write, adopt
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.record import recorded_workload

MAX_ADOPTIONS_PER_PASS = 48


def adopt_orphans(cluster: Cluster, chain: PluginChain) -> bool:
    """Plan the adoptions. Return whether the rest of the pass must wait, lest it make a second of what is adopted."""
    writes = _pod_adoptions(cluster) or _gang_adoptions(cluster, chain)
    cluster.plan.send(*writes)
    if not writes:
        return False
    refused = {failure.write.slot for failure in cluster.world.failures}
    return not any(write.slot in refused for write in writes)


def _pod_adoptions(cluster: Cluster) -> list[Write]:
    if not cluster.ownerless_pods:
        return []
    orphans = (pod for pod in cluster.ownerless_pods if pod.orphan and not pod.terminating)
    done = Event(Ref.to(cluster.obj), "AdoptedPods", "Adopted pods of this cluster that had no owner")
    return [
        adopt(kinds.POD, pod.name, pod.version, cluster.obj, batch=f"{cluster.name}/orphans", done=done)
        for pod in itertools.islice(orphans, MAX_ADOPTIONS_PER_PASS)
    ]


def _gang_adoptions(cluster: Cluster, chain: PluginChain) -> list[Write]:
    writes = []
    for plugin in chain.loaded:
        objects = chain.objects_of(plugin)
        writes += [objects.adoption(kind, obj) for kind, obj in objects.orphans() if _is_its_gang(cluster, obj)]
    return writes


def _is_its_gang(cluster: Cluster, obj: Obj) -> bool:
    """The cluster's pods name the object, or it is labelled with the UID of the job that the cluster was made for."""
    pod = next(iter(cluster.pods), None)
    if pod is None:
        return False
    if obj["metadata"]["name"] in (*pod.labels.values(), *pod.annotations.values()):
        return True
    former = recorded_workload(cluster.obj)
    return bool(former) and former in dig(obj, "metadata.labels", {}).values()
