"""Reads a RayJob and says what is wrong with it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from rayop.api import names
from rayop.config.settings import Config, near
from rayop.config.yamltext import Limits, parse_value
from rayop.errors import UserError
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.cluster.validation.misspellings import misspelt_in
from rayop.kinds.cluster.validation.rules import cluster_problems, parse_cluster_spec
from rayop.kinds.job.retry import is_in_place, retry_problems
from rayop.kinds.job.spec import POLICIES_BY_STRENGTH, DeletionStrategy, RayJobSpec, SubmissionMode
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.problems import Found, Path, Problem, name_problems, parse, unknown_fields
from rayop.workload.room import room_problems

RUNTIME_ENV_LIMITS = Limits(size=256 * 1024, depth=32, nodes=20_000)
MAX_NAME_CHARS = 47
MAX_JOB_ID_CHARS = 1024


@functools.lru_cache(maxsize=16)
def runtime_env(text: str) -> Obj:
    """Parse `spec.runtimeEnvYAML`. Raises UserError."""
    if not text.strip():
        return {}
    value = parse_value(text, RUNTIME_ENV_LIMITS, strict_keys=False)
    if value is not None and not isinstance(value, dict):
        raise UserError(f"it must be a YAML map such as `env_vars: {{A: b}}`, not a {type(value).__name__}")
    return value or {}


def entrypoint_resources(text: str) -> Obj:
    """Parse `spec.entrypointResources`. Raises UserError."""
    try:
        value = orjson.loads(text.strip() or "{}")
    except orjson.JSONDecodeError:
        value = None
    if not isinstance(value, dict) or not all(type(amount) in (int, float) for amount in value.values()):
        raise UserError('it must be a JSON object of numbers, such as {"accelerator": 1}')
    return value


def has_own_submit_command(spec: RayJobSpec) -> bool:
    """The submitter runs the user's command, and not the script that sends the entrypoint and the runtime env."""
    containers = dig(spec.submitter_pod_template, "spec.containers") or [{}]
    return spec.submission_mode == SubmissionMode.JOB and bool(containers[0].get("command"))


def read_job(obj: Obj, config: Config) -> tuple[RayJobSpec, list[Problem]]:
    meta = obj["metadata"]
    spec, problems = parse(RayJobSpec, _with_cluster_parsed(obj.get("spec")))
    if not problems:
        problems += name_problems(meta["name"], MAX_NAME_CHARS)
        problems += room_problems(obj)
        problems += job_problems(spec, meta.get("annotations") or {}, config, ("spec",))
    return spec, problems


def _with_cluster_parsed(spec: Any) -> Any:
    """So that the model is shared. One with problems is left as it is, to be reported under its path in the job."""
    if not isinstance(stored := dig(spec, "rayClusterSpec"), dict):
        return spec
    cluster, problems = parse_cluster_spec(stored)
    return spec if problems else {**spec, "rayClusterSpec": cluster}


def job_problems(spec: RayJobSpec, annotations: Mapping[str, str], config: Config, at: Path) -> Iterator[Problem]:
    """What is wrong with a spec that parsed. `at` is its path, which differs in a RayCronJob."""
    for problem, value in unknown_fields(spec, at):
        if value:
            yield problem
    yield from misspelt_in(spec.submitter_pod_template, "PodTemplateSpec", (*at, "submitterPodTemplate"))
    yield from retry_problems(annotations)
    found = itertools.chain(
        _submission_problems(spec),
        _lifetime_problems(spec),
        _cluster_choice_problems(spec, annotations),
        _deletion_problems(spec, config),
    )
    for field, text in found:
        yield Problem((*at, *field.split(".")), text)
    if spec.ray_cluster_spec and not spec.cluster_selector:
        yield from cluster_problems(spec.ray_cluster_spec, annotations, config, (*at, "rayClusterSpec"), owned=True)


def _submission_problems(spec: RayJobSpec) -> Found:
    mode = spec.submission_mode
    if mode not in tuple(SubmissionMode):
        yield "submissionMode", f"{mode!r} is not one of {', '.join(SubmissionMode)}{near(mode, SubmissionMode)}"
    for field, read, text in (
        ("runtimeEnvYAML", runtime_env, spec.runtime_env_yaml),
        ("entrypointResources", entrypoint_resources, spec.entrypoint_resources),
    ):
        try:
            read(text)
        except UserError as error:
            yield field, str(error)
    if mode != SubmissionMode.INTERACTIVE and not has_own_submit_command(spec):
        yield from _variable_problems(spec.runtime_env_yaml)
    if len(spec.job_id) > MAX_JOB_ID_CHARS or not spec.job_id.isprintable():
        yield "jobId", f"it must be at most {MAX_JOB_ID_CHARS} printable characters"
    if mode == SubmissionMode.JOB and spec.submitter_pod_template is not None:
        if not dig(spec.submitter_pod_template, "spec.containers"):
            yield "submitterPodTemplate.spec.containers", "there is none: the first one submits the job"
    elif mode == SubmissionMode.SIDECAR:
        for field, value in (
            ("submitterPodTemplate", spec.submitter_pod_template),
            ("submitterConfig", spec.submitter_config),
        ):
            if value is not None:
                yield field, "SidecarMode has no submitter pod: remove it"
    if spec.backoff_limit > 0 and mode == SubmissionMode.INTERACTIVE:
        yield "backoffLimit", "the operator cannot retry a job that you submit yourself: remove it"


