"""What blocks a workload, and the readings of its status and events that all the checks share."""

from __future__ import annotations

from dataclasses import dataclass, field

from rayop.diagnose.snapshot import WARNINGS, Snapshot
from rayop.diagnose.subject import Subject
from rayop.kinds.cluster.status import WAITING
from rayop.kube.kinds import condition

WORKLOAD, ADMISSION, GANG, CLUSTER = "/workload", "/admission", "/gang", "/cluster"
"""Places in the tree. Any other is the name of a pod set."""
ASK_FOR_DOCTOR = "Ask an administrator to run `rayop doctor`."


@dataclass(frozen=True)
class Blocker:
    at: str
    """Its place in the tree."""
    message: str
    advice: str = ""
    details: list[str] = field(default_factory=list)
    since: float = field(default=0, compare=False)
    """When the wait began, in seconds since the epoch; 0 if only the workload's own times tell."""


def wait_message(subject: Subject) -> str:
    """Why the operator says that it waits. Once Ray has a job, the job's message is Ray's instead."""
    if subject.job:
        return "" if subject.job.stored.job_status else subject.job.stored.message
    return str(condition(subject.obj, WAITING).get("message", ""))


def last_warning(snapshot: Snapshot, uid: str) -> str:
    events = snapshot.read.about(WARNINGS, uid)
    last = max(events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "", default=None)
    return f"{last.get('reason')}: {last.get('message')}" if last else ""


def cluster_condition(subject: Subject, name: str) -> str:
    """The message of that condition of its cluster, if the condition is true."""
    return str(condition(subject.cluster.obj, name).get("message", "")) if subject.cluster else ""
