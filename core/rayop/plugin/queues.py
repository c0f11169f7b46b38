"""What `describe_queues` answers: a scheduler's own figures, for `rayop top`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from rayop.kube.quantity import Resources


@dataclass(frozen=True, kw_only=True)
class QueueEntry:
    """One gang or request in a queue, whether Ray's or not."""

    owner: str = ""
    """The UID of the object that it is for. That of a Ray workload, or of its cluster, ties it to that row."""
    waiting: Resources = field(default_factory=Resources)
    """What it has asked for and has not been given."""
    since: float = 0
    """When it joined the queue. Waiters are listed by priority, and then by this."""
    priority: int | None = None
    priority_class: str = ""
    """A PriorityClass whose value stands in for a missing `priority`."""


@dataclass(frozen=True, kw_only=True)
class Queue:
    name: str
    quota: Resources = field(default_factory=Resources)
    """A resource that is not named has no limit."""
    used: Resources | None = None
    """As the scheduler counts it. None if it does not say: then the Ray pods in the queue are summed."""
    entries: Sequence[QueueEntry] = ()


@dataclass(frozen=True, kw_only=True)
class Queues:
    items: Sequence[Queue]
