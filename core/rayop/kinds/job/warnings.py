"""What is valid in a RayJob, but will probably not do what its writer means. Each becomes an event."""

from __future__ import annotations

from rayop.kinds.cluster.validation.warnings import warn_of_cluster
from rayop.kinds.job.attempt import Attempt


def warn_of_job(job: Attempt) -> None:
    if job.problems:
        return
    spec = job.spec
    warn_of_cluster(job.world, job.plan, job.obj, None if spec.cluster_selector else spec.ray_cluster_spec)
