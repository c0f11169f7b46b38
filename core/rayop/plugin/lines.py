"""What a plugin that shares something out sees of its lines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rayop.kube.quantity import Resources


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a workload stands in line."""

    line: str = ""
    """Workloads compete only with those in the line of the same name, from any namespace."""
    order: tuple[float, ...] = ()
    """The lowest goes first, as with `(-workload.priority,)`. Among equals the oldest does."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One workload in a line."""

    kind: str
    namespace: str
    name: str
    uid: str
    labels: Mapping[str, str]
    created: float
    priority: int
    requests: Resources
    """What it needs to start: `Workload.requests`."""
    held: Resources
    """All that the plugin let it have, or what its pods request if that is more. Nothing while it waits."""
    admitted: bool
    """It holds a share: from when the plugin says proceed until the attempt's last pod is gone."""
    leaving: bool
    """Its attempt has ended, so its share is about to be free."""


@dataclass(frozen=True, kw_only=True)
class Line(ABC):
    """The line that a workload is in. The workload gets another pass when something that a hook read here changes."""

    name: str
    mine: Claim
    """The workload's own claim."""
    in_use: Resources
    """What the workload's own pods request now, whatever their template has since become."""

    @property
    @abstractmethod
    def holders(self) -> Sequence[Claim]:
        """The other workloads that hold a share, in order."""

    @property
    @abstractmethod
    def waiting(self) -> Sequence[Claim]:
        """The other workloads that wait, in order. Each arrival then wakes this one: prefer `is_next` and `first`."""

    @property
    @abstractmethod
    def is_next(self) -> bool:
        """No workload that waits comes before this one."""

    @property
    @abstractmethod
    def first(self) -> Claim | None:
        """The first of the others that wait, once the plugin has decided on it: the one to make room for."""
