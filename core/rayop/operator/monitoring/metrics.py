"""Prometheus metrics: ours, and the series of KubeRay and controller-runtime that existing dashboards read."""

from __future__ import annotations

import collections
import functools
import operator
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from rayop.api import kinds, names
from rayop.kube.clock import epoch
from rayop.kube.kinds import Key, Obj, condition, dig
from rayop.kube.queue import WorkQueue
from rayop.kube.runtime import REAL
from rayop.operator.monitoring.usage import MAX_LABEL_CHARS, OTHER, UsageCounters
from rayop.operator.watching.informed_cache import InformedCache
from rayop.reconcile.plan import Summary

WAIT_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
LATENCY_BUCKETS = (0.0001, 0.001, 0.01, 0.1, 1, 10)
OBJECT_LABELS = ("name", "namespace", "uid")
SERVICE_CONDITIONS = (
    ("kuberay_service_condition_ready", "Ready", "Whether ready pods take its requests."),
    ("kuberay_service_condition_upgrade_in_progress", "UpgradeInProgress", "Whether it has a second cluster."),
    ("rayop_service_condition_applications_healthy", "ApplicationsHealthy", "Whether all its applications run."),
    ("rayop_service_condition_edit_not_applied", "EditNotApplied", "Whether an edit waits for its owner."),
)
"""Each series, the condition that it shows, and its help text."""
MAX_LABEL_VALUES = 200
"""Tenants name queues, resources and plugins, so a label has only so many values, and `OTHER` stands for the rest."""
OWNER_KINDS = (kinds.RAY_JOB.name, kinds.RAY_SERVICE.name)
Labels = tuple[str, ...]


@functools.lru_cache(maxsize=256)
def _series(metric: Counter | Histogram, *labels: object) -> Any:
    """Finding a series by its labels costs more than updating it does."""
    return metric.labels(*labels)


