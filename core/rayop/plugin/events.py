"""What an observer is told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from rayop.kube.quantity import Resources
from rayop.plugin.workload import Workload

EventType = Literal[
    "Queued", "Admitted", "Started", "AttemptEnded", "Finished", "Accounted", "UpgradeStarted", "UpgradeEnded"
]


@dataclass(frozen=True, kw_only=True)
class WorkloadEvent:
    """Something that has happened to a workload. Times are seconds since the epoch, and 0 for what has not happened."""

    id: str
    """The same each time that this event is delivered, and no other event's."""
    type: EventType
    """`Queued`, `Admitted`, `Started`, `AttemptEnded` or `Accounted`, each once in an attempt; `Finished`, once in a
    workload's life; or a RayService's `UpgradeStarted` or `UpgradeEnded`."""
    workload: Workload
    """As it is now, which may be in a later attempt. A RayService has no pod sets."""
    time: float
    attempt: int = 0
    """The attempt that the event and its times are about. 0 for a RayService."""
    queued: float = 0
    admitted: float = 0
    """When every plugin had said proceed."""
    started: float = 0
    """When Ray started the job, the cluster was first ready, or the upgrade began."""
    ended: float = 0
    cause: str = ""
    """Why the attempt, the workload or the upgrade ended, such as `succeeded`, `program_failed` or `evicted`."""
    message: str = field(default="", repr=False)
    """For people to read. It may quote the output of the user's program."""
    resources: Resources = field(default_factory=Resources)
    """The most that the attempt's pods held at any of its events so far. Nothing before it is admitted."""
    resource_seconds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For `Accounted`: what the attempt's pods held, by use and then by resource, in cores, bytes or counts times
    seconds."""
    queued_seconds: float = 0
    """For `Accounted`: how long the attempt waited for its first node."""
