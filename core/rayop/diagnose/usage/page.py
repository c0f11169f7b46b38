"""A report as one page that needs no other file and runs no script.

It is built as a tree of elements, whose serializer escapes every text and attribute."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from rayop.diagnose.usage.report import QUEUED, GroupUsage, UsageReport, WorkloadUsage
from rayop.diagnose.usage.tables import cells, headers, waste_line
from rayop.diagnose.usage.units import SHOWN_USES, Unit, shown_hours, shown_share
from rayop.kube.clock import duration
from rayop.wording import printable

MAX_TIMELINES = 200
TICKS = 4
POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(report: UsageReport) -> str:
    unit, total = Unit(report.resource), report.total
    title = f"Where the {unit} went"
    style = Element("style")
    style.text = files(__package__).joinpath("page.css").read_text()
    head = _tag(
        "head",
        Element("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": POLICY}),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _text("title", title),
        style,
    )
    summary = (
        f"{unit.hours(total.held):,.2f} {unit} from {_time(report.since)} to {_time(report.until)} UTC. "
        f"Useful: {shown_share(total.useful_share)}, which succeeded or is still running."
    )
    body = _tag(
        "body",
        _text("h1", title),
        _text("p", summary),
        _split(total, unit, "split whole"),
        _tag("p", *(_text("span", use, f"key {use}") for use in (*SHOWN_USES, QUEUED))),
        _text("h2", f"By {report.by}"),
        _table(report, unit),
        *_wastes(report),
        *_timeline(report, unit),
        *(_text("p", note, "note") for note in report.notes),
    )
    html = tostring(_tag("html", head, body, lang="en"), encoding="us-ascii", method="html").decode()
    return f"<!doctype html>\n{html}\n"


def _tag(name: str, *children: Element, css: str = "", **attributes: str) -> Element:
    element = Element(name, {"class": css} if css else {}, **attributes)
    element.extend(children)
    return element


def _text(name: str, text: str, css: str = "") -> Element:
    element = _tag(name, css=css)
    element.text = printable(text)
    return element


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M")


def _split(group: GroupUsage, unit: Unit, css: str = "split") -> Element:
    shares = [(use, share) for use in SHOWN_USES if (share := unit.share(group.held, [use]))]
    bars = (_tag("i", css=use, style=f"width:{share:.2%}", title=f"{use}: {share:.0%}") for use, share in shares)
    return _tag("div", *bars, css=css)


def _table(report: UsageReport, unit: Unit) -> Element:
    def row(group: GroupUsage) -> Element:
        return _tag("tr", *(_text("td", cell) for cell in cells(report, group)), _tag("td", _split(group, unit)))

    heading = _tag("tr", *(_text("th", header) for header in (*headers(report), "split")))
    parts = _tag("thead", heading), _tag("tbody", *map(row, report.groups)), _tag("tfoot", row(report.total))
    return _tag("div", _tag("table", *parts), css="scrolls")


def _wastes(report: UsageReport) -> list[Element]:
    items = [
        _tag("li", _text("b", f"{waste.workload}: {waste_line(report, waste)}"), _text("div", f"{waste.advice}."))
        for waste in report.wastes
    ]
    return [_text("h2", "The largest wastes"), _tag("ol", *items)] if items else []


def _timeline(report: UsageReport, unit: Unit) -> list[Element]:
    """It begins where the first of the workloads does, so that a short history fills the page."""
    shown = [workload for workload in report.workloads if workload.periods][:MAX_TIMELINES]
    if not shown:
        return []
    shown.sort(key=lambda workload: workload.periods[0].start)
    start = min(shown[0].periods[0].start, report.until - 1)
    length = report.until - start
    ticks = (_text("span", _time(start + length * tick / TICKS)) for tick in range(TICKS))
    axis: Sequence[Element] = _tag("span"), _tag("div", *ticks, css="axis"), _text("span", str(unit), "hours")
    lanes = (element for workload in shown for element in _lane(workload, unit, start, length))
    of_many = f": the {len(shown)} largest of {len(report.workloads):,}" if len(shown) == MAX_TIMELINES else ""
    return [_text("h2", f"Timeline{of_many}"), _tag("div", *axis, *lanes, css="timeline")]


def _lane(workload: WorkloadUsage, unit: Unit, start: int, length: int) -> list[Element]:
    bars = (
        _tag(
            "i",
            css=period.use,
            style=f"left:{(period.start - start) / length:.3%};width:{(period.end - period.start) / length:.3%}",
            title=f"Attempt {period.attempt}, {period.use}: {duration(period.end - period.start)}",
        )
        for period in workload.periods
    )
    hours = shown_hours(unit.hours(workload.held))
    return [_text("span", workload.title, "name"), _tag("div", *bars, css="lane"), _text("span", hours, "hours")]
