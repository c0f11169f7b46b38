"""`rayop usage`: who held how many GPU hours, and how many of those did any work."""

from __future__ import annotations

import re
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Annotated

import typer

from rayop.cli import options
from rayop.errors import UserError

if TYPE_CHECKING:
    from rayop.diagnose.usage.report import UsageReport

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
PERIOD_PART = r"([0-9]{1,4})([smhdw])"


class Format(StrEnum):
    JSON = auto()
    YAML = auto()
    CSV = auto()
    HTML = auto()


def command(
    since: Annotated[str, typer.Option(help="How far back to count.", metavar="PERIOD")] = "7d",
    by: Annotated[str, typer.Option(help="namespace, queue, workload or label=KEY.", metavar="WHAT")] = "",
    resource: Annotated[str, typer.Option(help="Default: gpu if any was held, else cpu.", metavar="NAME")] = "",
    namespace: options.Namespace = None,
    everywhere: options.AllNamespaces = False,
    selector: options.Selector = "",
    output: Annotated[
        Format | None, typer.Option("--output", "-o", help="Print data, or a page.", metavar="json|yaml|csv|html")
    ] = None,
    config: options.ConfigFile = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show who held how many GPU hours, how many were useful, and where the rest went."""
    import asyncio
    import gc

    gc.disable()  # as in `rayop top`

    from rayop.diagnose.snapshot import Snapshot, connect
    from rayop.diagnose.usage.report import build_report, grouping
    from rayop.plugin.registry import Plugins

    by = by or ("namespace" if everywhere else "workload")
    seconds, selects = _seconds(since), options.selects(selector)
    grouping(by)  # a bad one is refused before anything is listed
    snapshot = Snapshot(options.settings(config), Plugins.of(), quick=True)

    async def take() -> None:
        async with connect(kubeconfig, context) as client:
            await snapshot.take(client, "" if everywhere else (namespace or client.credentials.namespace))

    asyncio.run(take())
    _print(build_report(snapshot, seconds, by, selects, resource), output)
    gc.freeze()


def _seconds(period: str) -> int:
    if not re.fullmatch(f"(?:{PERIOD_PART}){{1,5}}", period):
        raise UserError(f"--since is {period!r}: write a period such as 90m, 12h, 7d or 1d12h")
    return sum(int(count) * UNIT_SECONDS[unit] for count, unit in re.findall(PERIOD_PART, period))


def _print(report: UsageReport, output: Format | None) -> None:
    import dataclasses
    import sys

    from rayop.cli.screen import Screen, print_data
    from rayop.diagnose.usage.page import page
    from rayop.diagnose.usage.tables import write_csv

    if output is Format.HTML:
        sys.stdout.write(page(report))
    elif output in (Format.JSON, Format.YAML):
        print_data(dataclasses.asdict(report), options.Format(output))
    else:
        if output is Format.CSV:
            write_csv(report, sys.stdout)
        else:
            _show(report)
        for note in report.notes:
            Screen(stderr=True).line((note, "dim"))


def _show(report: UsageReport) -> None:
    from rayop.cli.screen import Screen
    from rayop.diagnose.usage.tables import cells, headers, waste_line
    from rayop.kube.clock import duration

    if not report.groups:
        period = duration(report.until - report.since)
        Screen(stderr=True).line(
            f"No Ray workload that was listed has held or waited for anything in the last {period}."
        )
        return
    screen = Screen()
    rows = (cells(report, group) for group in (*report.groups, report.total))
    screen.table([header.upper() for header in headers(report)], rows)
    if report.wastes:
        screen.line()
        screen.line(("The largest wastes", "bold"))
    for waste in report.wastes:
        screen.line("  ", (waste.workload, "bold"), f": {waste_line(report, waste)}")
        screen.line(f"    {waste.advice}.")
