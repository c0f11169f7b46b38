"""A RayJob's RayCluster and its submitter Job."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.config.settings import Config
from rayop.kinds.cluster.elasticity import Elasticity
from rayop.kinds.cluster.pods.own_priority import awaited_workers
from rayop.kinds.cluster.render.children import make
from rayop.kinds.job.spec import Mode, RayJobSpec, SubmitterConfig
from rayop.kinds.job.submitter.render import Run, sidecar
from rayop.kinds.job.validation import has_own_submit_command
from rayop.kube.kinds import Obj

IGNORE_DISRUPTIONS = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
}
"""An eviction or a preemption is not the submitter's failure, so it uses up none of its retries."""


def _origin_labels(job: Obj) -> dict[str, str]:
    return {names.ORIGIN_NAME: job["metadata"]["name"], names.ORIGIN_KIND: "RayJob"}


def job_cluster(job: Obj, spec: RayJobSpec, config: Config, name: str, job_id: str, attempt: int) -> Obj:
    """The RayCluster of one attempt. Its spec is the user's own, with the sidecar added in SidecarMode."""
    assert spec.ray_cluster_spec is not None
    meta = job["metadata"]
    labels = {**(meta.get("labels") or {}), **_origin_labels(job), names.SUBMISSION_MODE: spec.submission_mode}
    annotations = {key: text for key, text in (meta.get("annotations") or {}).items() if key != names.RECORD}
    cluster_spec = job["spec"]["rayClusterSpec"]
    if spec.submission_mode == Mode.SIDECAR:
        starts_small = Elasticity.of(annotations, config).start_at_min_replicas
        workers = awaited_workers(spec.ray_cluster_spec, labels, starts_small)
        run = Run.of(spec, meta["uid"], name, job_id, attempt)
        container = sidecar(spec, spec.ray_cluster_spec, config, run, workers)
        cluster_spec = _with_sidecar(cluster_spec, container)
        annotations[names.NO_HEAD_RESTART] = "true"  # a new head's sidecar would run the job again
    cluster = make(kinds.RAY_CLUSTER, name, labels, annotations, spec=cluster_spec)
    cluster["metadata"]["namespace"] = meta["namespace"]
    return cluster


def _with_sidecar(cluster_spec: Obj, container: Obj) -> Obj:
    head = cluster_spec["headGroupSpec"]
    pod = head["template"]["spec"]
    pod = {**pod, "containers": [*pod["containers"], container], "restartPolicy": "Never"}
    template = {**head["template"], "spec": pod}
    return {**cluster_spec, "headGroupSpec": {**head, "template": template}}


def submitter_job(job: Obj, spec: RayJobSpec, name: str, template: Obj) -> Obj:
    """The Job that runs the submitter's pod in K8sJobMode."""
    settings = spec.submitter_config or SubmitterConfig()
    pod_labels = {**template["metadata"]["labels"], **_origin_labels(job)}
    template = {**template, "metadata": {**template["metadata"], "labels": pod_labels}}
    labels = {**_origin_labels(job), names.CREATED_BY: names.OPERATOR}
    job_spec = {"backoffLimit": settings.backoff_limit, "template": template}
    # Only our own script is known to be safe to repeat. Kubernetes takes a policy only for pods that never restart.
    if not has_own_submit_command(spec) and template["spec"]["restartPolicy"] == "Never":
        job_spec["podFailurePolicy"] = IGNORE_DISRUPTIONS
    return make(kinds.JOB, name, labels, spec=job_spec)
