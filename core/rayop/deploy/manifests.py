"""The objects that install the operator, in the order in which to apply them. The Helm chart makes the same ones.

Deleting them must delete no workload. So the CRDs come apart, and the one namespace among them admits no workload."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import yaml

from rayop.api import kinds, names
from rayop.api.rights import Need
from rayop.config.settings import Config
from rayop.deploy import plugin_pod, rbac
from rayop.deploy.crds import crds
from rayop.errors import UserError
from rayop.kinds import KINDS
from rayop.kube.kinds import Obj
from rayop.plugin.registry import Plugins

NAME, NAMESPACE = "rayop", "rayop-system"
CONFIG_MAP, CONFIG_KEY, CONFIG_FOLDER = "rayop-config", "config.yaml", "/etc/rayop"
LOCAL_SCHEDULERS = "rayop.io/local-schedulers"
"""Marks the ConfigMap of `rayop local`, and names the plugins whose real scheduler runs there."""
GROUP_ID = 65532
"""The image's group. Some runtimes take only the user from an image, and would run it in group 0."""
NEVER_DELETED = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
"""The CRDs' annotations. Deleting a CRD deletes every object of its kind."""


@dataclass(frozen=True, kw_only=True)
class Install:
    image: str
    namespace: str = NAMESPACE
    replicas: int = 1
    create_namespace: bool = True
    """Only rayop-system is ever made, and not if the config names it among those to serve."""
    cluster_role: bool = True
    """Whether an operator that serves some namespaces may read the kinds that have none."""
    requirements: Sequence[str] = ()
    """Plugins for pip to put beside the image."""
    plugin_images: Sequence[str] = ()
    """Images that hold plugins' wheels."""

    @property
    def adds_plugins(self) -> bool:
        return bool(self.requirements or self.plugin_images)


def kept_crds() -> list[Obj]:
    return [crd | {"metadata": crd["metadata"] | {"annotations": NEVER_DELETED}} for crd in crds()]


def objects(config: Config, plugins: Plugins, install: Install) -> list[Obj]:
    _check(config, plugins, install)
    if config.gate("RayClusterNetworkPolicy") and not config.operator_namespace:
        config = config.model_copy(update={"operator_namespace": install.namespace})
    settings = dump([config.model_dump(mode="json", by_alias=True, exclude_unset=True)])
    is_ours = install.namespace == NAMESPACE and NAMESPACE not in config.watch_namespace
    return [
        *(_own_namespace() if is_ours and install.create_namespace else ()),
        _object("v1", "ServiceAccount", NAME, install.namespace),
        *_rights(config, rbac.needs(config, plugins), install),
        _object("v1", "ConfigMap", _config_map(install, settings), install.namespace, data={CONFIG_KEY: settings}),
        _deployment(config, install, settings),
    ]


def _config_map(install: Install, settings: str) -> str:
    """Its name. An older pod that restarts must not read a config which names a plugin that it lacks."""
    return f"{CONFIG_MAP}-{names.digest(settings)}" if install.adds_plugins else CONFIG_MAP


def _own_namespace() -> Iterator[Obj]:
    yield _object("v1", "Namespace", NAMESPACE)
    # The API server's refusal quotes the name.
    hard = {f"count/{row.kind.resource}": "0" for row in KINDS.values()}
    yield _object("v1", "ResourceQuota", "run-ray-in-another-namespace", NAMESPACE, spec={"hard": hard})


def _check(config: Config, plugins: Plugins, install: Install) -> None:
    for error in plugins.broken.values():
        raise UserError(f"cannot tell which rights are needed: {error}")
    for namespace in (install.namespace, config.leader_election_namespace or NAMESPACE, *config.watch_namespace):
        if names.dns_label(namespace) != namespace or not namespace:
            raise UserError(f"{namespace!r} cannot name a namespace: use up to 63 lower-case letters, digits and -")
    for flag, image in (("--image", install.image), *(("--plugin-image", each) for each in install.plugin_images)):
        if image.split() != [image]:
            raise UserError(f"{flag}: {image!r} is not an image's name")
    for requirement in install.requirements:
        if requirement.strip()[:1] in ("", "-"):
            raise UserError(f"--plugin-pip: {requirement!r} is no requirement: give a name or a URL, and no option")
    if install.replicas > 1 and not config.enable_leader_election:
        raise UserError(f"{install.replicas} replicas need enableLeaderElection, or each would run every job")
    if not install.cluster_role and not config.watch_namespace:
        raise UserError("serving every namespace takes a ClusterRole: set watchNamespace, or drop --no-cluster-role")


