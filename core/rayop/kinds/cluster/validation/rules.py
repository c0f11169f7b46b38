"""Reads a RayCluster and says what is wrong with it. A problem names its worker group if the others can still run."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

import orjson

from rayop.api import names
from rayop.config.settings import Config
from rayop.kinds.cluster.auth import why_token_is_ignored
from rayop.kinds.cluster.elasticity import annotation_problems
from rayop.kinds.cluster.ray_version import (
    ENDS_IDLE_CLUSTER,
    TAKES_KUBERNETES_TOKEN,
    autoscaler_is_before,
    head_version,
    may_be_at_least,
    spelt,
)
from rayop.kinds.cluster.spec import GroupSpec, RayClusterSpec, WorkerGroupSpec
from rayop.kinds.cluster.validation.alpha import alpha_problems
from rayop.kinds.cluster.validation.misspellings import misspelt_in_cluster
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.problems import Found, Path, Problem, name_problems, parse, unknown_fields
from rayop.workload.room import room_problems

MAX_PODS = 50_000
MAX_GROUPS = 500
MAX_NAME_CHARS = 53
"""Leaves room for the longest suffix of a Service's name, `-serve-svc`."""
SIZING_PARAMS = ("num-cpus", "num-gpus", "memory", "resources")
_SPECS_IN_USE: WeakValueDictionary[bytes, RayClusterSpec] = WeakValueDictionary()
"""By the digest of their JSON."""


def fault_tolerant(spec: RayClusterSpec, annotations: Mapping[str, str]) -> bool:
    return spec.gcs_fault_tolerance_options is not None or names.is_true(annotations.get(names.FT_ENABLED))


def parse_cluster_spec(stored: Any) -> tuple[RayClusterSpec, list[Problem]]:
    """Equal specs share one model, as do a RayJob and its cluster, or the jobs that one template made."""
    digest = hashlib.sha256(orjson.dumps(stored)).digest()
    if (spec := _SPECS_IN_USE.get(digest)) is not None:
        return spec, []
    spec, problems = parse(RayClusterSpec, stored)
    if not problems:
        _SPECS_IN_USE[digest] = spec
    return spec, problems


def read_cluster(obj: Obj, config: Config) -> tuple[RayClusterSpec, list[Problem]]:
    meta = obj["metadata"]
    spec, problems = parse_cluster_spec(obj.get("spec"))
    if not problems:
        owned = dig(meta, "labels", {}).get(names.ORIGIN_KIND, "") not in ("", "RayCluster")
        problems += name_problems(meta["name"], MAX_NAME_CHARS)
        problems += room_problems(obj)
        problems += (problem for problem, value in unknown_fields(spec) if value)
        problems += cluster_problems(spec, meta.get("annotations") or {}, config, ("spec",), owned)
    return spec, problems


def cluster_problems(
    spec: RayClusterSpec, annotations: Mapping[str, str], config: Config, at: Path, owned: bool
) -> Iterator[Problem]:
    """`at` is where the spec stands in the user's object. `owned`: an object of another kind makes the cluster."""
    yield from annotation_problems(annotations)
    groups = spec.worker_group_specs
    if len(groups) > MAX_GROUPS:
        yield Problem((*at, "workerGroupSpecs"), f"{len(groups)} groups are more than the limit of {MAX_GROUPS}")
        return
    yield from alpha_problems(spec, config, at)
    yield from misspelt_in_cluster(spec, at)
    for field, text in (*_autoscaler(spec), *_auth(spec), *_head(spec), *_fault_tolerance(spec, annotations)):
        yield Problem((*at, *field.split(".")), text)
    if _insists_on_token(spec) and (why := why_token_is_ignored(spec)):
        yield Problem((*at, "authOptions"), why, unused=True)
    for field, text in _idle_termination(spec, owned):
        yield Problem((*at, *field.split(".")), text, unused=True)
    if owned and spec.upgrade_strategy.type:
        yield Problem((*at, "upgradeStrategy"), "it can be set only on a standalone RayCluster: remove it")
    name_counts = Counter(group.group_name for group in groups)
    for index, group in enumerate(groups):
        for field, text in (*_group(group), *_worker_group(spec, group, name_counts[group.group_name], config)):
            yield Problem((*at, "workerGroupSpecs", index, *field.split(".")), text, group.group_name)
    # A group that is over the limit by itself has been reported above.
    workers = sum(group.pods for group in groups if 0 < group.pods <= MAX_PODS)
    pods = workers + 1  # the head
    if pods > MAX_PODS:
        yield Problem((*at, "workerGroupSpecs"), f"{pods} pods are more than the limit of {MAX_PODS} in one cluster")


