"""Small edits to containers and pod specs. Each replaces a list and never changes one, so shallow copies are enough."""

from __future__ import annotations

from collections.abc import Iterable

from rayop.cache.pod import Auth
from rayop.kube.kinds import Obj, dig
from rayop.kube.quantity import Resources

TOKEN_FOLDER = "/var/run/secrets/ray.io/serviceaccount"
SIZE_KEYS = ("requests", "limits")


def value(name: str, text: str) -> Obj:
    """An environment variable."""
    return {"name": name, "value": text}


def env_from_field(name: str, path: str) -> Obj:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def fixed_size(cpu: str, memory: str, floor: Resources) -> Obj:
    """For a container that the operator adds. `floor` is the least that its namespace allows."""
    size = {"cpu": cpu, "memory": memory}
    size |= {name: str(floor[name]) for name in floor.over(Resources(size))}
    return {"requests": size, "limits": dict(size)}


def sized_as(container: Obj, ray: Obj) -> Obj:
    """With the CPU and memory that Ray's container states, which any policy that admits that one allows."""
    resources = {}
    stated = {name for key in SIZE_KEYS for name in dig(ray, f"resources.{key}", {})} & {"cpu", "memory"}
    for key in SIZE_KEYS:
        own, of_ray = dig(container, f"resources.{key}", {}), dig(ray, f"resources.{key}", {})
        kept = {name: amount for name, amount in own.items() if name not in stated}
        resources[key] = kept | {name: amount for name, amount in of_ray.items() if name in stated}
    return {**container, "resources": resources}


def literal(text: str) -> str:
    """Keep the kubelet from expanding `$(NAME)` in an argument or a variable's value."""
    return text.replace("$", "$$")


def append(target: Obj, key: str, items: Iterable[Obj]) -> None:
    if joined := [*target.get(key, ()), *items]:
        target[key] = joined


def append_missing(target: Obj, key: str, items: Iterable[Obj]) -> None:
    """Append those of `items` whose name is not in the list."""
    present = {item.get("name") for item in target.get(key, ())}
    append(target, key, (item for item in items if item["name"] not in present))


def mount(pod: Obj, container: Obj, path: str, volume: Obj, **options: bool) -> None:
    """Mount the volume, unless the user has mounted something at that path."""
    if not any(entry["mountPath"] == path for entry in container.get("volumeMounts", ())):
        append(container, "volumeMounts", [{"name": volume["name"], "mountPath": path, **options}])
        append_missing(pod, "volumes", [volume])


def authenticate(pod: Obj, container: Obj, auth: Auth) -> None:
    """Give the container what it needs to prove itself to Ray."""
    if not auth.mode:
        return
    env = [value("RAY_AUTH_MODE", auth.mode)]
    if auth.kubernetes:
        env.append(value("RAY_ENABLE_K8S_TOKEN_AUTH", "true"))
        volume = {"name": "ray-token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
        mount(pod, container, TOKEN_FOLDER, volume, readOnly=True)
    elif auth.secret:
        env.append({"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": auth.secret, "key": auth.key}}})
    elif auth.token:
        env.append(value("RAY_AUTH_TOKEN", auth.token))
    append_missing(container, "env", env)
