"""Reads a RayService and says what is wrong with it. Its Serve config is for Ray to judge: see `serve_config`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from rayop.config.settings import Config, near
from rayop.kinds.cluster.validation.misspellings import misspelt_in
from rayop.kinds.cluster.validation.rules import cluster_problems
from rayop.kinds.service.spec import (
    INCREMENTAL_GATE,
    INITIALIZING_TIMEOUT,
    SHARED_GATEWAY,
    UPGRADE_TIMEOUT,
    RayServiceSpec,
    Strategy,
)
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.problems import Found, Problem, name_problems, parse, unknown_fields

MAX_NAME_CHARS = 47
"""A cluster's name adds a dash and five characters."""
SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)"
GATEWAY_REFERENCE = re.compile(r"([a-z0-9][-a-z0-9]*/)?[a-z0-9][-a-z0-9.]*")


def read_service(obj: Obj, config: Config) -> tuple[RayServiceSpec, list[Problem]]:
    spec, problems = parse(RayServiceSpec, obj.get("spec"))
    if problems:
        return spec, problems
    annotations = dig(obj, "metadata.annotations", {})
    problems += name_problems(obj["metadata"]["name"], MAX_NAME_CHARS)
    problems += _annotation_problems(annotations)
    problems += (problem for problem, value in unknown_fields(spec) if value)
    problems += misspelt_in(spec.serve_service, "Service", ("spec", "serveService"))
    problems += cluster_problems(spec.ray_cluster_config, annotations, config, ("spec", "rayClusterConfig"), owned=True)
    for field, text in (*_cluster(spec), *_strategy(spec, config)):
        problems.append(Problem(("spec", *field.split(".")), text))
    return spec, problems


def strategy_of(spec: RayServiceSpec, config: Config) -> Strategy:
    """The strategy in force. An unknown one, which is reported as a problem, replaces no cluster."""
    given = spec.upgrade_strategy.type
    if not given:
        return Strategy.NEW_CLUSTER if config.zero_downtime else Strategy.NONE
    if given not in list(Strategy) or (given == Strategy.INCREMENTAL and not config.gate(INCREMENTAL_GATE)):
        return Strategy.NONE
    return Strategy(given)


def timeout_seconds(text: str) -> float | None:
    """Of whole seconds, or a duration as Go writes it, such as `1h30m`. None unless it is one, and positive."""
    if re.fullmatch(r"[0-9]{1,9}", text):
        return int(text) or None
    if not re.fullmatch(f"(?:{DURATION_PART})+", text):
        return None
    return sum(float(count) * SECONDS_PER_UNIT[unit] for count, unit in re.findall(DURATION_PART, text)) or None


def _annotation_problems(annotations: Mapping[str, str]) -> Iterator[Problem]:
    for key in (INITIALIZING_TIMEOUT, UPGRADE_TIMEOUT):
        if key in annotations and timeout_seconds(annotations[key]) is None:
            text = f"{annotations[key]!r} is not a positive duration: write one such as 90s or 1h30m"
            yield Problem(("metadata", "annotations", key), text)
    if SHARED_GATEWAY in annotations and not GATEWAY_REFERENCE.fullmatch(annotations[SHARED_GATEWAY]):
        text = f"{annotations[SHARED_GATEWAY]!r} names no Gateway: write NAME or NAMESPACE/NAME"
        yield Problem(("metadata", "annotations", SHARED_GATEWAY), text)


def _cluster(spec: RayServiceSpec) -> Found:
    cluster = spec.ray_cluster_config
    if dig(cluster.head_group_spec.head_service, "metadata.name"):
        text = "the two clusters of an upgrade cannot share one name: remove it"
        yield "rayClusterConfig.headGroupSpec.headService.metadata.name", text
    if cluster.auth_options and cluster.auth_options.enable_k8s_token_auth:
        text = "the operator has no Kubernetes token to send the Serve config with: remove it"
        yield "rayClusterConfig.authOptions.enableK8sTokenAuth", text
    if dig(spec.serve_service, "spec.type") == "ExternalName":
        yield "serveService.spec.type", "an ExternalName Service would not lead to the cluster: use another type"


def _strategy(spec: RayServiceSpec, config: Config) -> Found:
    given, known = spec.upgrade_strategy.type, list(Strategy)
    if given and given not in known:
        advice = near(given, known) or f"; use one of {', '.join(known)}"
        yield "upgradeStrategy.type", f"there is no strategy {given[:60]!r}{advice}"
    if strategy_of(spec, config) is Strategy.INCREMENTAL:
        yield from _incremental(spec)


def _incremental(spec: RayServiceSpec) -> Found:
    at, options = "upgradeStrategy.clusterUpgradeOptions", spec.upgrade_strategy.cluster_upgrade_options
    if not spec.ray_cluster_config.enable_in_tree_autoscaling:
        text = "an incremental upgrade needs Ray's autoscaler to add and remove workers: turn this on"
        yield "rayClusterConfig.enableInTreeAutoscaling", text
    if options is None:
        yield at, "an incremental upgrade needs gatewayClassName, stepSizePercent and intervalSeconds here"
        return
    surge, step = options.max_surge_percent, options.step_size_percent
    if not 1 <= surge <= 100:
        yield f"{at}.maxSurgePercent", f"{surge} must be between 1 and 100"
    if not 1 <= step <= surge:
        yield f"{at}.stepSizePercent", f"{step} must be between 1 and maxSurgePercent ({surge})"
    if options.interval_seconds < 1:
        yield f"{at}.intervalSeconds", f"{options.interval_seconds} must be at least 1"
    if not options.gateway_class_name:
        yield f"{at}.gatewayClassName", "it must name a GatewayClass"
