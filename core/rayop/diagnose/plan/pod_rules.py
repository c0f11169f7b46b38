"""The API server's rules for a pod that manifests break most often. They are not all of its rules.

They are checked on the finished pod, since what the operator adds can satisfy one or break one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from rayop.api import names
from rayop.kinds.cluster.render.ports import MAX_PORT
from rayop.kube.kinds import MAX_ANNOTATION_BYTES, Obj, annotation_bytes, dig
from rayop.kube.quantity import Resources

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
PORT_NAME = re.compile(r"(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
PROBE_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc")
CHOICES = {
    "restartPolicy": ("Always", "OnFailure", "Never"),
    "dnsPolicy": ("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
    "imagePullPolicy": ("Always", "IfNotPresent", "Never"),
    "protocol": ("TCP", "UDP", "SCTP"),
    "effect": ("NoSchedule", "PreferNoSchedule", "NoExecute"),
}
"""The values that a field of each name may have, wherever it stands."""

Refusals = Iterator[str]


def refusals(template: Mapping[str, Any], made_by_job: bool = False) -> Refusals:
    """Why the API server would refuse a pod made from this template, which has passed `api.shapes`."""
    pod = template["spec"]
    containers = [*pod.get("initContainers", ()), *pod["containers"]]
    yield from _label_refusals("label", dig(template, "metadata.labels", {}))
    if too_large := why_annotations_are_too_large(dig(template, "metadata.annotations", {})):
        yield too_large
    yield from _label_refusals("nodeSelector", pod.get("nodeSelector", {}))
    yield from _choice_refusals(pod)
    if made_by_job and pod.get("restartPolicy") == "Always":
        yield "a Job's pod cannot have restartPolicy Always"
    yield from _name_refusals("container", containers)
    yield from _volume_refusals(pod)
    yield from _host_port_refusals(pod)
    for toleration in pod.get("tolerations", ()):
        yield from _toleration_refusals(toleration)
    volumes = {volume["name"] for volume in pod.get("volumes", ())}
    for container in containers:
        found = (*_container_refusals(container), *_port_refusals(container), *_mount_refusals(container, volumes))
        yield from (f"container {container['name']}: {text}" for text in found)


def why_annotations_are_too_large(annotations: Mapping[str, str]) -> str:
    """The rule holds for every kind of object. Empty if they fit."""
    size = annotation_bytes(annotations)
    if size <= MAX_ANNOTATION_BYTES:
        return ""
    return f"the annotations take {size:,} bytes, over the API server's limit of {MAX_ANNOTATION_BYTES:,}: shorten them"


def _repeated(values: Iterable[Hashable]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]


def _choice_refusals(obj: Obj) -> Refusals:
    for field, allowed in CHOICES.items():
        if obj.get(field) and obj[field] not in allowed:
            yield f"{field} {obj[field]!r} is not one of {', '.join(allowed)}"


def _label_refusals(what: str, labels: Mapping[str, str]) -> Refusals:
    for key, value in labels.items():
        if not names.LABEL_KEY.fullmatch(key) or not names.LABEL_VALUE.fullmatch(value):
            yield f"the {what} {key!r}: {value!r} is not a valid Kubernetes label"


def _name_refusals(what: str, items: list[Obj]) -> Refusals:
    for name in _repeated(item["name"] for item in items):
        yield f"two {what}s are named {name!r}"
    for item in items:
        if not DNS_LABEL.fullmatch(item["name"]):
            yield f"{item['name']!r} cannot name a {what}: use at most 63 lower-case letters, digits and dashes"


def _volume_refusals(pod: Obj) -> Refusals:
    yield from _name_refusals("volume", pod.get("volumes", []))
    for volume in pod.get("volumes", ()):
        sources = [key for key, source in volume.items() if isinstance(source, dict)]
        if len(sources) > 1:
            yield f"the volume {volume['name']} is both {' and '.join(sources)}"


def _host_port_refusals(pod: Obj) -> Refusals:
    taken = []
    for port in (port for container in pod["containers"] for port in container.get("ports", ())):
        number = port.get("hostPort") or (port["containerPort"] if pod.get("hostNetwork") else None)
        if pod.get("hostNetwork") and number != port["containerPort"]:
            yield f"with hostNetwork, hostPort {number} must equal containerPort {port['containerPort']}"
        if number:
            taken.append((str(number), port.get("protocol") or "TCP", str(port.get("hostIP") or "")))
    for number, _, _ in _repeated(taken):
        yield f"the host's port {number} is declared twice"


def _toleration_refusals(toleration: Obj) -> Refusals:
    yield from _choice_refusals(toleration)
    matches_any_value = toleration.get("operator") == "Exists"
    if matches_any_value and toleration.get("value"):
        yield f"the toleration of {toleration.get('key')} has the operator Exists, so it cannot have a value"
    if not matches_any_value and not toleration.get("key"):
        yield "a toleration with no key needs the operator Exists"
    if toleration.get("tolerationSeconds") is not None and toleration.get("effect") != "NoExecute":
        yield "a toleration with tolerationSeconds needs the effect NoExecute"
    if not isinstance(toleration.get("value") or "", str):
        yield f"the toleration of {toleration.get('key')} needs its value in quotes"


def _container_refusals(container: Obj) -> Refusals:
    yield from _choice_refusals(container)
    for variable in container.get("env", ()):
        if variable.get("value") and variable.get("valueFrom") is not None:
            yield f"the variable {variable['name']} has both value and valueFrom"
    for field in PROBES:
        probe = container.get(field)
        if isinstance(probe, dict) and sum(probe.get(handler) is not None for handler in PROBE_HANDLERS) != 1:
            yield f"its {field} needs exactly one of {', '.join(PROBE_HANDLERS)}"
    for name, amount in Resources(dig(container, "resources.limits")).items():
        if "/" in name and "kubernetes.io/" not in name and amount.milli % 1000:
            yield f"{name} must be a whole number, not {amount}"
    may_escalate = dig(container, "securityContext.allowPrivilegeEscalation", True)
    if dig(container, "securityContext.privileged") and not may_escalate:
        yield "it is privileged, so allowPrivilegeEscalation cannot be false"


def _port_refusals(container: Obj) -> Refusals:
    ports = container.get("ports", ())
    for name in _repeated(port["name"] for port in ports if port.get("name")):
        yield f"two ports are named {name!r}"
    for port in ports:
        yield from _choice_refusals(port)
        if not 1 <= port["containerPort"] <= MAX_PORT:
            yield f"the port {port['containerPort']} is not between 1 and {MAX_PORT}"
        if port.get("name") and not PORT_NAME.fullmatch(port["name"]):
            yield f"{port['name']!r} cannot name a port: use at most 15 lower-case letters, digits and dashes"


def _mount_refusals(container: Obj, volumes: set[str]) -> Refusals:
    mounts = container.get("volumeMounts", ())
    for path in _repeated(mount["mountPath"] for mount in mounts):
        yield f"two volumes are mounted at {path}"
    for mount in mounts:
        if mount["name"] not in volumes:
            yield f"it mounts the volume {mount['name']!r}, which the pod does not have"
        sub_path = str(mount.get("subPath") or "")
        if sub_path.startswith("/") or ".." in sub_path.split("/"):
            yield f"the subPath {sub_path} must stay inside its volume"
