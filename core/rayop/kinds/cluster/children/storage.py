"""Keeps the claim of a cluster with the rocksdb backend. It is never deleted here, only with its owner."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.render.storage import claim, claim_name
from rayop.kinds.cluster.spec import GcsStorage
from rayop.kube.kinds import Obj, controller, deleting, dig, owner_reference
from rayop.kube.quantity import Quantity
from rayop.reconcile.plan import Ref, Write, create, patch

FAILED = "FailedToCreatePVC"


def reconcile_claim(cluster: Cluster) -> str:
    """Plan the claim, in a stage that comes before the head's. Return why no head can be made, if that is so."""
    storage, read = cluster.spec.gcs_storage, cluster.world.read
    if storage is None:
        return ""
    name = claim_name(cluster.blueprint, storage)
    why = read.unavailable(kinds.CLAIM, cluster.namespace)
    existing = read.get(kinds.CLAIM, cluster.namespace, name)
    if why:
        pass
    elif storage.claim_name:
        if existing is None:
            cluster.plan.warn(cluster.obj, FAILED, f"storage.claimName is {name}, and there is no such claim")
    elif existing is None:
        cluster.plan.stage(_create(cluster, storage))
    elif deleting(existing):
        why = f"waiting for the deleted PersistentVolumeClaim {name} to go"
    elif controller(existing).get("uid") not in (None, cluster.uid):
        why = f"PersistentVolumeClaim {name} belongs to someone else: delete it, or set storage.claimName"
    elif changed := _changed_fields(existing, storage):
        message = f"PersistentVolumeClaim {name} exists, so the new {' and '.join(changed)} will not be applied to it"
        cluster.plan.warn(cluster.obj, FAILED, message)
    return "" if cluster.pods.head else why


def _create(cluster: Cluster, storage: GcsStorage) -> Write:
    obj = claim(cluster.blueprint, storage)
    if storage.deletion_policy != "Retain":
        return create(kinds.CLAIM, obj, cluster.obj, what="PVC")
    obj["metadata"]["namespace"] = cluster.namespace
    return Write("create", kinds.CLAIM, obj["metadata"]["name"], obj, Ref.to(cluster.obj), what="PVC")


def _changed_fields(existing: Obj, storage: GcsStorage) -> list[str]:
    """Those that the user set. A claim that was grown by hand is as good as the one asked for."""
    spec, changed = existing["spec"], []
    if storage.size and Quantity.parse(storage.size) > Quantity.parse(dig(spec, "resources.requests.storage", 0)):
        changed.append("size")
    if storage.storage_class_name not in (None, spec.get("storageClassName")):
        changed.append("storageClassName")
    if storage.access_modes and set(storage.access_modes) != set(spec.get("accessModes", ())):
        changed.append("accessModes")
    return changed


def follow_deletion_policy(cluster: Cluster) -> None:
    """Own the claim, or stop owning it. Call it in every state: a suspended cluster can be deleted too."""
    storage, read = cluster.spec.gcs_storage, cluster.world.read
    if storage is None:
        return
    # A claim that claimName has come to name is the user's from then on.
    keep = storage.deletion_policy == "Retain" or bool(storage.claim_name)
    existing = read.get(kinds.CLAIM, cluster.namespace, claim_name(cluster.blueprint, storage))
    if (
        existing is None
        or deleting(existing)
        or dig(existing, "metadata.labels", {}).get(names.CLUSTER) != cluster.name
    ):
        return
    owners = dig(existing, "metadata.ownerReferences", [])
    wanted = owners
    if keep:
        wanted = [owner for owner in owners if owner["uid"] != cluster.uid]
    elif not owners and not cluster.problems:
        wanted = [owner_reference(cluster.obj)]
    if wanted != owners:
        changes = {"metadata": {"ownerReferences": wanted or None}}
        cluster.plan.send(patch(kinds.CLAIM, existing, changes, cluster.obj, what="PVC"))
