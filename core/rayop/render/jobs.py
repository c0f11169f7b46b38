"""A RayJob's RayCluster, and the two batch Jobs: the submitter and the Redis cleanup."""

from __future__ import annotations

from rayop.kube.kinds import Obj
from rayop.model import kinds, names
from rayop.model.config import Config
from rayop.model.job import Mode, RayJobSpec
from rayop.render.blueprint import Blueprint
from rayop.render.children import make
from rayop.render.containers import default, fixed_size, value
from rayop.render.pods import pod_template
from rayop.render.submitter import sidecar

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


def _origin(job: Obj) -> dict[str, str]:
    return {names.ORIGIN_NAME: job["metadata"]["name"], names.ORIGIN_KIND: "RayJob"}


def job_cluster(job: Obj, spec: RayJobSpec, config: Config, name: str, job_id: str) -> Obj:
    assert spec.ray_cluster_spec is not None
    meta, body = job["metadata"], job["spec"]["rayClusterSpec"]
    labels = {**(meta.get("labels") or {}), **_origin(job), names.SUBMISSION_MODE: spec.submission_mode}
    annotations = {key: text for key, text in (meta.get("annotations") or {}).items() if key != names.RECORD}
    if spec.submission_mode == Mode.SIDECAR:
        head = body["headGroupSpec"]
        containers = [*head["template"]["spec"]["containers"], sidecar(spec, spec.ray_cluster_spec, config, job_id)]
        pod = {**head["template"]["spec"], "containers": containers, "restartPolicy": "Never"}
        body = {**body, "headGroupSpec": {**head, "template": {**head["template"], "spec": pod}}}
        annotations[names.NO_HEAD_RESTART] = "true"
    cluster = make(kinds.RAY_CLUSTER, name, labels, annotations, spec=body)
    cluster["metadata"]["namespace"] = meta["namespace"]
    return cluster


def submitter_job(job: Obj, spec: RayJobSpec, name: str, template: Obj) -> Obj:
    retries = spec.submitter_config.backoff_limit if spec.submitter_config else 2
    template = {
        **template,
        "metadata": {**template["metadata"], "labels": {**template["metadata"]["labels"], **_origin(job)}},
    }
    labels = {**_origin(job), names.CREATED_BY: names.OPERATOR}
    return make(kinds.JOB, name, labels, spec={"backoffLimit": retries, "template": template})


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
