"""Kubernetes' garbage collector."""

from __future__ import annotations

from rayop.kube.kinds import Obj, controller, dig
from rayop.offline import ApiServer, address
from rayop.offline.server import FOREGROUND


def collect_garbage(server: ApiServer) -> None:
    """Delete what has no owner left, and end each foreground deletion whose children are gone."""
    objects = list(server.objects.values())
    staying = {obj["metadata"]["uid"] for obj in objects if not _waits_for_children(obj)}
    for obj in objects:
        owners = {owner["uid"] for owner in dig(obj, "metadata.ownerReferences", ())}
        if owners and not owners & staying:
            server.delete(address(obj))
    for obj in list(filter(_waits_for_children, server.objects.values())):
        meta = obj["metadata"]
        if all(controller(other).get("uid") != meta["uid"] for other in server.objects.values()):
            others = [finalizer for finalizer in meta["finalizers"] if finalizer != FOREGROUND]
            server.patch(address(obj), {"metadata": {"finalizers": others}})


def _waits_for_children(obj: Obj) -> bool:
    return FOREGROUND in (obj["metadata"].get("finalizers") or ())
