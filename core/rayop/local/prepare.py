"""Turns the options of `rayop local` into what the cluster is to run, and says what will not be real about it."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rayop.config.settings import Config, load_config
from rayop.deploy import manifests
from rayop.deploy.crds import crds
from rayop.errors import UserError
from rayop.kube.kinds import Kind, Obj
from rayop.kube.quantity import Quantity
from rayop.local import schedulers
from rayop.local.launcher import Launch
from rayop.plugin.registry import Plugins, activate

CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "250"}
"""Made up, since nothing enforces requests: a job sized for a real cluster fits on a laptop."""


@dataclass(frozen=True)
class Prepared:
    launch: Launch
    kinds: list[Kind]
    """Those that the active plugins own."""
    facts: list[str]
    warnings: list[str]


def prepare(
    config_file: Path | None, batch_scheduler: str | None, variant: str | None, resources: Sequence[str], *, once: bool
) -> Prepared:
    """`once`: the cluster is for one run, so the files of pods can stay until its end."""
    config = load_config(config_file, {"batchScheduler": batch_scheduler} if batch_scheduler else {}, os.environ)
    setups: list[tuple[str, str | None]] = []
    kinds: list[Kind] = []
    variants: list[str] = []
    stand_ins, facts, warnings, with_real_scheduler = [], [], [], []
    plugins = activate(config)
    for plugin in plugins:
        kinds += plugin.declaration.owns
        path = plugin.declaration.local
        setup = schedulers.load(path) if path else schedulers.Setup()
        if path:
            variants += setup.variants
            setups.append((str(path), variant if variant in setup.variants else None))
        name = plugin.scheduler_name or setup.scheduler_name
        problem = _why_no_scheduler(setup, name)
        if not problem:
            with_real_scheduler.append(plugin.name)
            facts.append(f"Plugin {plugin.name}, with the real {', '.join(p.name for p in setup.programs)}")
        elif plugin.declaration.role == "admission" and setup.missing:
            raise UserError(
                f"plugin {plugin.name} needs {', '.join(setup.missing)} on PATH, or nothing would admit its workloads. "
                "Install that, or take the plugin out of the configuration."
            )
        elif name:
            stand_ins.append(name)
            warnings.append(
                f"Plugin {plugin.name}: {problem}, so the stock kube-scheduler answers to {name!r}.\n"
                "The plugin's objects are made as usual, but gangs and quota are not enforced."
            )
        else:
            warnings.append(f"Plugin {plugin.name}: {problem}, so it runs without one.")
    if variant and variant not in variants:
        raise UserError(f"--variant {variant!r}: the active plugins have {', '.join(variants) or 'no variants'}")
    operator = [sys.executable, "-P", "-m", "rayop", "run"]
    if config_file:
        operator.append(f"--config={config_file.absolute()}")
    if batch_scheduler:
        operator.append(f"--batch-scheduler={batch_scheduler}")
    capacity = CAPACITY | dict(map(_resource, resources))
    launch = Launch(
        operator,
        crds(),
        [*_rights(config, plugins), _config_map(config, with_real_scheduler)],
        setups,
        stand_ins,
        capacity,
        config.cluster_domain,
        keep_pod_files=once,
    )
    return Prepared(launch, kinds, facts, warnings)


def _rights(config: Config, plugins: Plugins) -> list[Obj]:
    """The operator's ServiceAccount and RBAC as `rayop manifests` prints them, after the namespaces that hold them."""
    printed = manifests.objects(config, plugins, manifests.Install(image="unused"))
    rights = [item for item in printed if item["kind"] == "ServiceAccount" or "Role" in item["kind"]]
    namespaces = {item["metadata"].get("namespace", "default") for item in rights} - {"default"}
    return [*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in namespaces), *rights]


def _config_map(config: Config, with_real_scheduler: list[str]) -> Obj:
    """It tells `rayop doctor` what runs here, since no Deployment, pod or Lease does."""
    annotations = {manifests.LOCAL_SCHEDULERS: ",".join(with_real_scheduler)}
    metadata = {"name": manifests.CONFIG_MAP, "namespace": manifests.NAMESPACE, "annotations": annotations}
    data = {manifests.CONFIG_KEY: config.model_dump_json(by_alias=True, exclude_defaults=True)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _why_no_scheduler(setup: schedulers.Setup, name: str | None) -> str:
    """Why no real scheduler will serve pods that ask for `name`. Empty if one will."""
    if not setup.programs:
        return "it names no scheduler program for the local cluster"
    if setup.missing:
        return f"{', '.join(setup.missing)} is not on PATH"
    if setup.scheduler_name not in (None, name):
        return f"its real scheduler answers only to {setup.scheduler_name!r} here"
    return ""


def _resource(text: str) -> tuple[str, str]:
    name, _, amount = text.partition("=")
    if not name or not amount:
        raise UserError(f"--capacity {text!r} is not NAME=AMOUNT, such as cpu=8 or nvidia.com/gpu=2")
    try:
        return name, str(Quantity.parse(amount))
    except ValueError as error:
        raise UserError(f"--capacity {text!r}: {error}") from None