def _rights(config: Config, needs: Sequence[Need], install: Install) -> Iterator[Obj]:
    # Named for the operator's namespace, so that several installations do not overwrite each other's rights.
    name = f"{NAME}:{install.namespace}"

    def grant(name: str, namespace: str, granted: Iterable[Need]) -> Iterator[Obj]:
        kind = "Role" if namespace else "ClusterRole"
        api_version = kinds.ROLE.api_version
        role = {"apiGroup": kinds.ROLE.group, "kind": kind, "name": name}
        account = {"kind": "ServiceAccount", "name": NAME, "namespace": install.namespace}
        yield _object(api_version, kind, name, namespace, rules=rbac.rules(granted))
        yield _object(api_version, f"{kind}Binding", name, namespace, roleRef=role, subjects=[account])

    if not config.watch_namespace:
        yield from grant(name, "", needs)
    elif install.cluster_role:
        yield from grant(f"{name}:read", "", (need for need in needs if not need.namespaced))
    for namespace in dict.fromkeys(config.watch_namespace):
        yield from grant(name, namespace, (need for need in needs if need.namespaced))
    lease_namespace = config.leader_election_namespace or install.namespace
    if config.enable_leader_election:
        yield from grant(f"{name}:lease", lease_namespace, [rbac.LEASES])
    if config.watch_namespace and lease_namespace not in config.watch_namespace:
        yield from grant(f"{name}:key", lease_namespace, [rbac.SIGNING_KEY])


def _deployment(config: Config, install: Install, settings: str) -> Obj:
    ports = {"metrics": _port("metricsAddr", config.metrics_addr), "probes": _port("probeAddr", config.probe_addr)}
    # Where both are served on one port, it is declared once, as `probes`.
    port_names = {port: name for name, port in ports.items() if port}
    mounts: list[Obj] = [{"name": "config", "mountPath": CONFIG_FOLDER, "readOnly": True}]
    volumes: list[Obj] = [{"name": "config", "configMap": {"name": _config_map(install, settings)}}]
    if config.log_file:
        folder = PurePosixPath(config.log_file).parent
        if not folder.is_absolute() or str(folder) in ("/", CONFIG_FOLDER):
            raise UserError("logFile: the pod's root is read-only, so give a folder of its own: /var/log/rayop/log")
        mounts.append({"name": "logs", "mountPath": str(folder)})
        volumes.append({"name": "logs", "emptyDir": {}})
    container: Obj = {
        "name": NAME,
        "image": install.image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["rayop", "run"],
        "args": [f"--config={CONFIG_FOLDER}/{CONFIG_KEY}"],
        "ports": [{"name": name, "containerPort": port} for port, name in port_names.items()],
        # No CPU limit: a throttled leader renews its lease late.
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {
            "runAsGroup": GROUP_ID,  # not on the pod, where containerd refuses a group without a user
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": mounts,
    }
    if ports["probes"]:
        # Under a CPU limit, Python can take longer to start than the liveness probe allows.
        patient = {"timeoutSeconds": 5, "periodSeconds": 2, "failureThreshold": 150}
        container["startupProbe"] = {"httpGet": {"path": "/healthz", "port": "probes"}, **patient}
        tolerant = {"timeoutSeconds": 5, "periodSeconds": 10, "failureThreshold": 6}
        container["livenessProbe"] = {"httpGet": {"path": "/healthz", "port": "probes"}, **tolerant}
        container["readinessProbe"] = {"httpGet": {"path": "/readyz", "port": "probes"}, "timeoutSeconds": 5}
    pod = {
        "serviceAccountName": NAME,
        "enableServiceLinks": False,  # a Service named rayop-... would otherwise set RAYOP_* variables
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": volumes,
    }
    plugin_pod.mount_secrets(pod, config)
    if install.adds_plugins:
        plugin_pod.add_installers(pod, install.requirements, install.plugin_images)
    metadata = {"labels": {names.APP: NAME}, "annotations": {"rayop.io/config": names.digest(settings)}}
    spec = {
        "replicas": install.replicas,
        "strategy": _strategy(config, install),
        "selector": {"matchLabels": {names.APP: NAME}},
        "template": {"metadata": metadata, "spec": pod},
    }
    return _object("apps/v1", "Deployment", NAME, install.namespace, spec=spec)


def _strategy(config: Config, install: Install) -> Obj:
    if install.adds_plugins and config.enable_leader_election:
        # The old pod serves until the plugins are in. If the Lease changes too, namespaces' claims keep the two apart.
        return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    # A change of watchNamespace changes the Lease's name, and the new pod would not wait for the old one's.
    return {"type": "Recreate"}


def _port(key: str, address: str) -> int | None:
    """None if nothing outside the pod can reach it."""
    host, _, port = address.rpartition(":")
    if address in ("", "0") or host in ("127.0.0.1", "localhost", "[::1]"):
        return None
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 2**16):
        raise UserError(f"{key}: write {address!r} as host:port, such as :8080")
    return int(port)


def _object(api_version: str, kind: str, name: str, namespace: str = "", **body: Any) -> Obj:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": {names.APP: NAME}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        # kubectl takes `y`, `n`, `1e3` and `0o7` for booleans and numbers; PyYAML does not, and would leave them bare.
        needs_quotes = text.lower() in ("y", "n") or text.lstrip("+-.")[:1].isdigit()
        style = None
        if "\n" in text:
            style = "|"
        elif needs_quotes:
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(documents: Iterable[Obj]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=120)