class Metrics(Collector):
    def __init__(self, cache: InformedCache, queue: WorkQueue, per_object: bool) -> None:
        self._cache, self._queue, self._per_object = cache, queue, per_object
        self._summaries: dict[Key, tuple[Summary, float]] = {}
        """For each workload that a gauge counts: its summary, and since when it has had that reason to wait."""
        self._waiting_to_start: dict[Key, float] = {}
        """Since when each workload has waited with no node, for whatever reasons."""
        self._wait_reasons: dict[Labels, set[str]] = {}
        """The series of `rayop_wait_seconds`, by plugin and queue. The one whose last wait ended first is first."""
        self.leading = False
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._waited = Histogram(
            "rayop_wait_seconds",
            "Waits that have ended.",
            ("plugin", "queue", "reason"),
            buckets=WAIT_BUCKETS,
            registry=registry,
        )
        self._hooks = Histogram(
            "rayop_hook_seconds", "Time in hooks.", ("plugin", "hook"), buckets=LATENCY_BUCKETS, registry=registry
        )
        self._hook_errors = Counter(
            "rayop_hook_errors", "Hooks that raised or overran.", ("plugin", "hook"), registry=registry
        )
        self._passes = Counter("controller_runtime_reconcile", "Passes.", ("controller", "result"), registry=registry)
        self._pass_time = Histogram(
            "controller_runtime_reconcile_time_seconds",
            "Time in passes.",
            ("controller",),
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        self._requests = Histogram(
            "rest_client_request_duration_seconds",
            "API requests.",
            ("verb", "code"),
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        self.usage = UsageCounters(REAL.now)
        registry.register(self.usage)
        registry.register(self)

    def observe_hook(self, plugin: str, hook: str, seconds: float, failed: bool) -> None:
        _series(self._hooks, plugin, hook).observe(seconds)
        if failed:
            self._hook_errors.labels(plugin, hook).inc()

    def observe_request(self, method: str, status: int, seconds: float) -> None:
        _series(self._requests, method, status).observe(seconds)

    def observe_pass(self, kind: str, result: str, seconds: float) -> None:
        _series(self._passes, kind.lower(), result).inc()
        _series(self._pass_time, kind.lower()).observe(seconds)

    def observe_summary(self, key: Key, summary: Summary) -> None:
        before, since = self._summaries.pop(key, (summary, time.monotonic()))
        if before.waiting != summary.waiting:
            if before.waiting:
                self._observe_wait(before, time.monotonic() - since)
            since = time.monotonic()
        if summary.waiting or summary.held or summary.hopeless or summary.below_minimum or summary.failed_plugin:
            self._summaries[key] = summary, since
        if summary.waiting and not summary.has_nodes and not summary.hopeless:
            self._waiting_to_start.setdefault(key, time.monotonic())
        else:
            self._waiting_to_start.pop(key, None)

    def _observe_wait(self, summary: Summary, seconds: float) -> None:
        """A histogram outlives its workloads, so a new queue takes the place of the one that has been quiet longest."""
        line = _shortened((summary.plugin, summary.queue))
        self._waited.labels(*line, summary.waiting).observe(seconds)
        self._wait_reasons[line] = self._wait_reasons.pop(line, set()) | {summary.waiting}
        if len(self._wait_reasons) > MAX_LABEL_VALUES:
            quietest = next(iter(self._wait_reasons))
            for reason in self._wait_reasons.pop(quietest):
                self._waited.remove(*quietest, reason)

    def forget(self, key: Key) -> None:
        self.observe_summary(key, Summary())
        self.usage.forget(key)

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
        yield self._watch_ages()
        yield from self._queue_gauges()
        yield from self._trouble_gauges()
        if self._per_object:
            yield from _cluster_gauges(self._cache.store.table(kinds.RAY_CLUSTER).objects())
            yield from _job_gauges(self._cache.store.table(kinds.RAY_JOB).objects())
            yield from _service_gauges(list(self._cache.store.table(kinds.RAY_SERVICE).objects()))

    def _watch_ages(self) -> GaugeMetricFamily:
        """A resource may have several watches. The one that has been quiet longest counts."""
        ages: dict[Labels, float] = defaultdict(float)
        for informer in self._cache.informers.values():
            labels = (informer.kind.resource,)
            ages[labels] = max(ages[labels], time.monotonic() - informer.last_contact)
        return _gauge("rayop_watch_age_seconds", "Time since a watch last heard from the server.", ("resource",), ages)

    def _queue_gauges(self) -> Iterator[GaugeMetricFamily]:
        waiting: dict[Labels, float] = defaultdict(float)
        held: dict[Labels, float] = defaultdict(float)
        for summary, _ in self._summaries.values():
            if summary.waiting:
                waiting[summary.plugin, summary.queue, summary.waiting] += 1
            for resource, amount in (summary.held or {}).items():
                held[summary.plugin, summary.queue, resource] += float(amount)
        yield _gauge(
            "rayop_waiting_workloads", "Workloads that wait now.", ("plugin", "queue", "reason"), _bounded(waiting)
        )
        yield _gauge("rayop_gang_resources", "What placed gangs hold.", ("plugin", "queue", "resource"), _bounded(held))

    def _trouble_gauges(self) -> Iterator[GaugeMetricFamily]:
        summaries = [summary for summary, _ in self._summaries.values()]
        by_queue = ("plugin", "queue")
        hopeless = collections.Counter((each.plugin, each.queue) for each in summaries if each.hopeless)
        yield _gauge(
            "rayop_hopeless_workloads", "Workloads that no amount of waiting will start.", by_queue, _bounded(hopeless)
        )
        short = collections.Counter((each.plugin, each.queue) for each in summaries if each.below_minimum)
        yield _gauge("rayop_gangs_below_minimum", "Gangs that hold nodes and lack pods.", by_queue, _bounded(short))
        failed = collections.Counter((each.failed_plugin,) for each in summaries if each.failed_plugin)
        yield _gauge(
            "rayop_plugin_failed_workloads", "Workloads for which a plugin fails.", ("plugin",), _bounded(failed)
        )
        longest: dict[Labels, float] = defaultdict(float)
        for key, since in self._waiting_to_start.items():
            summary, _ = self._summaries[key]
            labels = (summary.plugin, summary.queue)
            longest[labels] = max(longest[labels], time.monotonic() - since)
        yield _gauge(
            "rayop_longest_wait_seconds",
            "The longest ordinary wait for a first node.",
            by_queue,
            _bounded(longest, max),
        )


def _cluster_gauges(clusters: Iterable[Obj]) -> Iterator[GaugeMetricFamily]:
    owners, provisioned, durations = {}, {}, {}
    for cluster in clusters:
        owner_kind = dig(cluster, "metadata.labels", {}).get(names.ORIGIN_KIND)
        owners[_labels(cluster, owner_kind if owner_kind in OWNER_KINDS else "None")] = 1
        found = condition(cluster, "RayClusterProvisioned")
        provisioned[_labels(cluster, "true" if found else "false")] = 1
        if found:
            created = epoch(cluster["metadata"]["creationTimestamp"])
            durations[_labels(cluster)] = epoch(found["lastTransitionTime"]) - created
    yield _gauge("kuberay_cluster_info", "RayClusters.", (*OBJECT_LABELS, "owner_kind"), owners)
    yield _gauge(
        "kuberay_cluster_condition_provisioned",
        "Whether it is provisioned.",
        (*OBJECT_LABELS, "condition"),
        provisioned,
    )
    yield _gauge(
        "kuberay_cluster_provisioned_duration_seconds", "From creation until provisioned.", OBJECT_LABELS, durations
    )


def _job_gauges(jobs: Iterable[Obj]) -> Iterator[GaugeMetricFamily]:
    known, states, durations = {}, {}, {}
    for job in jobs:
        known[_labels(job)] = 1
        status = job.get("status") or {}
        state = status.get("jobDeploymentStatus", "")
        states[_labels(job, state)] = 1
        if status.get("endTime"):
            retries = status.get("failed", 0)
            if state == "Failed":  # the last failure was not retried
                retries = max(0, retries - 1)
            durations[_labels(job, state, retries)] = epoch(status["endTime"]) - epoch(status.get("startTime"))
    yield _gauge("kuberay_job_info", "RayJobs.", OBJECT_LABELS, known)
    yield _gauge("kuberay_job_deployment_status", "Each RayJob's state.", (*OBJECT_LABELS, "deployment_status"), states)
    labels = (*OBJECT_LABELS, "job_deployment_status", "retry_count")
    yield _gauge("kuberay_job_execution_duration_seconds", "How long the last attempt took.", labels, durations)


def _service_gauges(services: list[Obj]) -> Iterator[GaugeMetricFamily]:
    yield _gauge("kuberay_service_info", "RayServices.", OBJECT_LABELS, {_labels(service): 1 for service in services})
    for name, condition_type, text in SERVICE_CONDITIONS:
        values = {
            _labels(service, "true" if condition(service, condition_type) else "false"): 1 for service in services
        }
        yield _gauge(name, text, (*OBJECT_LABELS, "condition"), values)


def _labels(obj: Obj, *more: object) -> Labels:
    return (*(obj["metadata"][key] for key in OBJECT_LABELS), *map(str, more))


def _shortened(labels: Labels) -> Labels:
    return tuple(label[:MAX_LABEL_CHARS] for label in labels)


def _bounded(values: Mapping[Any, float], merge: Callable[[float, float], float] = operator.add) -> dict[Labels, float]:
    """Each label keeps the values that its largest series have. The other series are merged, so no alert is lost."""
    kept: dict[int, set[str]] = defaultdict(set)
    bounded: dict[Labels, float] = defaultdict(float)
    for labels, value in sorted(values.items(), key=lambda series: (-series[1], series[0])):
        shown = []
        for position, label in enumerate(_shortened(labels)):
            if len(kept[position]) < MAX_LABEL_VALUES:
                kept[position].add(label)
            shown.append(label if label in kept[position] else OTHER)
        bounded[tuple(shown)] = merge(bounded[tuple(shown)], value)
    return bounded


def _gauge(name: str, text: str, labels: Labels, values: Mapping[Any, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, text, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
