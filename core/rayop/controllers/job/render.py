"""A RayJob's RayCluster and its submitter Job."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.config.settings import Config
from rayop.controllers.cluster.render.children import make
from rayop.controllers.job.spec import Mode, RayJobSpec
from rayop.controllers.job.submitter import sidecar
from rayop.kube.kinds import Obj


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
