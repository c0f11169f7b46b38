"""The volume on which the head of a cluster with the rocksdb backend keeps the GCS's state."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.containers import append, value
from rayop.kinds.cluster.spec import GcsStorage
from rayop.kinds.cluster.validation.alpha import GCS_ENV, GCS_FOLDER, GCS_VOLUME
from rayop.kube.kinds import Obj

DEFAULT_SIZE = "1Gi"


def claim_name(cluster: Blueprint, storage: GcsStorage) -> str:
    return storage.claim_name or f"{cluster.name}-gcs-pvc"


def claim(cluster: Blueprint, storage: GcsStorage) -> Obj:
    spec: Obj = {
        "accessModes": list(storage.access_modes) or ["ReadWriteOnce"],
        "resources": {"requests": {"storage": str(storage.size or DEFAULT_SIZE)}},
    }
    if storage.storage_class_name is not None:  # an empty name asks for a volume of no class
        spec["storageClassName"] = storage.storage_class_name
    meta = {"name": claim_name(cluster, storage), "labels": {names.CLUSTER: cluster.name}}
    return {"apiVersion": kinds.CLAIM.api_version, "kind": kinds.CLAIM.name, "metadata": meta, "spec": spec}


def mount_storage(cluster: Blueprint, storage: GcsStorage, pod: Obj, ray: Obj) -> None:
    mount = {"name": GCS_VOLUME, "mountPath": GCS_FOLDER}
    if storage.sub_path:
        mount["subPath"] = storage.sub_path
    append(ray, "volumeMounts", [mount])
    append(ray, "env", (value(name, text) for name, text in GCS_ENV.items()))
    append(pod, "volumes", [{"name": GCS_VOLUME, "persistentVolumeClaim": {"claimName": claim_name(cluster, storage)}}])
