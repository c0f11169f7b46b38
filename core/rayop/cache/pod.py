"""The slim record that the cache keeps of a pod: only what decisions read."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rayop.api import names
from rayop.kube.clock import epoch
from rayop.kube.frozen import FrozenDict
from rayop.kube.kinds import Obj, controller, dig, version

STARTING = (None, "ContainerCreating", "PodInitializing")


@dataclass(frozen=True, slots=True)
class Auth:
    """How a cluster's clients prove themselves to Ray."""

    mode: str = ""
    """The value of RAY_AUTH_MODE; empty if it is not set."""
    secret: str = ""
    key: str = "auth_token"
    token: str = field(default="", repr=False)
    """A token that the user wrote into the template."""
    kubernetes: bool = False

    @staticmethod
    def of(container: Mapping[str, Any]) -> Auth:
        env = {entry["name"]: entry for entry in container.get("env") or () if "AUTH" in entry["name"]}
        if not env:
            return NO_AUTH
        ref = dig(env, "RAY_AUTH_TOKEN.valueFrom.secretKeyRef", {})
        return Auth(
            dig(env, "RAY_AUTH_MODE.value", "").lower(),
            ref.get("name", ""),
            ref.get("key", "auth_token"),
            dig(env, "RAY_AUTH_TOKEN.value", ""),
            dig(env, "RAY_ENABLE_K8S_TOKEN_AUTH.value", "").lower() in ("true", "1"),
        )


NO_AUTH = Auth()


@dataclass(frozen=True, slots=True)
class Exit:
    code: int
    reason: str
    message: str
    lived: float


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

    @property
    def group(self) -> str:
        """The name of its pod set."""
        if names.NODE_TYPE not in self.labels:
            return names.SUBMITTER_GROUP
        return names.HEAD_GROUP if self.labels[names.NODE_TYPE] == "head" else self.labels.get(names.GROUP, "")

    @property
    def finished(self) -> bool:
        """It holds no resources."""
        return self.phase in ("Succeeded", "Failed")

    @property
    def dead(self) -> bool:
        return self.finished or self.exit is not None

    @staticmethod
    def of(obj: Mapping[str, Any]) -> Pod:
        meta, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
        phase, first = status.get("phase", "Pending"), (spec.get("containers") or [{}])[0]
        states = {state["name"]: state for state in status.get("containerStatuses") or ()}
        conditions = {entry["type"]: entry for entry in status.get("conditions") or ()}
        main, scheduled = states.get(first.get("name"), {}), conditions.get("PodScheduled", {})
        sidecar_exit = _exit(states.get(names.SUBMITTER)) if first.get("name") != names.SUBMITTER else None
        ready = conditions.get("Ready", {}).get("status") == "True"
        if sidecar_exit:  # Kubernetes calls the pod unready from here on, though Ray serves as before
            del states[names.SUBMITTER]
            ready = all("running" in state.get("state", ()) for state in states.values())
        ready = ready and phase == "Running"
        created = epoch(meta.get("creationTimestamp"))
        bound = spec.get("nodeName") or phase in ("Running", "Succeeded") or scheduled.get("status") == "True"
        reason, message = ("", "") if ready else _trouble(status, {} if bound else scheduled, states)
        final = spec.get("restartPolicy") == "Never" and not first.get("restartPolicy")
        return Pod(
            name=meta["name"],
            uid=meta.get("uid", ""),
            labels=_shared(meta.get("labels")),
            annotations=_shared(meta.get("annotations")),
            created=created,
            owner=sys.intern(controller(obj).get("uid", "")),
            scheduler=sys.intern(spec.get("schedulerName", "default-scheduler")),
            address=status.get("podIP", ""),
            phase=sys.intern(phase),
            ready=ready,
            terminating=bool(meta.get("deletionTimestamp")),
            placed=(epoch(scheduled.get("lastTransitionTime")) or created) if bound else None,
            gates=tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
            reason=sys.intern(reason),
            message=sys.intern(message[:1024]),
            restarts=main.get("restartCount", 0),
            exit=_exit(main) if final or phase in ("Succeeded", "Failed") else None,
            sidecar_exit=sidecar_exit,
            auth=Auth.of(first),
            version=version(obj),
        )


def _shared(pairs: Mapping[str, str] | None) -> Mapping[str, str]:
    """Thousands of pods carry the same strings, so hold each once."""
    return FrozenDict({key: sys.intern(value) for key, value in pairs.items()}) if pairs else _NONE


_NONE = FrozenDict()


def _exit(state: Obj | None) -> Exit | None:
    if (ended := dig(state, "state.terminated")) is None:
        return None
    began = epoch(ended.get("startedAt"))
    lived = epoch(ended.get("finishedAt")) - began if began else 0
    return Exit(ended.get("exitCode", 0), ended.get("reason", ""), ended.get("message", "")[-1024:], lived)


def _trouble(status: Obj, scheduled: Obj, states: Mapping[str, Obj]) -> tuple[str, str]:
    if status.get("reason"):
        return status["reason"], status.get("message", "")
    if scheduled.get("status") == "False":
        return scheduled.get("reason", "Unschedulable"), scheduled.get("message", "")
    for state in (*(status.get("initContainerStatuses") or ()), *states.values()):
        container, waiting = f"container {state['name']}", dig(state, "state.waiting", {})
        ended = dig(state, "state.terminated") or dig(state, "lastState.terminated")
        how = f" exited with code {ended.get('exitCode')} ({ended.get('reason', 'Error')})" if ended else ""
        if waiting.get("reason") not in STARTING:
            return waiting["reason"], container + (how or f": {waiting.get('message', 'it cannot start')}")
        if dig(state, "state.terminated.exitCode"):
            return ended.get("reason", "Error"), container + how
    return "", ""
