"""Tells a job's cluster from a standalone one."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.cache.store import Reader
from rayop.kube.kinds import Obj, controller, deleting, dig


def owning_job(read: Reader, cluster: Obj) -> Obj | None:
    """The RayJob in whose passes this cluster is decided."""
    owner = controller(cluster)
    if owner.get("kind") != kinds.RAY_JOB.name:
        return None
    job = read.get(kinds.RAY_JOB, cluster["metadata"]["namespace"], owner["name"])
    return job if job and job["metadata"]["uid"] == owner["uid"] else None


def is_being_orphaned(read: Reader, cluster: Obj) -> bool:
    """Its RayJob has let go of it, and may not yet have let go of the gang that the cluster is to adopt."""
    labels = dig(cluster, "metadata.labels", {})
    if labels.get(names.ORIGIN_KIND) != kinds.RAY_JOB.name:
        return False
    job = read.get(kinds.RAY_JOB, cluster["metadata"]["namespace"], labels.get(names.ORIGIN_NAME, ""))
    return job is not None and deleting(job) and "orphan" in job["metadata"].get("finalizers", ())