def _group(group: GroupSpec) -> Found:
    if not group.containers:
        yield "template.spec.containers", "there is none: the first one must run Ray"
    sizing = [param for param in SIZING_PARAMS if param in group.ray_start_params]
    if group.resources and sizing:
        yield "resources", f"it cannot be set together with rayStartParams {', '.join(sizing)}: keep one of the two"
    if "labels" in group.ray_start_params:
        yield "rayStartParams.labels", "move these to the group's own `labels` field"
    for key, value in group.labels.items():
        if not names.LABEL_KEY.fullmatch(key) or not names.LABEL_VALUE.fullmatch(value):
            yield "labels", f"{key!r}: {value!r} is not a valid Kubernetes label"


def _head(spec: RayClusterSpec) -> Found:
    head = spec.head_group_spec
    for field, text in _group(head):
        yield f"headGroupSpec.{field}", text
    if "ExternalName" in (head.service_type, dig(head.head_service, "spec.type")):
        yield "headGroupSpec.serviceType", "an ExternalName Service would not lead to the head: use another type"


def _worker_group(spec: RayClusterSpec, group: WorkerGroupSpec, same_name: int, config: Config) -> Found:
    name = group.group_name
    if same_name > 1:
        yield "groupName", f"{same_name} groups are named {name!r}: give each its own name"
    if name == names.HEAD_GROUP or not name or not names.LABEL_VALUE.fullmatch(name):
        yield "groupName", f"{name!r} cannot name a worker group: use a label value other than {names.HEAD_GROUP}"
    if not 0 <= group.min_replicas <= group.max_replicas:
        yield "minReplicas", f"{group.min_replicas} must be between 0 and maxReplicas ({group.max_replicas})"
    if group.num_of_hosts < 1:
        yield "numOfHosts", f"{group.num_of_hosts} must be at least 1"
    if group.pods > MAX_PODS:
        yield "replicas", f"{group.pods} pods are more than the limit of {MAX_PODS} in one cluster"
    if group.suspend and spec.enable_in_tree_autoscaling:
        yield "suspend", "Ray's autoscaler does not know of suspended groups: set maxReplicas to 0 instead"
    if group.suspend and not config.gate("RayJobDeletionPolicy"):
        yield "suspend", "it needs the feature gate RayJobDeletionPolicy"
    if (group.idle_timeout_seconds or 0) < 0:
        yield "idleTimeoutSeconds", "it must not be negative"
    needs_v2 = "it needs autoscaler v2: set autoscalerOptions.version to v2"
    if group.idle_timeout_seconds is not None and not runs_v2(spec):
        yield "idleTimeoutSeconds", needs_v2
    if group.priority and not runs_v2(spec):
        yield "priority", needs_v2
    if group.priority and not spec.ray_at_least(2, 56):
        yield "priority", "it needs rayVersion 2.56.0 or later"
    yield from _restart_policy(spec, group)


def _v2_by_env(spec: RayClusterSpec) -> bool | None:
    """Whether the head's environment turns autoscaler v2 on; None if it does not say."""
    entry = spec.head_group_spec.env("RAY_enable_autoscaler_v2")
    if entry is None:
        return None
    return str(entry.get("value", "")).lower() in ("1", "true")


def runs_v2(spec: RayClusterSpec) -> bool:
    if version := spec.autoscaler_options.version:
        return version == "v2"
    if (by_env := _v2_by_env(spec)) is not None:
        return by_env
    return spec.enable_in_tree_autoscaling and spec.ray_at_least(2, 50)  # Ray's own default


def _restart_policy(spec: RayClusterSpec, group: GroupSpec) -> Found:
    policy = dig(group.template, "spec.restartPolicy") or "Never"
    if spec.enable_in_tree_autoscaling and spec.autoscaler_options.version == "v2" and policy != "Never":
        yield "template.spec.restartPolicy", f"autoscaler v2 needs Never, not {policy}"


