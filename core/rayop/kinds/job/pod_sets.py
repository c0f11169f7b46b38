"""A RayJob as plugins see it: a Workload with the pod sets of its cluster and its submitter."""

from __future__ import annotations

from rayop.cache.pod_index import NO_PODS
from rayop.kinds.cluster.elasticity import Elasticity
from rayop.kinds.cluster.pods.pod_sets import cluster_pod_sets
from rayop.kinds.cluster.render.blueprint import Blueprint, choose_auth
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.render import new_cluster
from rayop.kinds.job.spec import State
from rayop.plugin.workload import PodSet, Workload


def describe_workload(job: Attempt) -> Workload:
    deletes_cluster = job.spec.shutdown_after_job_finishes or job.spec.deletion_strategy is not None
    cluster_spec = job.cluster.spec if job.cluster else job.spec.ray_cluster_spec or RayClusterSpec()
    return Workload(
        **job.identity,
        pod_sets=(*_cluster_pod_sets(job, cluster_spec), *job.mode.pod_sets(job, cluster_spec)),
        attempt=job.record.attempt - job.record.reuses,
        ready=job.record.sent or job.state == State.WAITING or job.record.reuses > 0,
        suspended=job.spec.suspend,
        autoscaling=not job.shared and bool(cluster_spec.enable_in_tree_autoscaling),
        elastic=_starts_small(job),
        keeps_cluster=not job.shared and not deletes_cluster,
    )


def _starts_small(job: Attempt) -> bool:
    """An attempt keeps what its cluster was made with."""
    if job.own:
        return job.own.starts_small
    return not job.shared and Elasticity.of(job.identity["annotations"], job.world.config).start_at_min_replicas


def _cluster_pod_sets(job: Attempt, written: RayClusterSpec) -> tuple[PodSet, ...]:
    if job.own:
        return job.own.pod_sets
    if job.shared or job.problems:
        return ()
    cluster = new_cluster(job)
    meta, spec = cluster["metadata"], job.mode.completed_spec(job, cluster, written)
    auth = choose_auth(meta["name"], spec, NO_PODS)
    annotations, traits = meta.get("annotations", {}), job.world.traits(meta["labels"])
    blueprint = Blueprint(
        meta["name"], job.namespace, "", meta["labels"], annotations, spec, job.world.config, auth, traits
    )
    return cluster_pod_sets(job.world, blueprint, ())
