"""`rayop top`'s figures. `rayop top -o json` prints a TopReport, so amounts are numbers: cores, bytes and counts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rayop.api import kinds
from rayop.diagnose.explain.lookup import workloads
from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.subject import Subject
from rayop.diagnose.top.queues import Described
from rayop.diagnose.top.rows import UNKNOWN_PLUGIN, Row, build_row
from rayop.kinds.cluster.render.start import is_gpu
from rayop.kube.kinds import Obj
from rayop.kube.quantity import Resources
from rayop.plugin.queues import Queue

Amounts = dict[str, float]


@dataclass(frozen=True)
class QueueFigures:
    plugin: str
    name: str
    quota: Amounts
    """A resource that is absent has no known limit."""
    used: Amounts
    waiting: Amounts
    waiters: int


@dataclass(frozen=True)
class WorkloadFigures:
    kind: str
    namespace: str
    name: str
    parent: str
    state: str
    plugin: str
    queue: str
    priority: int
    pods: int
    gpus: float
    cpus: float
    holds: Amounts
    waiting: Amounts
    position: int | None
    """Among the listed workloads that hold nothing and wait in the same queue, from 1."""
    running_seconds: int | None
    waiting_seconds: int | None
    idle_seconds: int | None


@dataclass(frozen=True)
class TopReport:
    queues: list[QueueFigures]
    workloads: list[WorkloadFigures]
    warnings: list[str]


def ordered_rows(snapshot: Snapshot, described: Described) -> list[Row]:
    """Holders, the largest first; then waiters, each queue in its order; then the rest that have not finished."""
    rows = []
    for obj in workloads(snapshot):
        subject = Subject(snapshot.world(), obj)
        if subject.finished and all(pod.finished for pod in subject.pods):
            continue
        subject.infer_plugins()
        rows.append(build_row(subject, described))
    _name_unknown_plugins(rows, described)
    holders = [row for row in rows if row.pods]
    holders.sort(key=lambda row: (-gpus(amounts(row.holds)), -amounts(row.holds).get("cpu", 0)))
    waiters = [row for row in rows if not row.pods and row.waiting_since is not None]
    waiters.sort(key=lambda row: (_shown_queue(row), -row.priority, row.waiting_since))
    return [*holders, *waiters, *(row for row in rows if not row.pods and row.waiting_since is None)]


def _name_unknown_plugins(rows: Sequence[Row], described: Described) -> None:
    """A row that knows only its queue's name joins the queue of that name."""
    plugins = {queue.name: plugin for plugin, queues in described.queues.items() for queue in queues}
    plugins |= {name: plugin for row in rows for plugin, name in row.queues.items() if plugin != UNKNOWN_PLUGIN}
    for row in rows:
        if name := row.queues.get(UNKNOWN_PLUGIN):
            row.queues = {plugins.get(name, UNKNOWN_PLUGIN): name}


def build_report(
    snapshot: Snapshot, described: Described, rows: Sequence[Row], selects: Callable[[Obj], bool] = bool
) -> TopReport:
    """The queues' figures and the positions count every row, whichever workloads are selected."""
    needed = {kinds.RAY_JOB, kinds.RAY_CLUSTER, kinds.POD, kinds.SUBMITTER_POD}
    used_plugins = {name for row in rows for name in row.subject.chain.names}
    needed |= {kind for plugin in snapshot.plugins if plugin.name in used_plugins for kind in plugin.kinds}
    warnings = list(described.errors)
    if hidden := sorted({kind.resource for kind in needed & (snapshot.forbidden | snapshot.partial)}):
        warnings.append(f"You may not list all {', '.join(hidden)}, so this is not the whole picture.")
    shown = [each for row, each in zip(rows, _workloads(rows, snapshot.now), strict=True) if selects(row.subject.obj)]
    return TopReport(list(_queues(snapshot, described, rows)), shown, warnings)


def amounts(resources: Resources, zeros: bool = False) -> Amounts:
    numbers = {name: float(amount) for name, amount in sorted(resources.items()) if amount or zeros}
    return {name: int(number) if number.is_integer() else number for name, number in numbers.items()}


def gpus(sizes: Amounts) -> float:
    return sum(amount for name, amount in sizes.items() if is_gpu(name))


def _shown_queue(row: Row) -> tuple[str, str]:
    return next(iter(row.queues.items()), ("", ""))


def _workloads(rows: Sequence[Row], now: float) -> Iterator[WorkloadFigures]:
    def seconds(since: float | None) -> int | None:
        return None if since is None else max(0, int(now - since))

    waiters: Counter[tuple[str, str]] = Counter()
    for row in rows:
        subject, holds, position = row.subject, amounts(row.holds), None
        plugin, queue = _shown_queue(row)
        if not row.pods and row.waiting_since is not None:
            waiters[plugin, queue] += 1
            position = waiters[plugin, queue]
        yield WorkloadFigures(
            kind=subject.kind,
            namespace=subject.namespace,
            name=subject.name,
            parent=row.parent,
            state=subject.state,
            plugin=plugin,
            queue=queue,
            priority=row.priority,
            pods=row.pods,
            gpus=gpus(holds),
            cpus=holds.get("cpu", 0),
            holds=holds,
            waiting=amounts(row.waits_for),
            position=position,
            running_seconds=seconds(row.held_since),
            waiting_seconds=seconds(row.waiting_since),
            idle_seconds=seconds(row.idle_since),
        )


def _queues(snapshot: Snapshot, described: Described, rows: Sequence[Row]) -> Iterator[QueueFigures]:
    queues = {(plugin, queue.name): queue for plugin, items in described.queues.items() for queue in items}
    members: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        for plugin, name in row.queues.items():
            members.setdefault((plugin, name), []).append(row)
            if plugin not in described.queues:
                queues.setdefault((plugin, name), Queue(name=name))
    for (plugin, name), queue in sorted(queues.items()):
        ray_rows = members.get((plugin, name), [])
        demands = [entry.waiting for entry in queue.entries]
        # An admission scheduler is not asked for what it has admitted. To any other, each pod with no node is demand.
        loaded = snapshot.plugins.loaded.get(plugin)
        if plugin not in described.queues or (loaded and loaded.declaration.role == "placement"):
            demands += [row.waits_for for row in ray_rows if plugin not in row.counted_by]
        demands = [demand for demand in demands if any(demand.values())]
        used = sum((row.holds for row in ray_rows), Resources()) if queue.used is None else queue.used
        waiting = amounts(sum(demands, Resources()))
        yield QueueFigures(plugin, name, amounts(queue.quota, zeros=True), amounts(used), waiting, len(demands))
