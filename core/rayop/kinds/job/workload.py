"""A RayJob as plugins see it: a Workload with the pod sets of its cluster and its submitter."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rayop.cache.pod_index import NO_PODS
from rayop.kinds.cluster.elasticity import Elasticity
from rayop.kinds.cluster.pods.pod_sets import cluster_pod_sets, submitter_pod_set
from rayop.kinds.cluster.render.blueprint import Blueprint, choose_auth
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.job.spec import Mode, State
from rayop.kinds.job.status import IDLE
from rayop.kinds.job.submitter.render import submitter_template
from rayop.kube.kinds import condition
from rayop.plugin.workload import PodSet, Workload

if TYPE_CHECKING:
    from rayop.kinds.job.attempt import Attempt


def describe_workload(job: Attempt) -> Workload:
    deletes_cluster = job.spec.shutdown_after_job_finishes or job.spec.deletion_strategy is not None
    return Workload(
        **job.identity,
        pod_sets=_pod_sets(job),
        attempt=job.record.attempt,
        ready=job.record.sent or job.state == State.WAITING,
        suspended=job.spec.suspend,
        autoscaling=not job.shared and bool(_cluster_spec(job).enable_in_tree_autoscaling),
        elastic=_starts_small(job),
        keeps_cluster=not job.shared and not deletes_cluster,
    )


def _starts_small(job: Attempt) -> bool:
    """An attempt keeps what its cluster was made with."""
    if job.own:
        return job.own.starts_small
    return not job.shared and Elasticity.of(job.identity["annotations"], job.world.config).start_at_min_replicas


def _cluster_spec(job: Attempt) -> RayClusterSpec:
    if job.cluster:
        return job.cluster.spec
    return job.spec.ray_cluster_spec or RayClusterSpec()


def _pod_sets(job: Attempt) -> tuple[PodSet, ...]:
    pod_sets: tuple[PodSet, ...] = ()
    if job.own:
        pod_sets = job.own.pod_sets
    elif not job.shared and not job.problems:
        pod_sets = _new_cluster_pod_sets(job)
    if _needs_submitter_pod(job):
        template = submitter_template(job.spec, _cluster_spec(job))
        pod_sets += (submitter_pod_set(job.world, job.namespace, template),)
    return pod_sets


def _needs_submitter_pod(job: Attempt) -> bool:
    if job.mode != Mode.JOB:
        return False
    if job.submitter_holds_resources:
        return True
    if job.state == State.RUNNING and (job.submitter is None or condition(job.submitter, "Failed")):
        return False  # no other is made once the job is Running
    return job.live or job.state in IDLE


def _new_cluster_pod_sets(job: Attempt) -> tuple[PodSet, ...]:
    """The pod sets of a cluster that is still to be made."""
    meta = job.new_cluster["metadata"]
    if job.mode == Mode.SIDECAR:  # the head has a container that the user's spec lacks
        revision = (job.revision, job.key)
        spec = job.world.memo("new spec", revision, lambda: RayClusterSpec.model_validate(job.new_cluster["spec"]))
    else:
        spec = _cluster_spec(job)
    auth = choose_auth(meta["name"], spec, NO_PODS)
    annotations = meta.get("annotations", {})
    blueprint = Blueprint(meta["name"], job.namespace, "", meta["labels"], annotations, spec, job.world.config, auth)
    return cluster_pod_sets(job.world, blueprint, ())
