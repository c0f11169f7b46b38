"""Reads a RayJob and says what is wrong with it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping

import orjson

from rayop.api import names
from rayop.config.settings import Config, near
from rayop.config.yamltext import Limits, parse_value
from rayop.controllers.cluster.validation import cluster_problems
from rayop.controllers.job.spec import DeletionStrategy, Mode, RayJobSpec
from rayop.errors import UserError
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.problems import Found, Path, Problem, name_problems, parse, unknown_fields

RUNTIME_ENV_LIMITS = Limits(size=256 * 1024, depth=32, nodes=20_000)
STRENGTH = ("DeleteNone", "DeleteWorkers", "DeleteCluster", "DeleteSelf")


@functools.lru_cache(maxsize=16)
def runtime_env(text: str) -> Obj:
    """Raises UserError."""
    value = parse_value(text, RUNTIME_ENV_LIMITS, strict_keys=False) if text.strip() else None
    if value is not None and not isinstance(value, dict):
        raise UserError(f"it must be a YAML map such as `env_vars: {{A: b}}`, not a {type(value).__name__}")
    return value or {}


def entrypoint_resources(text: str) -> Obj:
    """Raises UserError."""
    try:
        value = orjson.loads(text.strip() or "{}")
    except orjson.JSONDecodeError:
        value = None
    if not isinstance(value, dict) or not all(type(amount) in (int, float) for amount in value.values()):
        raise UserError('it must be a JSON object of numbers, such as {"accelerator": 1}')
    return value


def read_job(obj: Obj, config: Config) -> tuple[RayJobSpec, list[Problem]]:
    meta = obj["metadata"]
    spec, problems = parse(RayJobSpec, obj.get("spec"))
    if not problems:
        problems += name_problems(meta["name"], 47)
        problems += job_problems(spec, meta.get("annotations") or {}, config, ("spec",))
    return spec, problems


def job_problems(spec: RayJobSpec, annotations: Mapping[str, str], config: Config, at: Path) -> Iterator[Problem]:
    yield from (problem for problem, value in unknown_fields(spec, at) if value)
    for field, text in (*_submission(spec), *_lifetime(spec), *_cluster(spec), *_strategy(spec, config)):
        yield Problem((*at, *field.split(".")), text)
    if spec.ray_cluster_spec and not spec.cluster_selector:
        yield from cluster_problems(spec.ray_cluster_spec, annotations, config, (*at, "rayClusterSpec"), owned=True)


def _submission(spec: RayJobSpec) -> Found:
    mode = spec.submission_mode
    if mode not in tuple(Mode):
        yield "submissionMode", f"{mode!r} is not one of {', '.join(Mode)}{near(mode, Mode)}"
    for field, read, text in (
        ("runtimeEnvYAML", runtime_env, spec.runtime_env_yaml),
        ("entrypointResources", entrypoint_resources, spec.entrypoint_resources),
    ):
        try:
            read(text)
        except UserError as error:
            yield field, str(error)
    if len(spec.job_id) > 1024 or not spec.job_id.isprintable():
        yield "jobId", "it must be at most 1024 printable characters"
    if mode == Mode.JOB and spec.submitter_pod_template is not None:
        if not dig(spec.submitter_pod_template, "spec.containers"):
            yield "submitterPodTemplate.spec.containers", "there is none: the first one submits the job"
    elif mode == Mode.SIDECAR:
        for field, value in (
            ("submitterPodTemplate", spec.submitter_pod_template),
            ("submitterConfig", spec.submitter_config),
        ):
            if value is not None:
                yield field, "SidecarMode has no submitter pod: remove it"
    if spec.backoff_limit > 0 and mode == Mode.INTERACTIVE:
        yield "backoffLimit", "the operator cannot retry a job that you submit yourself: remove it"


def _lifetime(spec: RayJobSpec) -> Found:
    for field, value, least in (
        ("activeDeadlineSeconds", spec.active_deadline_seconds, 1),
        ("preRunningDeadlineSeconds", spec.pre_running_deadline_seconds, 1),
        ("ttlSecondsAfterFinished", spec.ttl_seconds_after_finished, 0),
        ("backoffLimit", spec.backoff_limit, 0),
        ("submitterConfig.backoffLimit", spec.submitter_config.backoff_limit if spec.submitter_config else None, 0),
    ):
        if value is not None and value < least:
            yield field, f"{value} must be at least {least}"
    strategy = spec.deletion_strategy
    if not spec.shutdown_after_job_finishes:
        if spec.suspend and not strategy and not spec.cluster_selector:
            yield "suspend", "it needs shutdownAfterJobFinishes or a deletionStrategy"
        if spec.ttl_seconds_after_finished > 0 and not (strategy and strategy.on_success):
            yield "ttlSecondsAfterFinished", "it needs shutdownAfterJobFinishes"


def _cluster(spec: RayJobSpec) -> Found:
    if spec.cluster_selector:
        if not spec.cluster_selector.get(names.CLUSTER):
            yield "clusterSelector", f"name the cluster under the key {names.CLUSTER}"
        for field, used in (
            ("suspend", spec.suspend),
            ("submissionMode", spec.submission_mode == Mode.SIDECAR),
            ("backoffLimit", spec.backoff_limit > 0),
        ):
            if used:
                yield field, "this needs a cluster of the job's own, so it cannot be used with clusterSelector"
    elif (cluster := spec.ray_cluster_spec) is None:
        yield "rayClusterSpec", "set it, or clusterSelector"
    else:
        if cluster.auth_options and cluster.auth_options.enable_k8s_token_auth:
            yield "rayClusterSpec.authOptions.enableK8sTokenAuth", "a RayJob's own cluster cannot use it"
        policy = dig(cluster.head_group_spec.template, "spec.restartPolicy") or "Never"
        if spec.submission_mode == Mode.SIDECAR and policy != "Never":
            yield "rayClusterSpec.headGroupSpec.template.spec.restartPolicy", f"SidecarMode needs Never, not {policy}"
        if any(group.group_name == names.SUBMITTER_GROUP for group in cluster.worker_group_specs):
            yield "rayClusterSpec.workerGroupSpecs", f"{names.SUBMITTER_GROUP} names the submitter: rename the group"


def _strategy(spec: RayJobSpec, config: Config) -> Found:
    if (strategy := spec.deletion_strategy) is None:
        return
    field = "deletionStrategy"
    if not config.gate("RayJobDeletionPolicy"):
        yield field, "it needs the feature gate RayJobDeletionPolicy"
    policies: list[str | None] = [rule.policy for rule in strategy.deletion_rules]
    if policies:
        if spec.shutdown_after_job_finishes or strategy.on_success or strategy.on_failure:
            yield field, "deletionRules replace shutdownAfterJobFinishes, onSuccess and onFailure: remove those"
        yield from _rules(strategy)
    else:
        policies = [side.policy if side else None for side in (strategy.on_success, strategy.on_failure)]
        if None in policies:
            yield field, "set deletionRules, or a policy for both onSuccess and onFailure"
        if "DeleteNone" in policies and spec.shutdown_after_job_finishes:
            yield field, "DeleteNone contradicts shutdownAfterJobFinishes: remove one"
    if spec.cluster_selector and {"DeleteCluster", "DeleteWorkers"} & set(policies):
        yield field, "a selected cluster is not the job's to delete: use DeleteSelf or DeleteNone"
    if "DeleteWorkers" in policies and spec.ray_cluster_spec and spec.ray_cluster_spec.enable_in_tree_autoscaling:
        yield field, "DeleteWorkers cannot be used with autoscaling"


def _rules(strategy: DeletionStrategy) -> Found:
    ttls: dict[str, dict[str, int]] = {}
    field = "deletionStrategy.deletionRules"
    for rule in strategy.deletion_rules:
        when = rule.condition
        if bool(when.job_status) == bool(when.job_deployment_status):
            yield field, "each condition needs exactly one of jobStatus and jobDeploymentStatus"
        seen = ttls.setdefault(when.job_status or when.job_deployment_status or "", {})
        if rule.policy in seen:
            yield field, f"{rule.policy} is there twice for one condition"
        seen[rule.policy] = when.ttl_seconds
    for status, seen in ttls.items():
        ordered = [0, *(seen[policy] for policy in STRENGTH[1:] if policy in seen)]
        if ordered != sorted(ordered):
            yield field, f"for {status}, ttlSeconds must rise from 0 through DeleteWorkers, DeleteCluster, DeleteSelf"
