"""The default scheduler and the kubelet of one node that has room for everything."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj, condition, deleting, dig
from rayop.offline import ApiServer, address


class Exit(NamedTuple):
    code: int
    message: str = ""


def phase(pod: Obj) -> str:
    return str(dig(pod, "status.phase", "Pending"))


def ended(pod: Obj) -> bool:
    return phase(pod) in ("Succeeded", "Failed")


def stopped(pod: Obj) -> bool:
    """It was deleted and runs no more, but a finalizer keeps the object."""
    return bool(pod["metadata"].get("deletionGracePeriodSeconds") == 0)


def container_status(pod: Obj, name: str) -> Obj:
    return next((status for status in dig(pod, "status.containerStatuses", ()) if status["name"] == name), {})


def env(container: Obj) -> Obj:
    """Each variable's value or source. The last of a name counts."""
    return {entry["name"]: entry.get("valueFrom") or entry.get("value", "") for entry in container.get("env", ())}


def start_pods(server: ApiServer) -> None:
    """Pending pods get a node and become ready. Gated ones wait."""
    for pod in server.all("Pod"):
        if phase(pod) == "Pending" and not deleting(pod) and not pod["spec"].get("schedulingGates"):
            set_pod(server, pod, "Running")


def remove_pods(server: ApiServer) -> None:
    """Terminating pods go, unless they have finalizers."""
    for pod in filter(deleting, server.all("Pod")):
        if not stopped(pod):
            server.patch(address(pod), {"metadata": {"deletionGracePeriodSeconds": 0}})


def set_pod(server: ApiServer, pod: Obj, to: str, exits: Mapping[str, Exit] | None = None, restarts: int = 0) -> None:
    """Report the phase `to`. `exits` says how containers ended, by name. The others do as the phase suggests."""
    now, exits = timestamp(server.now), exits or {}
    usual_exit = {"Succeeded": Exit(0), "Failed": Exit(1)}.get(to)
    containers = []
    for container in pod["spec"]["containers"]:
        state: Obj = {"running": {"startedAt": now}}
        if end := exits.get(container["name"], usual_exit):
            state = {"terminated": {"exitCode": end.code, "message": end.message, "finishedAt": now}}
        containers.append({"name": container["name"], "ready": not end, "restartCount": restarts, "state": state})
    ready = all(container["ready"] for container in containers)
    conditions = [
        condition(pod, "PodScheduled") or {"type": "PodScheduled", "status": "True", "lastTransitionTime": now},
        {"type": "Ready", "status": str(ready), "lastTransitionTime": now},
        *filter(None, [condition(pod, "DisruptionTarget")]),
    ]
    status = {"phase": to, "podIP": "192.0.2.1", "conditions": conditions, "containerStatuses": containers}
    server.patch(address(pod), {"spec": {"nodeName": "node"}, "status": status})
