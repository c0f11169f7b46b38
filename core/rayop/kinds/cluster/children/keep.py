"""Keeps a cluster's Services, Ingress and RBAC as the spec says. A stranger's object of the same name is left alone."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.children import children, ingress_name, patched_by_autoscaler, serve_service_name
from rayop.kube.kinds import Obj, controller, deleting, dig, version
from rayop.reconcile.ensure import Desired, applied, ensure
from rayop.reconcile.plan import Planner, Write, adopt, remove
from rayop.reconcile.world import World

OPTIONAL_KINDS = (kinds.INGRESS, kinds.SERVICE)
"""Pods neither wait for these nor depend on them."""


def leads_to_head(service: Obj | None, cluster: str) -> bool:
    if dig(service, "spec.type") == "ExternalName":
        return False
    selector = dig(service, "spec.selector", {})
    return bool(selector.get(names.CLUSTER) == cluster and selector.get(names.NODE_TYPE) == "head")


def selecting_head(wanted: Desired, head: Pod | None) -> Desired:
    """A head Service whose selector matches the head that runs, which keeps its labels when the spec's are edited."""
    selector = dig(wanted.obj, "spec.selector", {})
    if head is None or selector.get(names.NODE_TYPE) != "head" or selector.items() <= head.labels.items():
        return wanted
    matching = {key: head.labels[key] for key in selector if key in head.labels}
    return Desired.of(wanted.kind, {**wanted.obj, "spec": {**wanted.obj["spec"], "selector": matching}})


def ensure_child(wanted: Desired, existing: Obj | None, owner: Obj) -> Write | None:
    """The write that a child needs, if any. A Service cannot be patched to or from headless, so it is made anew."""
    replace = False
    if existing is not None and applied(existing):
        replace = _is_headless(existing) != _is_headless(wanted.obj)
    return ensure(wanted, existing, owner, replace=replace)


def _is_orphaned_child(wanted: Desired, existing: Obj) -> bool:
    """rayop made it for an earlier cluster of this name, and it has no owner."""
    if existing["metadata"].get("ownerReferences") or deleting(existing):
        return False
    return bool(applied(existing)) and wanted.kind.selects(existing)


def _is_headless(obj: Obj) -> bool:
    return bool(dig(obj, "spec.clusterIP") == "None")


def reconcile_children(
    world: World, plan: Planner, owner: Obj, cluster: Blueprint, revision: object, pods: PodIndex, prune: bool
) -> str:
    """Plan the writes; return why no pod can be made, if that is so."""
    patched_pods = patched_by_autoscaler(cluster, pods)
    wanted = world.memo(
        ("children", cluster.name),
        (revision, patched_pods),
        lambda: [Desired.of(kind, obj) for kind, obj in children(cluster, patched_pods)],
    )
    for child in wanted:
        # The children depend on each other, so write none while one of them cannot be seen.
        if why := world.read.unavailable(child.kind, cluster.namespace):
            return why
    blocker = ""
    role_is_foreign = False
    for child in wanted:
        existing = world.read.get(child.kind, cluster.namespace, child.name)
        if existing and _is_orphaned_child(child, existing):
            plan.send(adopt(child.kind, child.name, version(existing), owner))
        elif existing and controller(existing).get("uid") != cluster.uid:
            taken = f"{child.kind.name} {child.name} belongs to someone else"
            if child.kind is kinds.ROLE:
                role_is_foreign = True
            if child.kind is not kinds.HEAD_SERVICE:
                plan.warn(owner, "NameTaken", f"{taken}, and is left as it is")
            elif not leads_to_head(existing, cluster.name):
                blocker = f"{taken}: delete it, or give headGroupSpec.headService another name"
        elif child.kind is kinds.ROLE_BINDING and role_is_foreign:
            continue  # a binding would hand this cluster whatever that Role allows
        elif child.kind is kinds.ROLE_BINDING and existing and pods.head:
            continue  # the running head keeps the account that it started with
        elif write := ensure_child(selecting_head(child, pods.head), existing, owner):
            if write.verb == "create" and child.kind not in OPTIONAL_KINDS:
                plan.stage(write)
            else:
                plan.send(write)
    if prune:
        _delete_unwanted(world, plan, owner, cluster, wanted, has_pods=bool(pods))
    return blocker


def _delete_unwanted(
    world: World, plan: Planner, owner: Obj, cluster: Blueprint, wanted: list[Desired], has_pods: bool
) -> None:
    """Delete the children that the spec no longer asks for. Those that a pod may depend on wait until it is gone."""
    wanted_names = {(child.kind.name, child.name) for child in wanted}
    kuberay_names = (serve_service_name(cluster.name), ingress_name(cluster.name))
    deletable_kinds = OPTIONAL_KINDS if has_pods else kinds.CLUSTER_CHILDREN
    for kind in deletable_kinds:
        if world.read.unavailable(kind, cluster.namespace):
            continue
        for obj in world.read.owned(kind, cluster.namespace, cluster.uid):
            name = obj["metadata"]["name"]
            if (kind.name, name) in wanted_names or deleting(obj):
                continue
            if dig(obj, "metadata.labels", {}).get(names.ORIGIN_KIND) == cluster.origin != kinds.RAY_CLUSTER.name:
                continue  # what made the cluster made this too, and keeps it
            # Other controllers also attach labelled objects to a cluster, so go by our annotation or KubeRay's names.
            if applied(obj) or name in kuberay_names:
                plan.send(remove(kind, obj, owner))
