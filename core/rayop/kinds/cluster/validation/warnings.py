"""What is valid in a cluster's manifest, but will probably not do what its writer means. Each becomes an event."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from rayop.api import names
from rayop.cache.pod_index import NO_PODS, PodIndex
from rayop.config.settings import Config
from rayop.kinds.cluster.auth import AUTH_VARIABLES, TOKEN, choose_auth
from rayop.kinds.cluster.pods.own_priority import ignored_priorities
from rayop.kinds.cluster.ray_version import NEEDS_TOKEN, TAKES_TOKEN, head_version, may_be_at_least, spelt
from rayop.kinds.cluster.render.start import is_gpu
from rayop.kinds.cluster.spec import GroupSpec, RayClusterSpec
from rayop.kinds.cluster.token_file import TokenFile
from rayop.kinds.cluster.validation.misspellings import unknown_in_cluster
from rayop.kube.kinds import Obj, dig
from rayop.plugin.registry import NO_PLUGIN
from rayop.reconcile.plan import Planner
from rayop.reconcile.world import World
from rayop.wording import field_name

UNKNOWN_FIELD = "UnknownField"
MAX_UNKNOWN_FIELDS_NAMED = 5


def warn_of_cluster(
    world: World, plan: Planner, workload: Obj, spec: RayClusterSpec | None, pods: PodIndex = NO_PODS
) -> None:
    """`spec` is the workload's own valid cluster, if it has one."""
    label = dig(workload, "metadata.labels", {}).get(names.SCHEDULER)
    if label and label not in NO_PLUGIN and not world.plugins.enabled:
        message = f"the label {names.SCHEDULER} names {label!r}, and is ignored: no batch scheduler is enabled"
        plan.warn(workload, "SchedulerLabelIgnored", message)
    if spec:
        revision = workload["metadata"].get("generation")
        for reason, message in world.memo("warnings", revision, lambda: list(_of_spec(spec, world.config))):
            plan.warn(workload, reason, message)
        for message in ignored_priorities(world, spec, dig(workload, "metadata.labels", {}), pods):
            plan.warn(workload, "GroupPriorityIgnored", message)


def _of_spec(spec: RayClusterSpec, config: Config) -> Iterator[tuple[str, str]]:
    """Each event's reason and message."""
    yield from (("AuthMayFail", message) for message in _auth_warnings(spec, config))
    yield from (("ClaimsNotCounted", message) for message in _uncounted_claims(spec))
    for field in itertools.islice(unknown_in_cluster(spec, ()), MAX_UNKNOWN_FIELDS_NAMED):
        yield UNKNOWN_FIELD, f"{field_name(field.path)} has no effect, unless your Kubernetes is newer than rayop"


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
    head, options = spec.head_group_spec, spec.auth_options
    if options is not None:
        if options.mode == "token" and head_version(spec) is None:
            yield f"a Ray before {spelt(TAKES_TOKEN)} ignores authOptions, and this may be one: set rayVersion"
        return
    if not head.containers[0].get("envFrom"):
        yield from _unshared_token(spec)
        return
    for_every_pod = {entry["name"] for entry in config.default_container_envs}
    if may_be_at_least(spec, NEEDS_TOKEN) and not any(
        head.env(name) or name in for_every_pod for name in AUTH_VARIABLES
    ):
        yield (
            f"the head has envFrom, so no token is made, and Ray {spelt(NEEDS_TOKEN)} and later do not start without"
            " one: set authOptions, unless envFrom has it"
        )


def _unshared_token(spec: RayClusterSpec) -> Iterator[str]:
    """A file that is in the head's image, or that is written in its pod, is nowhere else."""
    head, auth = spec.head_group_spec, choose_auth("any", spec, NO_PODS)
    if auth.mode != "token" or auth.secret or auth.kubernetes or head.env(TOKEN) or TokenFile.of(head):
        return
    for group in spec.worker_group_specs:
        if not any(map(group.env, AUTH_VARIABLES)) and not group.containers[0].get("envFrom"):
            yield (
                f"the head's token is in a file that cannot be copied to the workers of {group.group_name}:"
                " mount it from a Secret, or use authOptions"
            )
            return