def _variable_problems(runtime_env_yaml: str) -> Found:
    """Ray takes only text for a variable, and would say so only once the cluster is up."""
    try:
        variables = runtime_env(runtime_env_yaml).get("env_vars") or {}
    except UserError:
        return  # reported already
    if not isinstance(variables, dict):
        yield "runtimeEnvYAML", "env_vars must be a map such as `env_vars: {A: b}`"
    elif wrong := [str(name) for name, value in variables.items() if not isinstance(value, str)]:
        yield "runtimeEnvYAML", f"Ray takes only text in env_vars: put the value of {', '.join(wrong)} in quotes"


def _lifetime_problems(spec: RayJobSpec) -> Found:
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
        strategy_uses_ttl = strategy is not None and strategy.on_success is not None
        if spec.ttl_seconds_after_finished > 0 and not strategy_uses_ttl:
            yield "ttlSecondsAfterFinished", "it needs shutdownAfterJobFinishes"


def _cluster_choice_problems(spec: RayJobSpec, annotations: Mapping[str, str]) -> Found:
    if spec.cluster_selector:
        yield from _selector_problems(spec)
        if spec.backoff_limit > 0 and not is_in_place(annotations):
            yield "backoffLimit", f"with clusterSelector a retry runs on the same cluster: set {names.RETRY}: in-place"
    elif spec.ray_cluster_spec is None:
        yield "rayClusterSpec", "set it, or clusterSelector"
    else:
        yield from _own_cluster_problems(spec.ray_cluster_spec, spec.submission_mode)


def _selector_problems(spec: RayJobSpec) -> Found:
    if not spec.cluster_selector.get(names.CLUSTER):
        yield "clusterSelector", f"name the cluster under the key {names.CLUSTER}"
    for field, used in (
        ("suspend", spec.suspend),
        ("submissionMode", spec.submission_mode == SubmissionMode.SIDECAR),
    ):
        if used:
            yield field, "this needs a cluster of the job's own, so it cannot be used with clusterSelector"


def _own_cluster_problems(cluster: RayClusterSpec, mode: str) -> Found:
    """What a standalone RayCluster may have, but a RayJob's may not."""
    if cluster.auth_options and cluster.auth_options.enable_k8s_token_auth:
        yield "rayClusterSpec.authOptions.enableK8sTokenAuth", "a RayJob's own cluster cannot use it"
    policy = dig(cluster.head_group_spec.template, "spec.restartPolicy") or "Never"
    if mode == SubmissionMode.SIDECAR and policy != "Never":
        yield "rayClusterSpec.headGroupSpec.template.spec.restartPolicy", f"SidecarMode needs Never, not {policy}"
    if any(group.group_name == names.SUBMITTER_GROUP for group in cluster.worker_group_specs):
        yield "rayClusterSpec.workerGroupSpecs", f"{names.SUBMITTER_GROUP} names the submitter: rename the group"


def _deletion_problems(spec: RayJobSpec, config: Config) -> Found:
    strategy = spec.deletion_strategy
    if strategy is None:
        return
    field = "deletionStrategy"
    if not config.gate("RayJobDeletionPolicy"):
        yield field, "it needs the feature gate RayJobDeletionPolicy"
    policies: list[str | None] = [rule.policy for rule in strategy.deletion_rules]
    if policies:
        if spec.shutdown_after_job_finishes or strategy.on_success or strategy.on_failure:
            yield field, "deletionRules replace shutdownAfterJobFinishes, onSuccess and onFailure: remove those"
        yield from _deletion_rule_problems(strategy)
    else:
        policies = [choice.policy if choice else None for choice in (strategy.on_success, strategy.on_failure)]
        if None in policies:
            yield field, "set deletionRules, or a policy for both onSuccess and onFailure"
        if "DeleteNone" in policies and spec.shutdown_after_job_finishes:
            yield field, "DeleteNone contradicts shutdownAfterJobFinishes: remove one"
    if spec.cluster_selector and {"DeleteCluster", "DeleteWorkers"} & set(policies):
        yield field, "a selected cluster is not the job's to delete: use DeleteSelf or DeleteNone"
    if "DeleteWorkers" in policies and spec.ray_cluster_spec and spec.ray_cluster_spec.enable_in_tree_autoscaling:
        yield field, "DeleteWorkers cannot be used with autoscaling"


def _deletion_rule_problems(strategy: DeletionStrategy) -> Found:
    field = "deletionStrategy.deletionRules"
    ttls_by_status: dict[str, dict[str, int]] = {}
    for rule in strategy.deletion_rules:
        condition = rule.condition
        if bool(condition.job_status) == bool(condition.job_deployment_status):
            yield field, "each condition needs exactly one of jobStatus and jobDeploymentStatus"
        status: str = condition.job_status or condition.job_deployment_status or ""
        ttl_by_policy = ttls_by_status.setdefault(status, {})
        if rule.policy in ttl_by_policy:
            yield field, f"{rule.policy} is there twice for one condition"
        ttl_by_policy[rule.policy] = condition.ttl_seconds
    deleting_policies = [policy for policy in POLICIES_BY_STRENGTH if policy != "DeleteNone"]
    for status, ttl_by_policy in ttls_by_status.items():
        ttls = [0, *(ttl_by_policy[policy] for policy in deleting_policies if policy in ttl_by_policy)]
        if ttls != sorted(ttls):
            yield field, f"for {status}, ttlSeconds must rise from 0 through DeleteWorkers, DeleteCluster, DeleteSelf"
