"""`rayop top`: each queue's quota and use, and who holds or waits for it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from rayop.cli import options
from rayop.kube.clock import duration

if TYPE_CHECKING:
    from rayop.cli.screen import Screen
    from rayop.diagnose.top.report import Amounts, QueueFigures, TopReport, WorkloadFigures

WATCH_INTERVAL_SECONDS = 5
QUEUE_HEADERS = ("QUEUE", "SCHEDULER", "GPUS", "CPUS", "MEMORY", "WAITERS", "WAITING FOR")
WORKLOAD_HEADERS = ("NAMESPACE", "NAME", "STATE", "QUEUE", "PRIORITY", "GPUS", "CPUS", "RAN", "WAITED", "IDLE", "WANTS")


def command(
    namespace: options.Namespace = None,
    everywhere: options.AllNamespaces = False,
    selector: options.Selector = "",
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Print it again every 5 seconds.")] = False,
    output: options.Output = None,
    config: options.ConfigFile = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show each queue's quota and use, and the workloads that hold or wait for it."""
    import asyncio
    import dataclasses
    import gc

    gc.disable()  # a snapshot is millions of objects that all stay, so collecting as it grows only costs time

    from rayop.cli.screen import Screen, print_data
    from rayop.diagnose.installed import every_plugin
    from rayop.diagnose.snapshot import Snapshot, connect
    from rayop.diagnose.top.idleness import add_idle_times
    from rayop.diagnose.top.queues import describe_queues
    from rayop.diagnose.top.report import build_report, ordered_rows

    settings, screen = options.settings(config), Screen()
    plugins, selects = every_plugin(settings), options.selects(selector)

    async def follow() -> None:
        async with connect(kubeconfig, context) as client:
            scope = "" if everywhere else (namespace or client.credentials.namespace)
            while True:
                snapshot = Snapshot(settings, plugins, quick=True)
                await snapshot.take(client, scope)
                described = describe_queues(snapshot)
                rows = ordered_rows(snapshot, described)
                await add_idle_times([row for row in rows if selects(row.subject.obj)], snapshot, client)
                report = build_report(snapshot, described, rows, selects)
                if output:
                    print_data(dataclasses.asdict(report), output)
                else:
                    if watch:
                        screen.clear()
                    _show(screen, report, scope)
                if not watch:
                    return
                gc.collect()
                await asyncio.sleep(WATCH_INTERVAL_SECONDS)
                if output is not options.Format.JSON:
                    screen.line("---" if output else "")

    asyncio.run(follow())
    gc.freeze()  # else Python collects them once as it exits


def _show(screen: Screen, report: TopReport, scope: str) -> None:
    from rayop.cli.screen import Screen

    if report.queues:
        screen.table(QUEUE_HEADERS, map(_queue_cells, report.queues))
        screen.line()
    if report.workloads:
        first = 1 if scope else 0
        screen.table(WORKLOAD_HEADERS[first:], (_workload_cells(each)[first:] for each in report.workloads))
    else:
        where = f"namespace {scope}" if scope else "any namespace"
        Screen(stderr=True).line(f"No Ray workloads hold or wait for anything in {where}.")
    for warning in report.warnings:
        Screen(stderr=True).line((warning, "dim"))


def _queue_cells(queue: QueueFigures) -> list[str]:
    from rayop.diagnose.top.report import gpus
    from rayop.kinds.cluster.render.start import is_gpu

    def share(used: float, quota: float | None, scale: float = 1, unit: str = "") -> str:
        return "/".join(_number(amount / scale) for amount in (used, quota) if amount is not None) + unit

    gpu_quota = gpus(queue.quota) if any(map(is_gpu, queue.quota)) else None
    return [
        queue.name,
        queue.plugin,
        share(gpus(queue.used), gpu_quota),
        share(queue.used.get("cpu", 0), queue.quota.get("cpu")),
        share(queue.used.get("memory", 0), queue.quota.get("memory"), 2**30, "Gi"),
        str(queue.waiters),
        _demand(queue.waiting),
    ]


def _workload_cells(workload: WorkloadFigures) -> list[str]:
    name = f"{workload.kind.lower()}/{workload.name}"
    if workload.parent.startswith("RayService/"):  # the user knows the service's name, and not its cluster's
        name = f"{workload.parent.lower()} ({workload.name})"
    times = (workload.running_seconds, workload.waiting_seconds, workload.idle_seconds)
    return [
        workload.namespace,
        name,
        workload.state,
        workload.queue or "-",
        str(workload.priority),
        _number(workload.gpus),
        _number(workload.cpus),
        *("-" if seconds is None else duration(seconds) for seconds in times),
        _demand(workload.waiting),
    ]


def _demand(sizes: Amounts) -> str:
    from rayop.diagnose.top.report import gpus

    parts = [(gpus(sizes), "GPU"), (sizes.get("cpu", 0), "CPU")]
    return ", ".join(f"{_number(amount)} {unit}" for amount, unit in parts if amount) or "-"


def _number(amount: float) -> str:
    return f"{amount:.2f}".rstrip("0").removesuffix(".")
