"""Prometheus metrics: ours, and the series of KubeRay and controller-runtime that existing dashboards read."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from rayop.api import kinds, names
from rayop.kube.clock import epoch
from rayop.kube.kinds import Key, Obj, condition, dig
from rayop.kube.queue import WorkQueue
from rayop.operator.cache import Cache
from rayop.reconcile.plan import Summary

WAITS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
QUICK = (0.0001, 0.001, 0.01, 0.1, 1, 10)
OBJECT = ("name", "namespace", "uid")


class Metrics(Collector):
    def __init__(self, cache: Cache, queue: WorkQueue, per_object: bool) -> None:
        self._cache, self._queue, self._per_object = cache, queue, per_object
        self._standing: dict[Key, tuple[Summary, float]] = {}
        self.leading = False
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._waited = Histogram(
            "rayop_wait_seconds",
            "Waits that have ended.",
            ("plugin", "queue", "reason"),
            buckets=WAITS,
            registry=registry,
        )
        self._hooks = Histogram(
            "rayop_hook_seconds", "Time in hooks.", ("plugin", "hook"), buckets=QUICK, registry=registry
        )
        self._hook_errors = Counter(
            "rayop_hook_errors", "Hooks that raised or overran.", ("plugin", "hook"), registry=registry
        )
        self._passes = Counter("controller_runtime_reconcile", "Passes.", ("controller", "result"), registry=registry)
        self._pass_time = Histogram(
            "controller_runtime_reconcile_time_seconds",
            "Time in passes.",
            ("controller",),
            buckets=QUICK,
            registry=registry,
        )
        self._requests = Histogram(
            "rest_client_request_duration_seconds", "API requests.", ("verb", "code"), buckets=QUICK, registry=registry
        )
        registry.register(self)

    def observe_hook(self, plugin: str, hook: str, seconds: float, failed: bool) -> None:
        self._hooks.labels(plugin, hook).observe(seconds)
        if failed:
            self._hook_errors.labels(plugin, hook).inc()

    def observe_request(self, method: str, status: int, seconds: float) -> None:
        self._requests.labels(method, status).observe(seconds)

    def observe_pass(self, kind: str, result: str, seconds: float) -> None:
        self._passes.labels(kind.lower(), result).inc()
        self._pass_time.labels(kind.lower()).observe(seconds)

    def observe_summary(self, key: Key, summary: Summary) -> None:
        before, since = self._standing.pop(key, (summary, time.monotonic()))
        if before.waiting != summary.waiting:
            if before.waiting:
                self._waited.labels(before.plugin, before.queue, before.waiting).observe(time.monotonic() - since)
            since = time.monotonic()
        if summary.waiting or summary.held:
            self._standing[key] = summary, since

    def forget(self, key: Key) -> None:
        self.observe_summary(key, Summary())

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("rayop_leader", "1 while this operator may write.", int(self.leading))
        yield GaugeMetricFamily("rayop_queue_depth", "Workloads waiting for a pass.", len(self._queue))
        yield _gauge(
            "workqueue_depth",
            "Workloads waiting for a pass.",
            ("name", "controller"),
            {("rayop", "rayop"): len(self._queue)},
        )
        yield _gauge(
            "controller_runtime_active_workers", "Passes under way.", ("controller",), {("rayop",): self._queue.active}
        )
        ages: dict[tuple[str, ...], float] = defaultdict(float)
        for informer in self._cache.informers.values():
            resource_label = (informer.kind.resource,)
            ages[resource_label] = max(ages[resource_label], time.monotonic() - informer.last_contact)
        yield _gauge("rayop_watch_age_seconds", "Time since a watch last heard from the server.", ("resource",), ages)
        waiting: dict[tuple[str, ...], float] = defaultdict(float)
        held: dict[tuple[str, ...], float] = defaultdict(float)
        for summary, _ in self._standing.values():
            if summary.waiting:
                waiting[summary.plugin, summary.queue, summary.waiting] += 1
            for resource, amount in (summary.held or {}).items():
                held[summary.plugin, summary.queue, resource] += float(amount)
        yield _gauge("rayop_waiting_workloads", "Workloads that wait now.", ("plugin", "queue", "reason"), waiting)
        yield _gauge("rayop_gang_resources", "What placed gangs hold.", ("plugin", "queue", "resource"), held)
        if self._per_object:
            yield from self._kuberay()

    def _kuberay(self) -> Iterator[GaugeMetricFamily]:
        def named(obj: Obj, *more: object) -> tuple[str, ...]:
            return (*(obj["metadata"][key] for key in OBJECT), *map(str, more))

        clusters, jobs = (
            list(self._cache.store.table(kind).items.values()) for kind in (kinds.RAY_CLUSTER, kinds.RAY_JOB)
        )
        up = [(c, condition(c, "RayClusterProvisioned")) for c in clusters]
        owners = {named(c, dig(c, "metadata.labels", {}).get(names.ORIGIN_KIND, "None")): 1 for c in clusters}
        yield _gauge("kuberay_cluster_info", "RayClusters.", (*OBJECT, "owner_kind"), owners)
        provisioned = {named(c, str(bool(held)).lower()): 1 for c, held in up}
        yield _gauge(
            "kuberay_cluster_condition_provisioned", "Whether it is provisioned.", (*OBJECT, "condition"), provisioned
        )
        took = {
            named(c): epoch(held["lastTransitionTime"]) - epoch(c["metadata"]["creationTimestamp"])
            for c, held in up
            if held
        }
        yield _gauge("kuberay_cluster_provisioned_duration_seconds", "From creation until provisioned.", OBJECT, took)
        yield _gauge("kuberay_job_info", "RayJobs.", OBJECT, {named(job): 1 for job in jobs})
        states = {named(job, dig(job, "status.jobDeploymentStatus", "")): 1 for job in jobs}
        yield _gauge("kuberay_job_deployment_status", "Each RayJob's state.", (*OBJECT, "deployment_status"), states)
        ran = {}
        for job in jobs:
            if (status := job.get("status", {})).get("endTime"):
                retries = max(0, status.get("failed", 0) - (status["jobDeploymentStatus"] == "Failed"))
                ran[named(job, status["jobDeploymentStatus"], retries)] = epoch(status["endTime"]) - epoch(
                    status.get("startTime")
                )
        labels = (*OBJECT, "job_deployment_status", "retry_count")
        yield _gauge("kuberay_job_execution_duration_seconds", "How long the last attempt took.", labels, ran)


def _gauge(name: str, text: str, labels: tuple[str, ...], values: Mapping[tuple[str, ...], float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, text, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
