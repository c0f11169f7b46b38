"""RayJob's row in the table of kinds."""

from __future__ import annotations

from rayop.api import kinds
from rayop.api.rights import need
from rayop.kinds.job.life import decide_job
from rayop.kinds.job.spec import RayJobSpec, RayJobStatus
from rayop.kinds.job.states.done import has_ended, is_done
from rayop.kinds.job.unlistable import hold_if_unlistable
from rayop.kinds.job.validation import read_job
from rayop.kube.kinds import Obj
from rayop.reconcile.plan import Plan
from rayop.reconcile.ray_kind import AGE, Column, RayKind
from rayop.reconcile.traits import ClusterTraits
from rayop.reconcile.world import World


def _decide(world: World, job: Obj) -> Plan:
    if is_done(world, job):
        return Plan(dormant=True, finished=True)
    return hold_if_unlistable(world, job) or decide_job(world, job)


KIND = RayKind(
    kind=kinds.RAY_JOB,
    description="One Ray job, on a cluster of its own or on an existing one.",
    spec=RayJobSpec,
    status=RayJobStatus,
    columns=(
        Column("job status", ".status.jobStatus"),
        Column("deployment status", ".status.jobDeploymentStatus"),
        Column("ray cluster name", ".status.rayClusterName"),
        Column("start time", ".status.startTime"),
        Column("end time", ".status.endTime"),
        AGE,
        Column("queue", ".status.queue"),
        Column("message", ".status.message", wide=True),
    ),
    deprecated_versions=("v1alpha1",),
    read=read_job,
    decide=_decide,
    has_ended=has_ended,
    cluster_traits=ClusterTraits(ends_with_its_jobs=True),
    children=(kinds.RAY_CLUSTER, kinds.JOB, kinds.SUBMITTER_POD, kinds.SERVICE),
    reads=(kinds.JOB_REFUSAL,),
    rights=(
        need(kinds.RAY_JOB, "patch", "delete"),
        need(kinds.SECRET, "delete", optional=True),  # the log's end, of an attempt that has left the history
    ),
)
