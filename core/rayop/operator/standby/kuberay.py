"""Which namespaces a running KubeRay serves. KubeRay yields to no one, so rayop does, whichever came first.

Its Lease says that it runs, but not what it watches. That shows in the workloads' managedFields, where the API server
notes who wrote and when. Where those leave it open, a new workload is left alone for a few seconds, as a trial."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from dataclasses import dataclass

from rayop.api.leases import holder
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj
from rayop.operator.standby.leaders import Leader, Leaders

KUBERAY_MANAGER, RAYOP_MANAGER = "kuberay-operator", "rayop"
TRIAL_SECONDS = 6
QUIET_SECONDS = 60
"""Where its Lease cannot be seen, KubeRay counts as gone from a namespace this long after its last write there."""


@dataclass
class _Evidence:
    """What is known of one namespace."""

    kuberay_wrote_at: float = 0
    rayop_wrote_at: float = 0
    """Both by the API server's clock; 0 for never. The other times are by our monotonic one."""
    heard_at: float | None = None
    """When we last saw KubeRay write while we led."""
    trial_ends_at: float = math.inf
    trial_of: frozenset[str] | None = None
    """The KubeRay processes that the trial is of. What one watches is fixed at its start."""


class KubeRay:
    def __init__(self, leaders: Leaders, we_serve_all: bool) -> None:
        self._leaders, self._we_serve_all = leaders, we_serve_all
        self._evidence: dict[str, _Evidence] = defaultdict(_Evidence)
        self.listening = False
        """Writes that are seen from now on have just been made."""

    def observe(self, workload: Obj) -> None:
        namespace = workload["metadata"]["namespace"]
        evidence = self._evidence[namespace]
        for entry in workload["metadata"].get("managedFields", ()):
            if entry.get("manager") == RAYOP_MANAGER:
                evidence.rayop_wrote_at = max(evidence.rayop_wrote_at, epoch(entry.get("time")))
            elif entry.get("manager") == KUBERAY_MANAGER:
                self._observe_write(namespace, epoch(entry.get("time")))

    def _observe_write(self, namespace: str, at: float) -> None:
        evidence = self._evidence[namespace]
        # Times are in whole seconds, so the answer to a trial may have the time of the write before it.
        if at > evidence.kuberay_wrote_at or (at == evidence.kuberay_wrote_at and self.is_on_trial(namespace)):
            evidence.kuberay_wrote_at, evidence.trial_of = at, None
            evidence.heard_at = time.monotonic() if self.listening else None

    def forget(self, namespace: str) -> None:
        self._evidence.pop(namespace, None)

    def why_it_serves(self, namespace: str) -> str:
        """Empty if it does not, as far as is known."""
        evidence = self._evidence[namespace]
        if not evidence.kuberay_wrote_at:
            return ""
        if self._leaders.hidden:
            is_recent = evidence.heard_at is not None and time.monotonic() < evidence.heard_at + QUIET_SECONDS
            return (
                "KubeRay has just written to its workloads" if is_recent and not self._failed_trial(namespace) else ""
            )
        leader = self._writer(namespace)
        return f"KubeRay, which holds Lease {leader.name}, serves it" if leader else ""

    def _writer(self, namespace: str) -> Leader | None:
        evidence = self._evidence[namespace]
        wrote_at = evidence.kuberay_wrote_at
        writers = [leader for leader in self._leaders.kuberays if leader.ran_at(wrote_at)]
        if writers and all(leader.runs for leader in writers):
            return writers[0]
        # The process that wrote may be gone, and those that run may watch less. A list of our own says that they do.
        if self._we_serve_all and wrote_at >= evidence.rayop_wrote_at and not self._failed_trial(namespace):
            return next(iter(self._running()), None)
        return None

    def may_want_new_workloads(self, namespace: str) -> bool:
        evidence = self._evidence[namespace]
        if self._leaders.hidden:
            is_possible = evidence.heard_at is not None or evidence.kuberay_wrote_at >= evidence.rayop_wrote_at
        else:
            is_possible = bool(self._running())
        return is_possible and not self._failed_trial(namespace)

    def begin_trial(self, namespace: str) -> None:
        """The namespace has a workload that KubeRay would write to at once."""
        evidence = self._evidence[namespace]
        if evidence.trial_of != self._processes():
            evidence.trial_of, evidence.trial_ends_at = self._processes(), time.monotonic() + TRIAL_SECONDS

    def is_on_trial(self, namespace: str) -> bool:
        evidence = self._evidence[namespace]
        return evidence.trial_of == self._processes() and time.monotonic() < evidence.trial_ends_at

    def _failed_trial(self, namespace: str) -> bool:
        evidence = self._evidence[namespace]
        return evidence.trial_of == self._processes() and time.monotonic() >= evidence.trial_ends_at

    def _running(self) -> list[Leader]:
        return [leader for leader in self._leaders.kuberays if leader.runs]

    def _processes(self) -> frozenset[str]:
        return frozenset(holder(leader.lease) for leader in self._running())
