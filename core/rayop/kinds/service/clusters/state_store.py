"""Keeps two clusters of one service from sharing the GCS's stored state.

A second head on the same Redis namespace would restore the first one's state, and the first one's cleanup would then
wipe it. A RocksDB volume has one writer."""

from __future__ import annotations

import copy

from rayop.api import names
from rayop.kinds.service.service import Service
from rayop.kube.kinds import Obj, dig

NAMESPACE_VARIABLE = "RAY_external_storage_namespace"


def with_own_storage_namespace(service: Service, cluster: Obj) -> Obj:
    """`cluster`, with its name added to a fixed Redis namespace that another of the service's clusters has."""
    taken = {holder[key] for other in service.clusters.values() for holder, key in _fixed_namespaces(other.obj)}
    if not taken:
        return cluster
    cluster = copy.deepcopy(cluster)
    for holder, key in _fixed_namespaces(cluster):
        if holder[key] in taken:
            holder[key] += "-" + cluster["metadata"]["name"]
    return cluster


def _fixed_namespaces(cluster: Obj) -> list[tuple[Obj, str]]:
    """Each place where a cluster fixes its Redis namespace, as a mapping and a key in it."""
    head = dig(cluster, "spec.headGroupSpec.template.spec.containers", [])[:1]
    variables = [entry for container in head for entry in container.get("env", ())]
    places = [
        (dig(cluster, "spec.gcsFaultToleranceOptions", {}), "externalStorageNamespace"),
        (dig(cluster, "metadata.annotations", {}), names.STORAGE_NAMESPACE),
        *((entry, "value") for entry in variables if entry["name"] == NAMESPACE_VARIABLE),
    ]
    return [(holder, key) for holder, key in places if holder.get(key)]


def shared_claim(service: Service) -> str:
    """The PersistentVolumeClaim that the active cluster and a new one would both keep their state on, if any."""
    claim = fixed_claim(service.cluster_config)
    return claim if service.active and fixed_claim(service.active.obj["spec"]) == claim else ""


def fixed_claim(cluster_spec: Obj) -> str:
    return str(dig(cluster_spec, "gcsFaultToleranceOptions.storage.claimName", ""))
