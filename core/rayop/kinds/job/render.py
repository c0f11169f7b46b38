"""The RayCluster of one attempt of a RayJob."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.cluster.render.children import make
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.submitter.render import origin_labels
from rayop.kube.kinds import Obj

MAX_NODES_AVOIDED = 8


def new_cluster(job: Attempt) -> Obj:
    """Its spec is the user's own, with whatever the submission mode adds. Only for a valid spec."""
    name = job.cluster_name or job.name

    def render() -> Obj:
        inherited = names.inheritable(job.identity["labels"])
        labels = {**inherited, **origin_labels(job.name), names.SUBMISSION_MODE: job.spec.submission_mode}
        annotations = dict(job.identity["annotations"])
        if avoided := _nodes_to_avoid(job):
            annotations[names.AVOID_NODES] = ",".join(avoided)
        if _driver_may_be_on_worker(job):
            annotations[names.DRIVER_ON_WORKER] = "true"
        cluster = make(kinds.RAY_CLUSTER, name, labels, annotations, spec=job.obj["spec"]["rayClusterSpec"])
        cluster["metadata"]["namespace"] = job.namespace
        return job.mode.completed(job, cluster)

    return job.world.memo("new cluster", (job.revision, name, job.job_id, job.record.attempt), render)


def _driver_may_be_on_worker(job: Attempt) -> bool:
    spec = job.spec
    asks_for_resources = spec.entrypoint_num_cpus or spec.entrypoint_num_gpus or spec.entrypoint_resources
    return bool(asks_for_resources and job.obj["spec"]["rayClusterSpec"].get("workerGroupSpecs"))


def _nodes_to_avoid(job: Attempt) -> list[str]:
    latest_first = (node for ended in reversed(job.record.history) for node in ended.suspect_nodes)
    return list(dict.fromkeys(latest_first))[:MAX_NODES_AVOIDED]
