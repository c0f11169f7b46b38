"""Sends requests and probes to the port that the Serve config names, unless something may stand in front of Serve."""

from __future__ import annotations

from rayop.kinds.cluster.render.ports import named_port
from rayop.kinds.cluster.spec import GroupSpec, RayClusterSpec
from rayop.kinds.service.serve.config import USUAL_PORT, ServeConfig
from rayop.kube.kinds import Obj, dig


def port_to_follow(config: ServeConfig, spec: RayClusterSpec) -> str | None:
    """The value of the cluster's annotation. None if the ports of its containers stand."""
    differing = _groups_on_another_port(config, spec)
    if not differing or any(_has_proxy_in_front(group) or _silent_sidecar(group) for group in differing):
        return None
    return str(config.port)


def doubt(config: ServeConfig, spec: RayClusterSpec) -> str:
    """A warning, if the port is not followed only because of a container that does not say what it listens on."""
    for group in _groups_on_another_port(config, spec):
        if (sidecar := _silent_sidecar(group)) and not _has_proxy_in_front(group):
            return (
                f"Serve listens on port {config.port}, and requests go to port {_declared(group)}. If container "
                f"{sidecar} passes them on, list that port in it. If not, name port {config.port} of each "
                "Ray container `serve`"
            )
    return ""


def _groups_on_another_port(config: ServeConfig, spec: RayClusterSpec) -> list[GroupSpec]:
    groups = (spec.head_group_spec, *spec.worker_group_specs)
    return [group for group in groups if config.port and group.containers and _declared(group) != config.port]


def _declared(group: GroupSpec) -> int:
    return named_port(group.containers[0], "serve") or USUAL_PORT


def _has_proxy_in_front(group: GroupSpec) -> bool:
    """It may check who calls, so requests must not get round it."""
    ports = (port for sidecar in _sidecars(group) for port in sidecar.get("ports", ()))
    return any(port.get("containerPort") == _declared(group) for port in ports)


def _silent_sidecar(group: GroupSpec) -> str:
    return next((sidecar.get("name", "") for sidecar in _sidecars(group) if not sidecar.get("ports")), "")


def _sidecars(group: GroupSpec) -> list[Obj]:
    init_containers = dig(group.template, "spec.initContainers", ())
    return [*group.containers[1:], *(each for each in init_containers if each.get("restartPolicy") == "Always")]
