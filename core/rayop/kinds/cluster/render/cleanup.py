"""The Job that removes a fault-tolerant cluster's keys from Redis."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.children import make
from rayop.kinds.cluster.render.containers import append, append_missing, fixed_size, sized_as, value
from rayop.kinds.cluster.render.pods import pod_template
from rayop.kube.kinds import Obj

CLEANUP = "redis-cleanup"
MAX_JOB_NAME_CHARS = 63
JOB_DEADLINE_SECONDS = 300
SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "BASH_ENV")
CLEAN_REDIS = """\
import os, sys, urllib.parse
from ray._private.gcs_utils import cleanup_redis_storage
address = os.environ.get("RAY_REDIS_ADDRESS", "").split(",")[0].strip()
url = urllib.parse.urlparse(address if "://" in address else "redis://" + address)
user = os.environ.get("REDIS_USERNAME", url.username)
done = cleanup_redis_storage(
    host=url.hostname,
    port=url.port or 6379,
    password=os.environ.get("REDIS_PASSWORD", url.password or ""),
    use_ssl=url.scheme == "rediss",
    storage_namespace=os.environ["RAY_external_storage_namespace"],
    **({"username": user} if user else {}),
)
sys.exit(0 if done else 1)
"""


def cleanup_name(cluster: str, second: bool = False) -> str:
    return names.tail(f"{cluster}-{CLEANUP}{'-2' if second else ''}", MAX_JOB_NAME_CHARS)


def cleanup_job(cluster: Blueprint, name: str, as_large_as_head: bool) -> Obj:
    """It runs in a copy of the head's Ray container, which has the address of Redis and its credentials.

    No gang is left to charge it to. So each of its containers is small, and none has a device."""
    head = pod_template(cluster, names.HEAD_GROUP, cluster.spec.head_group_spec)
    ray = dict(head["spec"]["containers"][0])
    for key in list(ray):
        if key.endswith("Probe") or key == "lifecycle":
            del ray[key]
    size = {"resources": fixed_size("200m", "256Mi", cluster.floor)}
    if as_large_as_head:
        size = sized_as(size, ray)
    ray.update(size, command=cluster.shell, args=['python -c "$RAYOP_CLEANUP"'])
    env = [
        value("RAY_redis_db_connect_retries", "120"),
        value("RAY_redis_db_connect_wait_milliseconds", "500"),
        value("RAYOP_CLEANUP", CLEAN_REDIS),
    ]
    append_missing(ray, "env", env)
    labels = {**head["metadata"]["labels"], names.NODE_TYPE: CLEANUP, names.CREATED_BY: names.OPERATOR}
    annotations = head["metadata"]["annotations"]
    pod = {**head["spec"], "containers": [ray], "restartPolicy": "Never"}
    pod.pop("resources", None)
    pod.pop("resourceClaims", None)
    append(pod, "initContainers", [each | size for each in pod.pop("initContainers", ()) if _is_needed(each, ray)])
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod}
    body = {"backoffLimit": 0, "activeDeadlineSeconds": JOB_DEADLINE_SECONDS, "template": template}
    return make(kinds.JOB, name, labels, annotations, spec=body)


def _is_needed(init_container: Obj, ray: Obj) -> bool:
    """It may be the way to Redis: a sidecar such as a proxy, or the source of a certificate or of Python itself."""
    if init_container.get("restartPolicy") == "Always":
        return True
    filled = {mount["name"] for mount in init_container.get("volumeMounts", ()) if not mount.get("readOnly")}
    folders = [mount["mountPath"] for mount in ray.get("volumeMounts", ()) if mount["name"] in filled]
    variables = [entry for entry in ray["env"] if "REDIS" in entry["name"] or entry["name"] in SEARCH_PATHS]
    if ray.get("envFrom") or any("valueFrom" in entry and "_CERT" in entry["name"] for entry in variables):
        return bool(folders)  # the paths cannot be seen
    return any(folder.rstrip("/") in entry.get("value", "") for folder in folders for entry in variables)
