"""The workloads' accounts as counters. A pass only hands its meter over, and each scrape reads them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from rayop.kube.kinds import Key
from rayop.workload.usage.ledger import OUTCOMES, Use
from rayop.workload.usage.meter import Meter

LAG_SECONDS = 60
"""How far the counters are behind: they cannot go back, and a pass learns of a start or an end only after it."""
MAX_QUEUES = 200
"""Each namespace's queue is one. A counter is never dropped, so those that come later share one series."""
MAX_RESOURCES = 16
MAX_LABEL_CHARS = 253
OTHER = "(other)"
HELD, RAN, QUEUED = "rayop_held_resource_seconds", "rayop_ran_resource_seconds", "rayop_queued_seconds"
FAMILIES = {
    HELD: ("What pods on nodes have requested, times seconds.", ("resource", "phase")),
    RAN: ("The running time of the jobs' attempts that have ended.", ("resource", "outcome")),
    QUEUED: ("Time that attempts have waited for their first node.", ()),
}
"""Each one's help text, and its labels after `namespace` and `queue`."""
Series = tuple[str, ...]
"""A family's name, and the values of its labels."""


@dataclass
class Reading:
    meter: Meter
    counted: dict[Series, float]
    """How much of the workload's totals the counters have."""


class UsageCounters(Collector):
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._readings: dict[Key, Reading] = {}
        self._counts: dict[Series, float] = defaultdict(float)
        self._queues: set[tuple[str, str]] = set()
        self._resources: set[str] = set()

    def observe(self, key: Key, meter: Meter, finished: bool) -> None:
        """What a workload held before this operator first saw it is left to the one that served it then."""
        reading = self._readings.get(key)
        if reading and reading.meter.ledger.of == meter.ledger.of:
            reading.meter = meter
        elif not finished:
            self.forget(key)
            self._readings[key] = Reading(meter, _totals(meter, self._now()))
        if finished:
            self.forget(key)

    def forget(self, key: Key) -> None:
        if reading := self._readings.pop(key, None):
            self._count(key, reading, self._now())

    def collect(self) -> Iterator[CounterMetricFamily]:
        for key, reading in self._readings.items():
            self._count(key, reading, self._now() - LAG_SECONDS)
        families = {
            name: CounterMetricFamily(name, text, labels=("namespace", "queue", *labels))
            for name, (text, labels) in FAMILIES.items()
        }
        for (name, *labels), count in self._counts.items():
            families[name].add_metric(labels, count)
        yield from families.values()

    def _count(self, key: Key, reading: Reading, until: float) -> None:
        """A queue is named only once something was held in it, so that made-up ones crowd out no real one."""
        totals, queue = _totals(reading.meter, until), reading.meter.queue[:MAX_LABEL_CHARS]
        if queue and (key.namespace, queue) not in self._queues and not any(name == HELD for name, *_ in totals):
            queue = OTHER
        for series, total in totals.items():
            if series[0] == HELD and (held := self._bounded(series, key.namespace, queue)) not in self._counts:
                self._start_at_zero(held)
            if (more := total - reading.counted.get(series, 0)) > 0:
                reading.counted[series] = total
                self._counts[self._bounded(series, key.namespace, queue)] += more

    def _start_at_zero(self, held: Series) -> None:
        """Prometheus sees no increase in a series' first sample, so a resource's series all start with its first."""
        _, namespace, queue, resource, _ = held
        for use in Use:
            self._counts.setdefault((RAN if use in OUTCOMES else HELD, namespace, queue, resource, use.value), 0)

    def _bounded(self, series: Series, namespace: str, queue: str) -> Series:
        name, *labels = series
        line = namespace, queue
        if len(self._queues) < MAX_QUEUES:
            self._queues.add(line)
        if labels and len(self._resources) < MAX_RESOURCES:
            self._resources.add(labels[0])
        if labels and labels[0] not in self._resources:
            labels[0] = OTHER
        return (name, *(line if line in self._queues else (OTHER, OTHER)), *labels)


def _totals(meter: Meter, until: float) -> dict[Series, float]:
    totals: dict[Series, float] = defaultdict(float)
    for account in meter.read(until):
        totals[QUEUED,] += account.waited
        for use, amounts in account.held.items():
            for resource, amount in amounts.items():
                totals[HELD, resource, Use.RUNNING.value if use in OUTCOMES else use] += amount
                if use in OUTCOMES:
                    totals[RAN, resource, use] += amount
    return totals
