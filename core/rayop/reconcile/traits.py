"""What the kind that makes a cluster asks of that cluster. A cluster's origin label says which kind that is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

Strings = Mapping[str, str]


@dataclass(frozen=True)
class ProgramCheck:
    """Where a program in the Ray container says that it is ready."""

    port_annotation: str
    port_name: str
    usual_port: int
    """The port is the first of these three that there is: on the cluster, on the container, or this."""
    path: str


@dataclass(frozen=True, kw_only=True)
class ClusterTraits:
    """The defaults are those of a cluster that a user made."""

    pod_labels: Callable[[str, Strings], Strings] = lambda role, annotations: {}
    """More labels for the pods of a role, given the cluster's annotations. The user's own come first."""
    env: Strings = field(default_factory=dict)
    """For each Ray container that does not set them."""
    worker_check: Callable[[Strings], ProgramCheck | None] = lambda labels: None
    """What a worker with these labels must also pass to be ready. A healthy worker may never pass it."""
    workers_need_only_run: bool = False
    """The cluster is up once its head is ready and its gang runs."""
    may_be_idle: bool = True
    """False if it must stay up even while Ray runs nothing."""
    ends_with_its_jobs: bool = False
    """Once its head has been told to stop, nothing but a job is worth waiting for."""


PLAIN = ClusterTraits()
