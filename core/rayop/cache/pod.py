"""The slim record that the cache keeps of a pod: only what decisions read.

Two records are equal if no decision could tell them apart, so a pod's other changes requeue no workload."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from rayop.api import names
from rayop.kube.clock import epoch
from rayop.kube.frozen import FrozenDict, freeze
from rayop.kube.kinds import Obj, controller, dig, version

NORMAL_WAITING_REASONS = (None, "ContainerCreating", "PodInitializing")
FINISHED_PHASES = ("Succeeded", "Failed")
MAX_MESSAGE_CHARS = 1024
LOST_AFTER_SECONDS = 15
"""How long after its grace period a live kubelet may take to report that a deleted pod is gone."""
DISRUPTION = "DisruptionTarget"
NODE_NOT_READY = "NodeNotReady"
DEFAULT_GRACE_SECONDS = 30
RAY_CONTAINER_MARK = "KUBERAY_GEN_RAY_START_CMD"
SUBMITTER_CONTAINER_MARK = "RAY_JOB_SUBMISSION_ID"
"""With RAY_CONTAINER_MARK: a variable that KubeRay and rayop both set in that container, and in no other."""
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
    suspect_node: str = ""
    """Its node, unless the pod's own limit or a disruption explains the death."""


@dataclass(frozen=True, slots=True)
class Pod:
    """What is known of a pod. `Pod.of(obj)` makes one from any Pod object."""

    name: str
    uid: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str] = field(repr=False)  # one may hold a copy of the spec, and so a token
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
    """Of its main container: the one that runs Ray, or submits the job."""
    exit: Exit | None
    """How its main container ended, if that will not start again."""
    sidecar_exit: Exit | None
    """How a SidecarMode submitter ended."""
    auth: Auth
    version: int = field(compare=False)
    disruption: str = ""
    """The reason of its condition `DisruptionTarget`, such as `PreemptionByScheduler`. Empty if it has none."""
    disrupted: float = 0
    """When it got that condition."""
    gated_spec: Mapping[str, Any] = field(default_factory=FrozenDict)
    """Its `nodeSelector` and `tolerations`, while it is gated beyond a plugin's `limits`."""
    exited: bool = False
    """All its containers have ended. The kubelet takes another second or two to change its phase."""
    death: Death | None = None
    """Its main container's, or else the latest among the others. A SidecarMode submitter does not count."""
    node: str = ""
    lost_at: float | None = None
    """From when it counts as lost, if it is still terminating then: a little after its grace period."""
    orphan: bool = False
    """An operator made it for a Ray cluster, and it has no owner."""
    sizing: str = field(default="", repr=False)
    """The parts of its admitted spec that decide its requests, as JSON. Empty until the API server has shown them."""
    grace: int = DEFAULT_GRACE_SECONDS
    """Its grace period in seconds: the one that its deletion gave it, or else its own."""
    finalizers: tuple[str, ...] = ()
    gone: bool = False
    """Its deletion is complete, and only our own finalizer keeps the object."""
    finished_at: float = 0
    """When the last container of a finished pod ended; 0 if its status does not say."""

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
        return self.phase in FINISHED_PHASES or self.gone

    @property
    def dead(self) -> bool:
        return self.finished or self.exit is not None

    def is_lost(self, now: float) -> bool:
        """It was deleted and should be gone by now. Its node may be dead, or cut off and still running it."""
        return self.lost_at is not None and now >= self.lost_at

    @staticmethod
    def of(obj: Mapping[str, Any]) -> Pod:
        meta, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
        phase = status.get("phase", "Pending")
        created = epoch(meta.get("creationTimestamp"))
        main = main_container(spec)
        containers = {entry["name"]: entry for entry in status.get("containerStatuses") or ()}
        conditions = {entry["type"]: entry for entry in status.get("conditions") or ()}
        main_status = containers.get(main.get("name"), {})

        sidecar_exit = None
        if main.get("name") != names.SUBMITTER:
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
            suspects = _suspects(spec, status, containers, main_status)
            reason, message = _why_not_ready(status, {} if bound else scheduled, suspects)
        if not ready and not reason and phase == "Running" and _node_is_silent(conditions, containers):
            reason, message = NODE_NOT_READY, "its node has stopped reporting"
        deleted_at = meta.get("deletionTimestamp")  # the API server has added the grace period to it
        disruption = conditions.get(DISRUPTION, {})
        if disruption.get("status") != "True":
            disruption = {}
        never_restarts = spec.get("restartPolicy") == "Never" and not main.get("restartPolicy")
        suspect_node = "" if disruption or status.get("reason") == "Evicted" else spec.get("nodeName", "")
        death = _latest_death(meta["name"], [main_status], suspect_node)
        finalizers = tuple(meta.get("finalizers") or ())
        gone = meta.get("deletionGracePeriodSeconds") == 0 and finalizers == (names.HEAD_FINALIZER,)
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
            terminating=bool(deleted_at),
            placed=placed,
            gates=tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
            reason=sys.intern(reason),
            message=sys.intern(message[:MAX_MESSAGE_CHARS]),
            restarts=main_status.get("restartCount", 0),
            exit=_exit(main_status) if never_restarts or phase in FINISHED_PHASES else None,
            sidecar_exit=sidecar_exit,
            auth=Auth.of(main),
            version=version(obj),
            exited=bool(containers) and all("terminated" in entry.get("state", ()) for entry in containers.values()),
            death=death or _latest_death(meta["name"], containers.values(), suspect_node),
            node=sys.intern(spec.get("nodeName", "")),
            lost_at=epoch(deleted_at) + LOST_AFTER_SECONDS if deleted_at and not gone else None,
            orphan=not meta.get("ownerReferences") and _sets(main, RAY_CONTAINER_MARK),
            sizing=_sizing(spec) if status else "",  # with no status, it is the spec that we sent
            disruption=disruption.get("reason", "Disrupted") if disruption else "",
            disrupted=epoch(disruption.get("lastTransitionTime")),
            gated_spec=_gated_spec(spec),
            grace=meta.get("deletionGracePeriodSeconds", grace_of(spec)),
            finalizers=finalizers,
            gone=gone,
            finished_at=_last_exit(containers.values()) if phase in FINISHED_PHASES else 0,
        )


