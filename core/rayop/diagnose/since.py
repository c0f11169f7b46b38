"""When a workload's present wait began."""

from __future__ import annotations

from rayop.diagnose.subject import Subject
from rayop.kinds.cluster.cluster import SUSPENDED, SUSPENDING
from rayop.kinds.cluster.status import WAITING
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition, dig

TIME_FIELDS = (
    "metadata.creationTimestamp",
    "metadata.deletionTimestamp",
    "status.startTime",
    "status.jobStatusCheckFailureStartTime",
)
CONDITIONS = (WAITING, SUSPENDING, SUSPENDED, "Suspended", "InvalidSpec")


def waiting_since(subject: Subject) -> float:
    """No object stores that moment for every sort of wait. It is the latest of those that it cannot be before."""
    times = [epoch(dig(subject.obj, path)) for path in TIME_FIELDS]
    for obj in subject.ray_objects:
        times += [epoch(condition(obj, name).get("lastTransitionTime")) for name in CONDITIONS]
    if subject.job and subject.job.record.history:
        times.append(subject.job.record.history[-1].ended)
    return max(times)
