"""Finds the mistakes in the parts of a spec that are Kubernetes' own types, such as `volumeMount` in a container."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rayop.api.kubernetes_fields import UnknownField, unknown_kubernetes_fields
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.reconcile.problems import Path, Problem

NO_SUCH_FIELD = "Kubernetes has no such field here"


def misspelt_in(value: Any, type_name: str, at: Path) -> Iterator[Problem]:
    return _mistakes(unknown_kubernetes_fields(value, type_name, at))


def misspelt_in_cluster(spec: RayClusterSpec, at: Path) -> Iterator[Problem]:
    return _mistakes(unknown_in_cluster(spec, at))


def _mistakes(fields: Iterator[UnknownField]) -> Iterator[Problem]:
    """They are `unused`, so that a cluster that already runs with one goes on healing."""
    for field in fields:
        if field.correction:
            yield Problem(field.path, f"{NO_SUCH_FIELD}; {field.correction}", unused=True)


def unknown_in_cluster(spec: RayClusterSpec, at: Path) -> Iterator[UnknownField]:
    for value, type_name, path in _embedded(spec):
        if value:
            yield from unknown_kubernetes_fields(value, type_name, (*at, *path))


def _embedded(spec: RayClusterSpec) -> Iterator[tuple[Any, str, Path]]:
    """Each value that is of a Kubernetes type, with that type and its path."""
    head, autoscaler = spec.head_group_spec, spec.autoscaler_options
    yield head.template, "PodTemplateSpec", ("headGroupSpec", "template")
    yield head.head_service, "Service", ("headGroupSpec", "headService")
    yield head.ingress_options.tls, "IngressTLS", ("headGroupSpec", "ingressOptions", "tls")
    for index, group in enumerate(spec.worker_group_specs):
        yield group.template, "PodTemplateSpec", ("workerGroupSpecs", index, "template")
    yield autoscaler.resources, "ResourceRequirements", ("autoscalerOptions", "resources")
    yield autoscaler.security_context, "SecurityContext", ("autoscalerOptions", "securityContext")
    yield autoscaler.env, "EnvVar", ("autoscalerOptions", "env")
    yield autoscaler.env_from, "EnvFromSource", ("autoscalerOptions", "envFrom")
    yield autoscaler.volume_mounts, "VolumeMount", ("autoscalerOptions", "volumeMounts")
    if redis := spec.gcs_fault_tolerance_options:
        for field, given in (("redisUsername", redis.redis_username), ("redisPassword", redis.redis_password)):
            yield given and given.value_from, "EnvVarSource", ("gcsFaultToleranceOptions", field, "valueFrom")
    if spec.history_server_options and (collector := spec.history_server_options.collector_options):
        yield collector.resources, "ResourceRequirements", ("historyServerOptions", "collectorOptions", "resources")
        yield collector.env, "EnvVar", ("historyServerOptions", "collectorOptions", "env")
