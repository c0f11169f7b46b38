"""What `status.message` says while a RayJob waits, and how soon that must be stored."""

from __future__ import annotations

from typing import NamedTuple

from rayop.kinds.cluster.status import only_times_differ
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.status import Status
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj
from rayop.reconcile.problems import summary
from rayop.workload.endings import restart_at
from rayop.workload.waits import WaitReason

STATUS_DELAY_SECONDS = 2
"""How long a status write waits by default, so that several changes become one write."""


class Shown(NamedTuple):
    status: Status
    max_delay: float = STATUS_DELAY_SECONDS
    """How many seconds the write may wait for a later change."""


def with_wait(
    job: Attempt, status: Status, why: WaitReason | None, otherwise: str = "", max_delay: float = STATUS_DELAY_SECONDS
) -> Shown:
    """The message is the spec's faults, else why the job waits, else `otherwise`."""
    if job.problems:
        why = WaitReason("", invalid_spec_message(job), max_delay=0)
    message = why.message if why else otherwise
    if why and message != job.stored.message:
        # A first message may wait longer than the default, unless the pass has something urgent to store.
        may_wait_longer = not job.stored.message and max_delay >= STATUS_DELAY_SECONDS
        max_delay = why.max_delay if may_wait_longer else min(max_delay, why.max_delay)
    if (status.message, status.reason) != (message, ""):
        status = status._replace(message=message, reason="")
    return Shown(status, max_delay)


def why_pausing(job: Attempt) -> str:
    at = restart_at(job.record.history)
    return f"It keeps being disrupted, so it runs again at {timestamp(at)}" if job.now < at else ""


def invalid_spec_message(job: Attempt) -> str:
    """It is an event too."""
    job.plan.warn(job.obj, "InvalidRayJobSpec", summary(job.problems))
    return f"the spec is invalid: {summary(job.problems)}"


def with_cluster_status(status: Status, cluster_status: Obj | None) -> Status:
    """A change of times alone is not worth a write."""
    if cluster_status is None or only_times_differ(status.ray_cluster_status, cluster_status):
        return status
    return status._replace(ray_cluster_status=cluster_status)
