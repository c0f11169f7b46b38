"""What a plugin sees of a pod. The cache's own record can change without changing these."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rayop.cache import pod as cache


@dataclass(frozen=True, slots=True)
class Exit:
    """How a container ended."""

    code: int
    reason: str
    message: str
    lived: float
    """For how many seconds it ran."""


@dataclass(frozen=True, slots=True)
class Death:
    """A container that exited with an error, whether or not it has been restarted since."""

    pod: str
    container: str
    code: int
    reason: str
    at: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    """A pod's main container is the one that runs Ray, or submits the job."""

    name: str
    uid: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str] = field(repr=False)  # one may hold a copy of the spec, and so a token
    created: float
    group: str
    """The name of its pod set."""
    owner: str
    """The UID of its controller."""
    scheduler: str
    gates: tuple[str, ...]
    node: str
    placed: float | None
    """When it got its node."""
    address: str
    phase: str
    ready: bool
    terminating: bool
    finished: bool
    """It holds no resources."""
    reason: str
    """What is wrong, if anything, in one word: `Unschedulable`, `ImagePullBackOff`, `OOMKilled`."""
    message: str
    """What is wrong, as the scheduler or the kubelet put it."""
    disruption: str
    """The reason of its condition `DisruptionTarget`, if any, such as `PreemptionByScheduler`."""
    disrupted: float
    """When it got that condition."""
    restarts: int
    """Of its main container."""
    exit: Exit | None
    """How its main container ended, if that will not start again."""
    sidecar_exit: Exit | None
    """How a SidecarMode submitter ended."""
    exited: bool
    """All its containers have ended, though its phase may not say so yet."""
    death: Death | None
    """Its main container's, or else the latest among the others."""
    lost_at: float | None
    """When it counts as lost, if it is still terminating then."""

    @property
    def dead(self) -> bool:
        """It has finished, or its main container has."""
        return self.finished or self.exit is not None

    def is_lost(self, now: float) -> bool:
        return self.lost_at is not None and now >= self.lost_at

    @staticmethod
    def of(obj: Mapping[str, Any]) -> Pod:
        """From any Pod object."""
        return public_pod(cache.Pod.of(obj))


def public_pod(pod: cache.Pod) -> Pod:
    return Pod(
        name=pod.name,
        uid=pod.uid,
        labels=pod.labels,
        annotations=pod.annotations,
        created=pod.created,
        group=pod.group,
        owner=pod.owner,
        scheduler=pod.scheduler,
        gates=pod.gates,
        node=pod.node,
        placed=pod.placed,
        address=pod.address,
        phase=pod.phase,
        ready=pod.ready,
        terminating=pod.terminating,
        finished=pod.finished,
        reason=pod.reason,
        message=pod.message,
        disruption=pod.disruption,
        disrupted=pod.disrupted,
        restarts=pod.restarts,
        exit=_public_exit(pod.exit),
        sidecar_exit=_public_exit(pod.sidecar_exit),
        exited=pod.exited,
        death=_public_death(pod.death),
        lost_at=pod.lost_at,
    )


def _public_exit(ended: cache.Exit | None) -> Exit | None:
    return Exit(ended.code, ended.reason, ended.message, ended.lived) if ended else None


def _public_death(death: cache.Death | None) -> Death | None:
    return Death(death.pod, death.container, death.code, death.reason, death.at) if death else None
