"""The two Services whose addresses outlast every cluster: the serve Service and the head Service."""

from __future__ import annotations

import dataclasses

from rayop.api import kinds, names
from rayop.kinds.cluster.children.keep import selecting_head
from rayop.kinds.service import render
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.service import Service
from rayop.kube.kinds import Kind, Obj, controller, deleting, dig, version
from rayop.reconcile.ensure import Desired, ensure
from rayop.reconcile.plan import Write, adopt, remove

IMMUTABLE_FIELDS = ("clusterIP", "clusterIPs", "healthCheckNodePort")


def stable_services(service: Service) -> list[Obj]:
    return service.world.read.owned(kinds.SERVICE, service.namespace, service.uid)


def selected_by(obj: Obj | None) -> str:
    """The name of the cluster that a Service leads to."""
    return str(dig(obj, "spec.selector", {}).get(names.CLUSTER, ""))


def selected_clusters(service: Service) -> set[str]:
    return {selected_by(obj) for obj in stable_services(service)}


def serving_cluster(service: Service) -> ServiceCluster | None:
    """The one that the serve Service leads to."""
    found = (obj for obj in stable_services(service) if names.SERVE in dig(obj, "spec.selector", {}))
    return service.clusters.get(selected_by(next(found, None)))


def point_services_at(service: Service, cluster: ServiceCluster) -> None:
    """The serve Service goes first, so that the head Service never says that a switch has happened before it has."""
    read = service.world.read
    if why := read.unavailable(kinds.SERVICE, service.namespace):
        service.wait("CannotList", why)
        return

    address_is_free = not any(map(_holds_fixed_address, service.clusters.values()))

    def build() -> list[Desired]:
        serve = render.stable_serve_service(service, cluster.ray.blueprint)
        head = render.stable_head_service(service, cluster.ray.blueprint, address_is_free)
        return [Desired.of(kinds.SERVICE, serve), Desired.of(kinds.SERVICE, head)]

    wanted = service.world.memo("services", (service.revision, cluster.ray.revision, address_is_free), build)
    for desired in wanted:
        existing = read.get(kinds.SERVICE, service.namespace, desired.name)
        if service.problems and selected_by(existing) == cluster.name:
            continue  # it stays as the last valid spec had it
        if write := keep_child(
            service, _keeping_address(selecting_head(desired, cluster.ray.pods.head), existing), service.obj
        ):
            service.plan.stage(write)
    if not service.problems:
        renamed = (obj for obj in stable_services(service) if all(obj["metadata"]["name"] != w.name for w in wanted))
        service.plan.stage(*(deletion(service, kinds.SERVICE, obj) for obj in renamed if not deleting(obj)))


def _holds_fixed_address(cluster: ServiceCluster) -> bool:
    """One that KubeRay or an earlier rayop made has it on its own head Service, until it goes."""
    return names.CEDES_ADDRESS not in cluster.ray.annotations and render.has_fixed_address(cluster.ray.spec)


def _keeping_address(desired: Desired, existing: Obj | None) -> Desired:
    """Clients may know the address of a head Service from before those were headless, and it cannot be taken off."""
    spec = desired.obj["spec"]
    is_for_head = names.NODE_TYPE in spec["selector"]
    if not is_for_head or spec.get("clusterIP") != "None" or dig(existing, "spec.clusterIP") == "None" or not existing:
        return desired
    with_address = {key: value for key, value in spec.items() if key not in ("clusterIP", "clusterIPs")}
    return Desired.of(desired.kind, {**desired.obj, "spec": with_address})


def _must_be_made_anew(desired: Desired, existing: Obj | None) -> bool:
    """Whether a Service differs in what cannot be patched."""
    if existing is None or desired.kind is not kinds.SERVICE:
        return False
    wanted, found = desired.obj["spec"], existing["spec"]
    if (wanted.get("clusterIP") == "None") != (found.get("clusterIP") == "None"):
        return True
    return any(wanted.get(key) and found.get(key) not in (None, wanted[key]) for key in IMMUTABLE_FIELDS)


def keep_child(service: Service, desired: Desired, owner: Obj) -> Write | None:
    """The write that a child of `owner` needs, if any. A stranger's object of the same name is left alone."""
    title = f"{desired.kind.name} {desired.name}"
    existing = service.world.read.get(desired.kind, service.namespace, desired.name)
    if existing and _is_orphan_of_ours(existing, desired):
        return adopt(desired.kind, desired.name, version(existing), owner)
    if existing and controller(existing).get("uid") != owner["metadata"]["uid"]:
        service.wait("NameTaken", f"{title} belongs to someone else: delete it")
        service.plan.warn(service.obj, "NameTaken", f"{title} belongs to someone else, and is left as it is")
        return None
    if (write := ensure(desired, existing, owner, replace=_must_be_made_anew(desired, existing))) is None:
        return None
    action = {"create": "Created", "patch": "Updated", "delete": "Deleted"}[write.verb]
    return dataclasses.replace(write, done=service.event(f"{action}{desired.kind.name}", f"{action} {title}"))


def _is_orphan_of_ours(existing: Obj, desired: Desired) -> bool:
    """It was made for an earlier service of this name, and has no owner."""
    if existing["metadata"].get("ownerReferences") or deleting(existing):
        return False
    found, wanted = dig(existing, "metadata.labels", {}), desired.obj["metadata"]["labels"]
    return all(found.get(key) == wanted[key] for key in (names.ORIGIN_KIND, names.ORIGIN_NAME))


def deletion(service: Service, kind: Kind, obj: Obj, why: str = "") -> Write:
    message = f"Deleted {kind.name} {obj['metadata']['name']}"
    done = service.event(f"Deleted{kind.name}", f"{message}: {why}" if why else message)
    return remove(kind, obj, service.obj, done=done)
