"""The `ray start` command line, from a group's params, resources and accelerators."""

from __future__ import annotations

import contextlib
import math
import re
import shlex

import orjson

from rayop.controllers.cluster.render.blueprint import Blueprint
from rayop.controllers.cluster.spec import GroupSpec
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Quantity, Resources

ACCELERATORS = {"aws.amazon.com/neuroncore": "neuron_cores", "google.com/tpu": "TPU"}
KEEP_THEIR_VALUE = ("log-color", "include-dashboard", "include-log-monitor")
ULIMIT = "ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536}"
MIG = re.compile(r"nvidia\.com/mig-\d+g\.\d+gb")
SHELL_CALL = re.compile(r"(/usr)?(/bin/)?(ba)?sh -l?cl?( --)?")


def is_gpu(resource: str) -> bool:
    return resource.endswith("gpu") or bool(MIG.fullmatch(resource))


def start_params(cluster: Blueprint, group: GroupSpec, head: bool) -> dict[str, str]:
    params = {"metrics-export-port": "8080", "dashboard-agent-listen-port": "52365"}
    params |= {"dashboard-host": "0.0.0.0"} if head else {"address": f"{cluster.host}:{cluster.gcs_port}"}
    params |= group.ray_start_params | _from_group(group) | {"block": "true"}
    if head and cluster.spec.enable_in_tree_autoscaling:
        params["no-monitor"] = "true"
    if head and (redis := cluster.spec.gcs_fault_tolerance_options):
        for name, given in (("username", redis.redis_username), ("password", redis.redis_password)):
            if given:
                params[f"redis-{name}"] = f"$REDIS_{name.upper()}"
    if group.labels:
        params["labels"] = ",".join(f"{key}={value}" for key, value in sorted(group.labels.items()))
    _add_from_container(params, group.containers[0])
    return params


def _from_group(group: GroupSpec) -> dict[str, str]:
    params, custom = {}, {}
    for name, text in group.resources.items():
        with contextlib.suppress(ValueError):
            amount, lower = Quantity.parse(text), name.lower()
            if flag := {"cpu": "num-cpus", "memory": "memory"}.get(lower, "num-gpus" if is_gpu(lower) else None):
                params[flag] = str(math.ceil(amount))
            else:
                custom[name] = _number(amount)
    return params | ({"resources": _quoted(custom)} if custom else {})


def _add_from_container(params: dict[str, str], container: Obj) -> None:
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
        (word,) = [text] if text.startswith("{") else shlex.split(text)
        if isinstance(custom := orjson.loads(word), dict) and "$" not in text:
            return custom
    return None


def _number(amount: Quantity) -> float:
    return float(amount) if amount.milli % 1000 else amount.milli // 1000


def _quoted(custom: Obj) -> str:
    return shlex.quote(orjson.dumps(custom, option=orjson.OPT_SORT_KEYS).decode())


def ray_start(params: dict[str, str], head: bool) -> str:
    """Values stay unquoted, since manifests rely on the shell to expand them."""
    words = ["ray start --head" if head else "ray start"]
    for key, value in sorted(params.items()):
        if key in KEEP_THEIR_VALUE or value.lower() not in ("true", "false"):
            words.append(f"--{key}={value}")
        elif value.lower() == "true":
            words.append(f"--{key}")
    return " ".join(words)


def script(container: Obj, start: str) -> str | None:
    """What the Ray container's shell runs: the user's command, then Ray. None if that command starts Ray itself."""
    words = [*container.get("command", ()), *container.get("args", ())]
    if not words:
        return f"{ULIMIT}; {start}"
    if re.search(r"\bray\s+start\b", " ".join(words)):
        return None
    # Joined by spaces, `bash -c "a b"` would run `a` alone. Its script runs in our shell, so that exports reach Ray.
    mine = words[-1] if SHELL_CALL.fullmatch(" ".join(words[:-1])) else " ".join(words)
    return f"{{ {mine}\n}} && {{ {ULIMIT}; true; }} && {start}"
