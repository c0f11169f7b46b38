"""What is valid in a cluster's manifest, but will probably not do what its writer means. Each becomes an event."""

from __future__ import annotations

from collections.abc import Iterator

from rayop.api import names
from rayop.cache.pod import Auth
from rayop.cache.pod_index import NO_PODS, PodIndex
from rayop.config.settings import Config
from rayop.controllers.cluster.own_priority import ignored_priorities
from rayop.controllers.cluster.ray_version import claimed_versions
from rayop.controllers.cluster.render.start import is_gpu
from rayop.controllers.cluster.spec import GroupSpec, RayClusterSpec
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.plan import Plan
from rayop.reconcile.world import World
from rayop.scheduling.registry import NO_PLUGIN

AUTH_VARIABLES = ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")


def warn_of_cluster(
    world: World, plan: Plan, workload: Obj, spec: RayClusterSpec | None, pods: PodIndex = NO_PODS
) -> None:
    """`spec` is the workload's own valid cluster, if it has one."""
    label = dig(workload, "metadata.labels", {}).get(names.SCHEDULER)
    if label and label not in NO_PLUGIN and not world.plugins.enabled:
        message = f"the label {names.SCHEDULER} names {label!r}, and is ignored: no batch scheduler is enabled"
        plan.warn(workload, "SchedulerLabelIgnored", message)
    if spec and spec.auth_options is None:
        revision = workload["metadata"].get("generation")
        for message in world.memo("auth warnings", revision, lambda: list(_auth_warnings(spec, world.config))):
            plan.warn(workload, "AuthMayFail", message)
    if spec:
        for message in ignored_priorities(world, spec, dig(workload, "metadata.labels", {}), pods):
            plan.warn(workload, "GroupPriorityIgnored", message)
        for message in _uncounted_claims(spec):
            plan.warn(workload, "ClaimsNotCounted", message)


def _uncounted_claims(spec: RayClusterSpec) -> Iterator[str]:
    """Ray's count of GPUs comes from the container's limits, and a claimed device is not among them."""
    groups: dict[str, GroupSpec] = {names.HEAD_GROUP: spec.head_group_spec}
    groups |= {group.group_name: group for group in spec.worker_group_specs}
    for name, group in groups.items():
        if not dig(group.template, "spec.resourceClaims"):
            continue
        stated = group.resources or {"num-gpus", "resources"} & group.ray_start_params.keys()
        if not stated and not any(map(is_gpu, dig(group.containers[0], "resources.limits", {}))):
            yield (
                f"{name} has resourceClaims, whose devices Ray does not count: if they are GPUs, set num-gpus in"
                " rayStartParams, or the group's resources"
            )


def _auth_warnings(spec: RayClusterSpec, config: Config) -> Iterator[str]:
    head = spec.head_group_spec
    ray = head.containers[0]
    if head.env("RAY_AUTH_MODE"):
        yield from _unshared_auth(spec, Auth.of(ray))
        return
    for_every_pod = {entry["name"] for entry in config.default_container_envs}
    if any(head.env(name) or name in for_every_pod for name in AUTH_VARIABLES):
        return
    version = next(iter(claimed_versions(ray.get("image", ""), spec.ray_version)), None)
    if version is None or version < (2, 61):
        return
    needs_token = f"Ray {version[0]}.{version[1]} does not start without one"
    if not spec.ray_at_least(2, 61):
        written = f"rayVersion is {spec.ray_version!r}" if spec.ray_version else "rayVersion is not set"
        yield f"{written}, so no token is made, but the image's {needs_token}: correct it, or set authOptions"
    elif ray.get("envFrom"):
        yield f"the head has envFrom, so no token is made, and {needs_token}: set authOptions, unless envFrom has it"


def _unshared_auth(spec: RayClusterSpec, auth: Auth) -> Iterator[str]:
    """Workers get a copy of the head's variables, but not of a file or an envFrom that those rely on."""
    has_token = auth.secret or auth.token or auth.kubernetes
    if auth.mode and (auth.mode != "token" or has_token):
        return
    for group in spec.worker_group_specs:
        if not any(map(group.env, AUTH_VARIABLES)) and not group.containers[0].get("envFrom"):
            yield (
                f"the head sets RAY_AUTH_MODE in a way that cannot be copied to the workers of {group.group_name}:"
                " give them the same settings, or use authOptions"
            )
            return
