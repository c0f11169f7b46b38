"""The `ray start` command line, from a group's params, resources and accelerators."""

from __future__ import annotations

import contextlib
import math
import re
import shlex

import orjson

from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.spec import GroupSpec
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Quantity, Resources

ACCELERATORS = {"aws.amazon.com/neuroncore": "neuron_cores", "google.com/tpu": "TPU"}
BOOLEAN_OPTIONS = ("log-color", "include-dashboard", "include-log-monitor")
"""These are written `--name=true`. Any other that is true or false is a bare flag."""
MIG = re.compile(r"nvidia\.com/mig-\d+g\.\d+gb")


def is_gpu(resource: str) -> bool:
    return resource.endswith("gpu") or bool(MIG.fullmatch(resource))


def start_params(cluster: Blueprint, group: GroupSpec, head: bool) -> dict[str, str]:
    params = {"metrics-export-port": "8080", "dashboard-agent-listen-port": "52365"}
    if head:
        params["dashboard-host"] = "0.0.0.0"
    else:
        params["address"] = f"{cluster.host}:{cluster.gcs_port}"
    params |= group.ray_start_params
    params |= _from_group(group)
    params["block"] = "true"
    if head and cluster.spec.enable_in_tree_autoscaling:
        params["no-monitor"] = "true"
    if head and (redis := cluster.spec.gcs_fault_tolerance_options):
        if redis.redis_username:
            params["redis-username"] = "$REDIS_USERNAME"
        if redis.redis_password:
            params["redis-password"] = "$REDIS_PASSWORD"
    if group.labels:
        params["labels"] = ",".join(f"{key}={value}" for key, value in sorted(group.labels.items()))
    _add_from_container(params, group.containers[0])
    return params


def _from_group(group: GroupSpec) -> dict[str, str]:
    """The params that the group's own `resources` field stands for."""
    params, custom = {}, {}
    for name, text in group.resources.items():
        with contextlib.suppress(ValueError):
            amount = Quantity.parse(text)
            if param := _param_for(name.lower()):
                params[param] = str(math.ceil(amount))
            else:
                custom[name] = _number(amount)
    if custom:
        params["resources"] = _quoted(custom)
    return params


def _param_for(resource: str) -> str | None:
    """None for what Ray calls a custom resource."""
    if is_gpu(resource):
        return "num-gpus"
    return {"cpu": "num-cpus", "memory": "memory"}.get(resource)


def _add_from_container(params: dict[str, str], container: Obj) -> None:
    """Fill in what the params leave unsaid from the Ray container's resources."""
    limits = {name: amount for name, amount in sorted(Resources(dig(container, "resources.limits")).items()) if amount}
    cpu = limits.get("cpu") or Resources(dig(container, "resources.requests")).get("cpu")
    gpus = next((amount for name, amount in limits.items() if is_gpu(name)), None)
    for flag, amount in (("num-cpus", cpu), ("memory", limits.get("memory")), ("num-gpus", gpus)):
        if amount:
            params.setdefault(flag, str(math.ceil(amount)))
    if accelerator := next((name for name in limits if name in ACCELERATORS), None):
        custom = read_resources(params.get("resources", "{}"))
        if custom is not None and not custom.keys() & set(ACCELERATORS.values()):
            params["resources"] = _quoted(custom | {ACCELERATORS[accelerator]: _number(limits[accelerator])})


def read_resources(text: str) -> Obj | None:
    """The `resources` param as Ray will get it from the shell; None if only the shell can tell."""
    with contextlib.suppress(ValueError):
        words = [text] if text.startswith("{") else shlex.split(text)
        if len(words) != 1 or "$" in text:
            return None
        custom = orjson.loads(words[0])
        if isinstance(custom, dict):
            return custom
    return None


def _number(amount: Quantity) -> float:
    """An int if it is whole, so that JSON spells it `1` and not `1.0`."""
    whole, thousandths = divmod(amount.milli, 1000)
    return float(amount) if thousandths else whole


def _quoted(custom: Obj) -> str:
    return shlex.quote(orjson.dumps(custom, option=orjson.OPT_SORT_KEYS).decode())


def ray_start(params: dict[str, str], head: bool) -> str:
    """Values stay unquoted, since manifests rely on the shell to expand them."""
    words = ["ray start --head" if head else "ray start"]
    for key, value in sorted(params.items()):
        if key in BOOLEAN_OPTIONS or value.lower() not in ("true", "false"):
            words.append(f"--{key}={value}")
        elif value.lower() == "true":
            words.append(f"--{key}")
    return " ".join(words)
