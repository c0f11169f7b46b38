"""RayJob's row in the table of kinds."""

from __future__ import annotations

from rayop.api import kinds
from rayop.api.rights import need
from rayop.controllers.job.decide import decide_job
from rayop.controllers.job.spec import RayJobSpec, RayJobStatus
from rayop.controllers.job.validation import read_job
from rayop.reconcile.ray_kind import AGE, Column, RayKind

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
        Column("message", ".status.message", wide=True),
    ),
    deprecated_versions=("v1alpha1",),
    read=read_job,
    decide=decide_job,
    children=(kinds.RAY_CLUSTER, kinds.JOB, kinds.SUBMITTER_POD, kinds.SERVICE),
    rights=(need(kinds.RAY_JOB, "patch", "delete"),),
)
