"""The slim record that the cache keeps of a pod: only what decisions read.

Two records are equal if no decision could tell them apart, so a pod's other changes requeue no workload."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rayop.api import names
from rayop.kube.clock import epoch
from rayop.kube.frozen import FrozenDict
from rayop.kube.kinds import Obj, controller, dig, version

NORMAL_WAITING_REASONS = (None, "ContainerCreating", "PodInitializing")
FINISHED_PHASES = ("Succeeded", "Failed")
MAX_MESSAGE_CHARS = 1024
_NO_PAIRS = FrozenDict()


@dataclass(frozen=True, slots=True)
class Auth:
    """How a cluster's clients prove themselves to Ray."""

    mode: str = ""
    """The value of RAY_AUTH_MODE; empty if it is not set."""
    secret: str = ""
    """The name of the Secret that holds the token, under `key`."""
    key: str = "auth_token"
    token: str = field(default="", repr=False)
    """A token that the user wrote into the template."""
    kubernetes: bool = False
    """Ray checks Kubernetes service account tokens."""

    @staticmethod
    def of(container: Mapping[str, Any]) -> Auth:
        env = {entry["name"]: entry for entry in container.get("env") or () if "AUTH" in entry["name"]}
        if not env:
            return NO_AUTH
        secret_ref = dig(env, "RAY_AUTH_TOKEN.valueFrom.secretKeyRef", {})
        return Auth(
            mode=dig(env, "RAY_AUTH_MODE.value", "").lower(),
            secret=secret_ref.get("name", ""),
            key=secret_ref.get("key", "auth_token"),
            token=dig(env, "RAY_AUTH_TOKEN.value", ""),
            kubernetes=dig(env, "RAY_ENABLE_K8S_TOKEN_AUTH.value", "").lower() in ("true", "1"),
        )


NO_AUTH = Auth()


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


@dataclass(frozen=True, slots=True)
class Pod:
    """What is known of a pod. `Pod.of(obj)` makes one from any Pod object."""

    name: str
    uid: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    created: float
    owner: str
    """The UID of its controller."""
    scheduler: str
    address: str
    phase: str
    ready: bool
    terminating: bool
    placed: float | None
    """When it got its node; None while it has none."""
    gates: tuple[str, ...]
    reason: str
    """What is wrong, in one word: `Unschedulable`, `ImagePullBackOff`, `OOMKilled`. Empty if nothing is."""
    message: str
    """What is wrong, as the scheduler or the kubelet put it."""
    restarts: int
    """Of its first container."""
    exit: Exit | None
    """How its first container ended, if that will not start again."""
    sidecar_exit: Exit | None
    """How a SidecarMode submitter ended."""
    auth: Auth
    version: int = field(compare=False)
    disruption: str = ""
    """The reason of its condition `DisruptionTarget`, such as `PreemptionByScheduler`. Empty if it has none."""
    death: Death | None = None
    """The latest among its containers. A SidecarMode submitter does not count."""

    @property
    def group(self) -> str:
        """The name of its pod set."""
        if names.NODE_TYPE not in self.labels:
            return names.SUBMITTER_GROUP
        if self.labels[names.NODE_TYPE] == "head":
            return names.HEAD_GROUP
        return self.labels.get(names.GROUP, "")

    @property
    def finished(self) -> bool:
        """It holds no resources."""
        return self.phase in FINISHED_PHASES

    @property
    def dead(self) -> bool:
        return self.finished or self.exit is not None

    @staticmethod
    def of(obj: Mapping[str, Any]) -> Pod:
        meta, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
        phase = status.get("phase", "Pending")
        created = epoch(meta.get("creationTimestamp"))
        first = (spec.get("containers") or [{}])[0]
        containers = {entry["name"]: entry for entry in status.get("containerStatuses") or ()}
        conditions = {entry["type"]: entry for entry in status.get("conditions") or ()}
        first_status = containers.get(first.get("name"), {})

        sidecar_exit = None
        if first.get("name") != names.SUBMITTER:
            sidecar_exit = _exit(containers.get(names.SUBMITTER))
        if sidecar_exit:  # Kubernetes calls the pod unready from here on, though Ray serves as before
            del containers[names.SUBMITTER]
            containers_ready = all("running" in entry.get("state", ()) for entry in containers.values())
        else:
            containers_ready = conditions.get("Ready", {}).get("status") == "True"
        ready = containers_ready and phase == "Running"

        scheduled = conditions.get("PodScheduled", {})
        bound = spec.get("nodeName") or phase in ("Running", "Succeeded") or scheduled.get("status") == "True"
        placed = None
        if bound:
            placed = epoch(scheduled.get("lastTransitionTime")) or created

        reason = message = ""
        if not ready:
            reason, message = _why_not_ready(status, {} if bound else scheduled, containers)
        disruption = conditions.get("DisruptionTarget", {})
        never_restarts = spec.get("restartPolicy") == "Never" and not first.get("restartPolicy")
        return Pod(
            name=meta["name"],
            uid=meta.get("uid", ""),
            labels=_interned(meta.get("labels")),
            annotations=_interned(meta.get("annotations")),
            created=created,
            owner=sys.intern(controller(obj).get("uid", "")),
            scheduler=sys.intern(spec.get("schedulerName", "default-scheduler")),
            address=status.get("podIP", ""),
            phase=sys.intern(phase),
            ready=ready,
            terminating=bool(meta.get("deletionTimestamp")),
            placed=placed,
            gates=tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
            reason=sys.intern(reason),
            message=sys.intern(message[:MAX_MESSAGE_CHARS]),
            restarts=first_status.get("restartCount", 0),
            exit=_exit(first_status) if never_restarts or phase in FINISHED_PHASES else None,
            sidecar_exit=sidecar_exit,
            auth=Auth.of(first),
            version=version(obj),
            death=_latest_death(meta["name"], containers.values()),
            disruption=disruption.get("reason", "Disrupted") if disruption.get("status") == "True" else "",
        )


