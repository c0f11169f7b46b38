"""Keeps a cluster's Services, Ingress and RBAC as the spec says. A stranger's object of the same name is left alone."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.cache.pod_index import PodIndex
from rayop.controllers.cluster.render.blueprint import Blueprint
from rayop.controllers.cluster.render.children import children
from rayop.kube.kinds import Obj, controller, deleting, dig
from rayop.reconcile.ensure import Wanted, applied, ensure
from rayop.reconcile.plan import Plan, Write, remove
from rayop.reconcile.world import World

CONVENIENCES = (kinds.INGRESS, kinds.SERVICE)
"""Pods neither wait for these nor depend on them."""


def leads_to_head(service: Obj | None, cluster: str) -> bool:
    selector = dig(service, "spec.selector", {})
    selects = (selector.get(names.CLUSTER), selector.get(names.NODE_TYPE)) == (cluster, "head")
    return selects and dig(service, "spec.type") != "ExternalName"


def keep(wanted: Wanted, existing: Obj | None, owner: Obj) -> Write | None:
    """A Service cannot be patched to or from headless, so then it is made anew."""
    headless = {dig(service, "spec.clusterIP") == "None" for service in (wanted.obj, existing)}
    return ensure(
        wanted, existing, owner, replace=existing is not None and bool(applied(existing)) and len(headless) > 1
    )


def keep_children(
    world: World, plan: Plan, owner: Obj, cluster: Blueprint, revision: object, pods: PodIndex, prune: bool
) -> str:
    """Plan the writes; return why no pod can be made, if that is so."""
    wanted = world.memo(
        ("children", cluster.name), revision, lambda: [Wanted.of(*child) for child in children(cluster)]
    )
    obstacle, foreign_role = "", False
    for child in wanted:
        existing = world.read.get(child.kind, cluster.namespace, child.name)
        if existing and controller(existing).get("uid") != cluster.uid:
            taken = f"{child.kind.name} {child.name} belongs to someone else"
            foreign_role = foreign_role or child.kind is kinds.ROLE
            if child.kind is not kinds.HEAD_SERVICE:
                plan.warn(owner, "NameTaken", f"{taken}, and is left as it is")
            elif not leads_to_head(existing, cluster.name):
                obstacle = f"{taken}: delete it, or give headGroupSpec.headService another name"
        elif child.kind is kinds.ROLE_BINDING and foreign_role:
            continue  # a binding would hand this cluster whatever that Role allows
        elif child.kind is kinds.ROLE_BINDING and existing and pods.head:
            continue  # the running head keeps the account that it started with
        elif write := keep(child, existing, owner):
            if write.verb == "create" and child.kind not in CONVENIENCES:
                plan.stage(write)
            else:
                plan.independent.append(write)
    if prune:
        _prune(world, plan, owner, cluster, {(child.kind.name, child.name) for child in wanted}, bool(pods))
    return obstacle


def _prune(
    world: World, plan: Plan, owner: Obj, cluster: Blueprint, wanted: set[tuple[str, str]], has_pods: bool
) -> None:
    # Other controllers also attach labelled objects to a cluster, so go by our annotation or KubeRay's names.
    kuberays = (f"{cluster.name}-serve-svc", names.tail(f"{cluster.name}-head-ingress", 50))
    for kind in CONVENIENCES if has_pods else kinds.CLUSTER_CHILDREN:
        for obj in world.read.owned(kind, cluster.namespace, cluster.uid):
            name = obj["metadata"]["name"]
            if (kind.name, name) not in wanted and (applied(obj) or name in kuberays) and not deleting(obj):
                plan.independent.append(remove(kind, obj, owner))
