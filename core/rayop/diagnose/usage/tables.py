"""A report as rows of text: for people, and as CSV. And one workload's account in a line."""

from __future__ import annotations

import csv
from typing import TextIO

from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.subject import Subject
from rayop.diagnose.usage.accounts import meter_of
from rayop.diagnose.usage.report import GroupUsage, UsageReport, Waste
from rayop.diagnose.usage.units import SHOWN_USES, Unit, resources, shown_hours, shown_share
from rayop.kinds import KINDS
from rayop.kube.clock import duration
from rayop.kube.kinds import Obj
from rayop.wording import printable
from rayop.workload.usage.ledger import Use, added

FORMULA_MARKS = ("=", "+", "-", "@")


def headers(report: UsageReport) -> list[str]:
    uses = (use.value for use in _uses(report))
    return [report.by.removeprefix("label="), "workloads", str(Unit(report.resource)), "useful", *uses, "queued"]


def cells(report: UsageReport, group: GroupUsage) -> list[str]:
    unit = Unit(report.resource)
    return [
        group.name,
        str(group.workloads),
        shown_hours(unit.hours(group.held)),
        shown_share(group.useful_share),
        *(shown_hours(unit.hours(group.held, [use])) for use in _uses(report)),
        duration(group.queued_seconds),
    ]


def _uses(report: UsageReport) -> list[Use]:
    return [use for use in SHOWN_USES if use in report.total.held]


def waste_line(report: UsageReport, waste: Waste) -> str:
    return f"{shown_hours(waste.hours)} {Unit(report.resource)} {waste.what}"


def write_csv(report: UsageReport, file: TextIO) -> None:
    """A row for each group and resource, with no totals, so that a spreadsheet can add them up."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([_as_text(report.by), "workloads", "queued_hours", "resource", "unit", "total", *SHOWN_USES])
    for group in report.groups:
        for unit in map(Unit, resources(group.held) or [report.resource]):
            hours = [unit.hours(group.held), *(unit.hours(group.held, [use]) for use in SHOWN_USES)]
            about = [_as_text(group.name), group.workloads, f"{group.queued_seconds / 3600:.6f}"]
            writer.writerow([*about, _as_text(unit.resource), _as_text(str(unit)), *(f"{each:.6f}" for each in hours)])


def _as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from taking it for a formula."""
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(FORMULA_MARKS) else text


def account_line(snapshot: Snapshot, obj: Obj) -> str:
    """Empty if it has held nothing, or has no pods of its own."""
    meter = None if KINDS[obj["kind"]].parent else meter_of(Subject(snapshot.world(), obj))
    accounts = meter.read(snapshot.now) if meter else []
    held = added(account.held for account in accounts)
    unit = Unit.chosen_for(held)
    if not unit.hours(held):
        return ""
    shares = [f"{shown_share(unit.share(held, [use]))} {use}" for use in SHOWN_USES if unit.share(held, [use])]
    queued = duration(sum(account.waited for account in accounts))
    return f"{shown_hours(unit.hours(held))} {unit} ({', '.join(shares)}), after {queued} in the queue"
