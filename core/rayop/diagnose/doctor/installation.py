"""Finds the operator's Deployment, and the config that it runs with."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic.alias_generators import to_camel

from rayop.api import names
from rayop.config.settings import Config, load_config
from rayop.deploy.manifests import CONFIG_KEY, CONFIG_MAP, LOCAL_SCHEDULERS, NAME, NAMESPACE
from rayop.diagnose.findings import Finding
from rayop.errors import UserError
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, dig
from rayop.plugin.registry import Plugins, activate

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
CONFIG_MAP_KIND = Kind("v1", "ConfigMap", "configmaps")
FLAG = re.compile(
    r"--?(batch-scheduler|also-enabled|admission|edit|watch-namespace"
    r"|enable-leader-election|leader-election-namespace|leader-election-id)[= ](\S+)"
)
REINSTALL = "Apply the output of `rayop manifests` with the operator's config, or upgrade the Helm release."


@dataclass(frozen=True)
class Installation:
    namespace: str
    account: str
    deployment: Obj | None
    config: Config
    plugins: Plugins
    """The active ones."""
    local_schedulers: list[str] | None = None
    """Under `rayop local`, the plugins whose real scheduler runs. That cluster stops when any of its programs does."""


async def locate(
    client: Client, namespace: str, config_file: Path | None, flags: dict[str, str]
) -> tuple[Installation, Finding]:
    """The finding says where the config came from. `config_file` and `flags` override what the cluster has."""
    deployment = await _find_deployment(client, namespace)
    namespace = namespace or dig(deployment, "metadata.namespace", NAMESPACE)
    pod = dig(deployment, "spec.template.spec", {})
    mounted = (dig(volume, "configMap.name") for volume in pod.get("volumes", ()) if volume["name"] == "config")
    config_map_name = next(mounted, None) or CONFIG_MAP
    config_map = None
    with contextlib.suppress(ApiError):
        config_map = await client.get(CONFIG_MAP_KIND, namespace, config_map_name)
    container: Obj = next(iter(pod.get("containers", ())), {})
    variables = {entry["name"]: entry.get("value", "") for entry in container.get("env", ())}
    source = f"ConfigMap {namespace}/{config_map_name}"
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, CONFIG_KEY)
        copy.write_text(dig(config_map, "data", {}).get(CONFIG_KEY, ""), encoding="utf-8")
        try:
            config = load_config(config_file or copy, _flags_of(container) | flags, variables)
            plugins = activate(config)
        except UserError as error:
            raise UserError(str(error).replace(str(copy), source)) from None
    active = ", ".join(plugins.active) or "no plugin"
    if config_file or config_map:
        finding = Finding("ok", "config", f"{config_file or source} enables {active}")
    else:
        finding = Finding("note", "config", f"cannot read {source}, so going by {active}", "Pass --config.")
    local = dig(config_map, "metadata.annotations", {}).get(LOCAL_SCHEDULERS)
    local_schedulers = None if local is None else local.split(",")
    account = pod.get("serviceAccountName", "default")
    return Installation(namespace, account, deployment, config, plugins, local_schedulers), finding


async def _find_deployment(client: Client, namespace: str) -> Obj | None:
    try:
        found = await client.list(dataclasses.replace(DEPLOYMENT, labels=f"{names.APP}={NAME}"), namespace)
    except ApiError:
        return None  # the checks meet the same refusal, and report it
    namespaces = sorted({deployment["metadata"]["namespace"] for deployment in found})
    if len(namespaces) > 1:
        raise UserError(f"rayop is installed in {' and '.join(namespaces)}: pick one with -n")
    return found[0] if found else None


def _flags_of(container: Obj) -> dict[str, str]:
    """Those of the operator's flags that bear on the checks, by config key."""
    command_line = " ".join([*container.get("command", ()), *container.get("args", ())])
    flags: dict[str, str] = {}
    for flag, value in FLAG.findall(command_line):
        key = to_camel(flag.replace("-", "_"))
        adds_up = key in ("admission", "edit") and key in flags
        flags[key] = f"{flags[key]},{value}" if adds_up else value
    return flags
