"""Takes back what an orphaning deletion, or a restore from backup, has left to a service of this name.

Such a service has no status. So the roles are worked out from what is left, and stored before a cluster is adopted:
one that the status does not name would be retired."""

from __future__ import annotations

import re

from rayop.api import kinds, names
from rayop.kinds.service.clusters import fingerprint
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.clusters.roles import Role, Roles
from rayop.kinds.service.service import Service
from rayop.kinds.service.upgrade import traffic
from rayop.kube.kinds import Obj, deleting, dig, version
from rayop.reconcile.plan import adopt


def orphaned_clusters(service: Service) -> list[ServiceCluster]:
    """A copy that someone has made of one has its labels too, and is theirs. So the name counts as well."""
    found = service.world.read.left_by(kinds.RAY_CLUSTER, service.namespace, kinds.RAY_SERVICE, service.name)
    clusters = (ServiceCluster(service.world, obj, service.claim) for obj in found if not deleting(obj))
    drawn_name = f"{re.escape(service.name)}(-raycluster)?-[{names.SUFFIX_LETTERS}]{{5}}"  # KubeRay's once had the word
    return [cluster for cluster in clusters if re.fullmatch(drawn_name, cluster.name)]


def _orphaned_services(service: Service) -> list[Obj]:
    found = service.world.read.left_by(kinds.SERVICE, service.namespace, kinds.RAY_SERVICE, service.name)
    return [obj for obj in found if not deleting(obj)]


def roles_with(service: Service, orphans: list[ServiceCluster]) -> Roles:
    """The stored roles. If they have no active cluster, the orphans get the roles that they had."""
    if service.roles.active or not orphans:
        return service.roles
    staying = [cluster for cluster in orphans if cluster.record.retired_at is None]
    services = (*_orphaned_services(service), *traffic.stable_services(service))
    selected = {traffic.selected_by(obj) for obj in services if names.SERVE in dig(obj, "spec.selector", {})}
    active = min(
        (cluster for cluster in staying if cluster.has_served or cluster.stored is None),
        key=lambda cluster: (cluster.name not in selected, _replaces(cluster) != ""),
        default=None,
    )
    successors = (cluster for cluster in staying if active is None or _replaces(cluster) == active.name)
    pending = service.roles.pending or next((Role(cluster.name) for cluster in successors), Role())
    return Roles(Role(active.name) if active else Role(), pending)


def _replaces(cluster: ServiceCluster) -> str:
    return str(cluster.ray.annotations.get(names.UPGRADE_OF, ""))


def adopt_clusters(service: Service, orphans: list[ServiceCluster]) -> None:
    for cluster in orphans:
        annotations = {} if cluster.stored else {names.SERVICE_RECORD: _first_record(cluster)}
        done = service.event("AdoptedRayCluster", f"Adopted RayCluster {cluster.name}, which had no owner")
        write = adopt(kinds.RAY_CLUSTER, cluster.name, version(cluster.obj), service.obj, annotations, done=done)
        service.plan.send(write)


def _first_record(cluster: ServiceCluster) -> str:
    """For one of KubeRay's. No status vouches that it was made from this config, so its own spec counts."""
    record, spec = cluster.record.replace(served=True), cluster.obj["spec"]
    if cluster.ray.problems:
        return record.dump()
    digests = fingerprint.fingerprint(spec, cluster.ray.annotations)
    return record.replace(fingerprint=digests, applied=fingerprint.in_place_digests(spec)).dump()


def adopt_services(service: Service) -> None:
    """For a service that does not run. One that does adopts each Service as it needs it."""
    for obj in _orphaned_services(service):
        service.plan.send(adopt(kinds.SERVICE, obj["metadata"]["name"], version(obj), service.obj))
