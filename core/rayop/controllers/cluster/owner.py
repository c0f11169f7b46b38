"""Tells a job's cluster from a standalone one."""

from __future__ import annotations

from rayop.api import kinds
from rayop.cache.store import Reader
from rayop.kube.kinds import Obj, controller


def owning_job(read: Reader, cluster: Obj) -> Obj | None:
    """The RayJob in whose passes this cluster is decided."""
    owner = controller(cluster)
    if owner.get("kind") != kinds.RAY_JOB.name:
        return None
    job = read.get(kinds.RAY_JOB, cluster["metadata"]["namespace"], owner["name"])
    return job if job and job["metadata"]["uid"] == owner["uid"] else None
