"""The RayClusters that stand for a RayService in `rayop plan` and `rayop explain`."""

from __future__ import annotations

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.controllers.service import render
from rayop.controllers.service.roles import Roles
from rayop.controllers.service.service import Service
from rayop.errors import UserError
from rayop.kube.kinds import Obj
from rayop.reconcile.plan import Plan
from rayop.reconcile.ray_kind import Preview
from rayop.reconcile.world import World


def preview(world: World, obj: Obj) -> Preview:
    service = Service(world, Plan(), obj)
    cluster = render.new_cluster(service, f"{service.name}-{world.suffix()}")
    cluster["metadata"]["namespace"] = service.namespace
    return Preview(cluster, ())


def newest_cluster(read: Reader, service: Obj) -> Obj:
    meta = service["metadata"]
    for role in reversed(Roles.of(service).named):
        if cluster := read.get(kinds.RAY_CLUSTER, meta["namespace"], role.cluster):
            return cluster
    raise UserError(f"RayService {meta['namespace']}/{meta['name']} has no RayCluster to explain")