def grace_of(spec: Mapping[str, Any]) -> int:
    seconds = spec.get("terminationGracePeriodSeconds")
    return max(seconds, 0) if isinstance(seconds, int) else DEFAULT_GRACE_SECONDS


def main_container(spec: Mapping[str, Any]) -> Obj:
    """The container that runs Ray, or else the job's submitter. Admission may have put others before it."""
    containers: list[Obj] = spec.get("containers") or [{}]
    if len(containers) > 1:
        for mark in (RAY_CONTAINER_MARK, SUBMITTER_CONTAINER_MARK):
            for container in containers:
                if _sets(container, mark):
                    return container
    return containers[0]


def _sets(container: Obj, variable: str) -> bool:
    return any(entry["name"] == variable for entry in container.get("env") or ())


def _sizing(spec: Obj) -> str:
    sizing: Obj = {key: spec[key] for key in ("resources", "overhead") if key in spec}
    for key in ("initContainers", "containers"):
        sizing[key] = [
            {"resources": container.get("resources"), "restartPolicy": container.get("restartPolicy")}
            for container in spec.get(key) or ()
        ]
    return sys.intern(orjson.dumps(sizing).decode())


def _gated_spec(spec: Obj) -> Mapping[str, Any]:
    if {"name": names.LIMIT_GATE} not in (spec.get("schedulingGates") or ()):
        return _NO_PAIRS
    return FrozenDict({key: freeze(spec[key]) for key in ("nodeSelector", "tolerations") if spec.get(key)})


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


def _last_exit(container_statuses: Iterable[Obj]) -> float:
    return max((epoch(dig(entry, "state.terminated.finishedAt")) for entry in container_statuses), default=0)


def _latest_death(pod: str, container_statuses: Iterable[Obj], suspect_node: str) -> Death | None:
    deaths = []
    for container in container_statuses:
        exited = dig(container, "state.terminated") or dig(container, "lastState.terminated")
        if exited and exited.get("exitCode"):
            at, reason = epoch(exited.get("finishedAt")), exited.get("reason", "")
            node = "" if reason == "OOMKilled" else suspect_node
            deaths.append(Death(pod, container["name"], exited["exitCode"], reason, at, node))
    return max(deaths, key=lambda death: death.at, default=None)


def _suspects(spec: Obj, status: Obj, containers: Mapping[str, Obj], main_status: Obj) -> list[Obj]:
    """The statuses of the containers that could be why the pod is not ready, the likeliest first."""
    native = {entry["name"] for entry in spec.get("initContainers") or () if entry.get("restartPolicy") == "Always"}
    initial = status.get("initContainerStatuses") or ()
    suspects = [main_status] if main_status else []
    suspects += [entry for entry in initial if entry["name"] not in native]
    suspects += [entry for entry in containers.values() if entry is not main_status]
    if not dig(main_status, "state.terminated"):  # else the kubelet stops the native sidecars, with any exit code
        suspects += [entry for entry in initial if entry["name"] in native]
    return suspects


def _node_is_silent(conditions: Mapping[str, Obj], containers: Mapping[str, Obj]) -> bool:
    """The node controller marks such a pod unready and changes nothing else. A kubelet would give its reason."""
    ready = conditions.get("Ready", {})
    if ready.get("status") != "False" or ready.get("reason", NODE_NOT_READY) != NODE_NOT_READY:
        return False
    if dig(conditions, "ContainersReady.status") == "False":
        return False
    return bool(containers) and all(entry.get("ready") for entry in containers.values())


def _why_not_ready(status: Obj, scheduled: Obj, suspects: Iterable[Obj]) -> tuple[str, str]:
    """A reason and a message: the pod's own, else the scheduler's, else those of the first suspect that is failing."""
    if status.get("reason"):
        return status["reason"], status.get("message", "")
    if scheduled.get("status") == "False":
        return scheduled.get("reason", "Unschedulable"), scheduled.get("message", "")
    for container in suspects:
        name = container["name"]
        waiting = dig(container, "state.waiting", {})
        terminated = dig(container, "state.terminated") or dig(container, "lastState.terminated")
        if waiting.get("reason") not in NORMAL_WAITING_REASONS:
            if terminated:
                return waiting["reason"], _describe_exit(name, terminated)
            return waiting["reason"], f"container {name}: {waiting.get('message', 'it cannot start')}"
        if dig(container, "state.terminated.exitCode"):
            return terminated.get("reason", "Error"), _describe_exit(name, terminated)
        restarts = container.get("restartCount")
        if restarts and "running" in container.get("state", ()) and not container.get("ready"):
            times = "once" if restarts == 1 else f"{restarts} times"
            last = f"{_describe_exit(name, terminated)}, and" if terminated else f"container {name}"
            return "Restarted", f"{last} has restarted {times}"
    return "", ""


def _describe_exit(container: str, terminated: Obj) -> str:
    return f"container {container} exited with code {terminated.get('exitCode')} ({terminated.get('reason', 'Error')})"