def _autoscaler(spec: RayClusterSpec) -> Found:
    options, v2_by_env = spec.autoscaler_options, _v2_by_env(spec)
    if not spec.enable_in_tree_autoscaling and v2_by_env:
        yield "enableInTreeAutoscaling", "the head sets RAY_enable_autoscaler_v2: turn this on, or remove that"
    if spec.enable_in_tree_autoscaling and options.version and v2_by_env is not None:
        yield "autoscalerOptions.version", "the head also sets RAY_enable_autoscaler_v2: remove that"
    if (options.idle_timeout_seconds or 0) < 0:
        yield "autoscalerOptions.idleTimeoutSeconds", "it must not be negative"
    if any(entry["name"] == "KUBERAY_GEN_AUTOSCALER_START_CMD" for entry in options.env):
        yield "autoscalerOptions.env", "the operator sets KUBERAY_GEN_AUTOSCALER_START_CMD: remove it"
    for field, text in _restart_policy(spec, spec.head_group_spec):
        yield f"headGroupSpec.{field}", text


def _idle_termination(spec: RayClusterSpec, owned: bool) -> Found:
    field, instead = "idleTerminationOptions", f"use the annotation {names.IDLE_LIMIT}"
    if owned and spec.idle_suspend:
        yield "idleSuspend", "it can be set only on a standalone RayCluster: remove it"
    if (options := spec.idle_termination_options) is None:
        return
    if owned:  # Ray counts only drivers, so it would end a cluster that serves, or whose job has yet to start
        yield field, f"it can be set only on a standalone RayCluster: remove it, or for a job {instead}"
    elif not (spec.enable_in_tree_autoscaling and runs_v2(spec)) or autoscaler_is_before(spec, ENDS_IDLE_CLUSTER):
        yield field, f"it needs autoscaler v2 of Ray {spelt(ENDS_IDLE_CLUSTER)} or later: turn that on, or {instead}"
    if options.timeout_seconds < 0:
        yield f"{field}.timeoutSeconds", "it must not be negative"


def _fault_tolerance(spec: RayClusterSpec, annotations: Mapping[str, str]) -> Found:
    head, field = spec.head_group_spec, "gcsFaultToleranceOptions"
    if spec.gcs_fault_tolerance_options is not None:
        older = [f"the annotation {key}" for key in (names.FT_ENABLED, names.STORAGE_NAMESPACE) if key in annotations]
        older += [f"the head's {key}" for key in ("REDIS_PASSWORD", "RAY_REDIS_ADDRESS") if head.env(key)]
        if "redis-password" in head.ray_start_params:
            older.append("rayStartParams redis-password")
        if older:
            yield field, f"it replaces {', '.join(older)}: remove that"
    elif head.env("RAY_REDIS_ADDRESS") and not fault_tolerant(spec, annotations):
        yield field, "the head sets RAY_REDIS_ADDRESS, but fault tolerance is off: set redisAddress here instead"
    if head.env("REDIS_USERNAME") or "redis-username" in head.ray_start_params:
        yield f"{field}.redisUsername", "set the user here, not in the head's environment or rayStartParams"


def _auth(spec: RayClusterSpec) -> Found:
    if (auth := spec.auth_options) is None:
        return
    if auth.mode == "token" and "mode" in auth.model_fields_set and head_version(spec) is None:
        yield "authOptions.mode", f"token auth needs rayVersion 2.52.0 or later, not {spec.ray_version!r}"
    is_late_enough = may_be_at_least(spec, TAKES_KUBERNETES_TOKEN)
    if auth.enable_k8s_token_auth and (auth.mode != "token" or auth.secret_name or not is_late_enough):
        yield "authOptions.enableK8sTokenAuth", "it needs mode token, no secretName, and Ray 2.55.0 or later"


def _insists_on_token(spec: RayClusterSpec) -> bool:
    """KubeRay runs `authOptions: {}` on any Ray. So does rayop, and the status says if it has no effect."""
    auth = spec.auth_options
    return auth is not None and auth.mode == "token" and bool(auth.secret_name or "mode" in auth.model_fields_set)
