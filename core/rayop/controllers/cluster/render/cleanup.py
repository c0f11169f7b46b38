"""The Job that removes a fault-tolerant cluster's keys from Redis."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.controllers.cluster.render.blueprint import Blueprint
from rayop.controllers.cluster.render.children import make
from rayop.controllers.cluster.render.containers import default, fixed_size, value
from rayop.controllers.cluster.render.pods import pod_template
from rayop.kube.kinds import Obj

CLEANUP = "redis-cleanup"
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


def cleanup_name(cluster: str) -> str:
    return names.tail(f"{cluster}-{CLEANUP}", 63)


def cleanup_job(cluster: Blueprint) -> Obj:
    head = pod_template(cluster, names.HEAD_GROUP, cluster.spec.head_group_spec)
    ray = {
        key: v for key, v in head["spec"]["containers"][0].items() if not key.endswith("Probe") and key != "lifecycle"
    }
    ray.update(command=cluster.shell, args=['python -c "$RAYOP_CLEANUP"'], resources=fixed_size("200m", "256Mi"))
    patience = {"RAY_redis_db_connect_retries": "120", "RAY_redis_db_connect_wait_milliseconds": "500"}
    default(ray, "env", (value(*pair) for pair in {**patience, "RAYOP_CLEANUP": CLEAN_REDIS}.items()))
    labels = {**head["metadata"]["labels"], names.NODE_TYPE: CLEANUP, names.CREATED_BY: names.OPERATOR}
    annotations = head["metadata"]["annotations"]
    pod = {**head["spec"], "containers": [ray], "restartPolicy": "Never"}
    pod.pop("resources", None)
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod}
    body = {"backoffLimit": 0, "activeDeadlineSeconds": 300, "template": template}
    return make(kinds.JOB, cleanup_name(cluster.name), labels, annotations, spec=body)