def _interned(pairs: Mapping[str, str] | None) -> Mapping[str, str]:
    """Thousands of pods carry the same strings, so hold each once."""
    if not pairs:
        return _NO_PAIRS
    return FrozenDict({key: sys.intern(value) for key, value in pairs.items()})


def _exit(container_status: Obj | None) -> Exit | None:
    terminated = dig(container_status, "state.terminated")
    if terminated is None:
        return None
    started = epoch(terminated.get("startedAt"))
    return Exit(
        code=terminated.get("exitCode", 0),
        reason=terminated.get("reason", ""),
        message=terminated.get("message", "")[-MAX_MESSAGE_CHARS:],
        lived=epoch(terminated.get("finishedAt")) - started if started else 0,
    )


def _latest_death(pod: str, container_statuses: Iterable[Obj]) -> Death | None:
    deaths = []
    for container in container_statuses:
        exited = dig(container, "state.terminated") or dig(container, "lastState.terminated")
        if exited and exited.get("exitCode"):
            at = epoch(exited.get("finishedAt"))
            deaths.append(Death(pod, container["name"], exited["exitCode"], exited.get("reason", ""), at))
    return max(deaths, key=lambda death: death.at, default=None)


def _why_not_ready(status: Obj, scheduled: Obj, containers: Mapping[str, Obj]) -> tuple[str, str]:
    """A reason and a message: the pod's own, else the scheduler's, else those of its first failing container."""
    if status.get("reason"):
        return status["reason"], status.get("message", "")
    if scheduled.get("status") == "False":
        return scheduled.get("reason", "Unschedulable"), scheduled.get("message", "")
    for container in (*(status.get("initContainerStatuses") or ()), *containers.values()):
        name = container["name"]
        waiting = dig(container, "state.waiting", {})
        terminated = dig(container, "state.terminated") or dig(container, "lastState.terminated")
        if waiting.get("reason") not in NORMAL_WAITING_REASONS:
            if terminated:
                return waiting["reason"], _describe_exit(name, terminated)
            return waiting["reason"], f"container {name}: {waiting.get('message', 'it cannot start')}"
        if dig(container, "state.terminated.exitCode"):
            return terminated.get("reason", "Error"), _describe_exit(name, terminated)
    return "", ""


def _describe_exit(container: str, terminated: Obj) -> str:
    return f"container {container} exited with code {terminated.get('exitCode')} ({terminated.get('reason', 'Error')})"
