"""`rayop explain`: why a workload waits, and what to do."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from rayop.cli import options
from rayop.errors import UserError

if TYPE_CHECKING:
    from rayop.cli.screen import Screen
    from rayop.diagnose.explain.report import ExplainReport, Node

WATCH_INTERVAL_SECONDS = 2
JOB_FAILED_EXIT_CODE = 3
"""1 is an error of the command's own, and 2 a wrong argument."""
MAX_MESSAGE_LINES = 5
MAX_COMPLETION_SECONDS = 3


def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    from rayop.diagnose.snapshot import connect
    from rayop.kinds import KIND_NAMES, KINDS

    async def list_workloads() -> list[str]:
        given = ctx.params
        workload_kinds = [KINDS[name].kind for name in KIND_NAMES if not KINDS[name].parent]
        async with (
            asyncio.timeout(MAX_COMPLETION_SECONDS),
            connect(given["kubeconfig"], given["context"]) as client,
        ):
            namespace = given["namespace"] or client.credentials.namespace
            found = [obj for kind in workload_kinds for obj in await client.list(kind, namespace)]
        return [f"{obj['kind'].lower()}/{obj['metadata']['name']}" for obj in found]

    try:
        words = asyncio.run(list_workloads())
    except (UserError, TimeoutError):
        words = [f"{name.lower()}/" for name in KIND_NAMES]
    return [word for word in words if word.startswith(incomplete)]


def parse_target(words: list[str]) -> tuple[str, str]:
    """The kind and the name, either of which may be empty, from `KIND/NAME`, `KIND NAME`, `KIND` or `NAME`."""
    from rayop.kinds import KIND_NAMES

    parts = [part for word in words for part in word.split("/")]
    if not parts:
        return "", ""
    if len(parts) > 2:
        raise UserError("name one workload, as rayjob/NAME or raycluster/NAME")
    kinds = {name.lower(): name for name in KIND_NAMES}
    singular = parts[0].lower().removesuffix(".ray.io").removesuffix(".v1").removesuffix("s")
    if len(parts) == 1:
        return (kinds[singular], "") if singular in kinds else ("", parts[0])
    if singular not in kinds:
        raise UserError(f"cannot explain a {parts[0]!r}: the kinds are {', '.join(kinds)}")
    return kinds[singular], parts[1]


def command(
    target: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KIND/NAME]", help="With none, list the workloads.", autocompletion=_complete),
    ] = None,
    namespace: options.Namespace = None,
    everywhere: options.AllNamespaces = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Print each change, until the job ends.")] = False,
    exit_status: Annotated[
        bool, typer.Option("--exit-status", help="With --watch: exit 0 if the job succeeds, and 3 if it does not.")
    ] = False,
    output: options.Output = None,
    config: options.ConfigFile = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Say why a workload waits, and what to do about it."""
    kind, name = parse_target(target or [])
    if name and everywhere:
        raise UserError("a name cannot be looked up in all namespaces: pass -n in place of -A")
    if exit_status and not (watch and name):
        raise UserError("--exit-status needs --watch and the name of a RayJob")

    import asyncio
    import dataclasses

    from rayop.cli.screen import Screen, print_data
    from rayop.diagnose.explain.last_line import last_line
    from rayop.diagnose.explain.last_seen import LastSeen
    from rayop.diagnose.explain.lookup import find, parents, workloads
    from rayop.diagnose.explain.nodes import NODE
    from rayop.diagnose.explain.tree import explain
    from rayop.diagnose.installed import every_plugin
    from rayop.diagnose.snapshot import WARNINGS, Snapshot, connect
    from rayop.diagnose.usage.tables import account_line

    settings, screen = options.settings(config), Screen()
    plugins = every_plugin(settings)

    def show(reports: list[ExplainReport], scope: str, again: bool) -> None:
        if again and output is not options.Format.JSON:
            screen.line("---" if output else "")
        if output:
            items = [dataclasses.asdict(report) for report in reports]
            print_data(items[0] if name else {"items": items}, output)
        elif name:
            _show_one(screen, reports[0])
        elif reports:
            _show_list(screen, reports, everywhere)
        else:
            where = f"namespace {scope}" if scope else "any namespace"
            Screen(stderr=True).line(f"No Ray workloads in {where}.")

    async def follow() -> bool:
        """Returns whether the one job that was named has succeeded."""
        async with connect(kubeconfig, context) as client:
            scope = "" if everywhere else (namespace or client.credentials.namespace)
            shown, last_seen = None, None
            while True:
                snapshot = Snapshot(settings, plugins)
                await snapshot.take(client, scope, extra=[WARNINGS, NODE])
                if last_seen and last_seen.finished_job:
                    objects = [last_seen.finished_job]
                elif name:
                    objects = [find(snapshot, kind, scope, name)]
                else:
                    listed = [*workloads(snapshot), *parents(snapshot)]
                    objects = [obj for obj in listed if kind in ("", obj["kind"])]
                if exit_status and not last_seen:
                    if objects[0]["kind"] != "RayJob":
                        raise UserError(f"--exit-status needs a RayJob, and a {objects[0]['kind']} has no result")
                    last_seen = LastSeen(client, objects[0])
                reports = [explain(snapshot, obj) for obj in objects]
                if reports != shown:
                    if name:
                        reports[0].usage = account_line(snapshot, objects[0])
                        reports[0].last_line = await last_line(snapshot, client, objects[0])
                    show(reports, scope, again=shown is not None)
                if not watch or (name and reports[0].finished):
                    if last_seen:
                        last_seen.task.cancel()
                    return bool(name) and reports[0].succeeded
                shown = reports
                await asyncio.sleep(WATCH_INTERVAL_SECONDS)

    succeeded = asyncio.run(follow())
    if exit_status and not succeeded:
        raise typer.Exit(JOB_FAILED_EXIT_CODE)


def _show_list(screen: Screen, reports: list[ExplainReport], everywhere: bool) -> None:
    from rayop.kube.clock import duration

    rows = [
        (
            report.namespace,
            f"{report.kind.lower()}/{report.name}",
            (report.state, _state_colour(report)),
            "-" if report.waited is None else duration(report.waited),
            " ".join(report.blocker.message.split()) if report.blocker else "-",
        )
        for report in reports
    ]
    first_column = 0 if everywhere else 1
    screen.table(("NAMESPACE", "NAME", "STATE", "WAITED", "WHY")[first_column:], [row[first_column:] for row in rows])


def _state_colour(report: ExplainReport) -> str:
    from rayop.kinds.job.spec import State

    if report.blocker:
        return "yellow"
    return "red" if report.state == State.FAILED else "green"


def _show_one(screen: Screen, report: ExplainReport) -> None:
    from rayop.kube.clock import duration

    middle, last, trunk = screen.branches

    def draw(node: Node, branch: str, margin: str) -> None:
        if node.blocks:
            screen.line((branch, "dim"), (f"{node.text}  <-- blocked here", "bold red"))
        else:
            screen.line((branch, "dim"), (node.text, "bold" if node is report.tree else ""))
        for child in node.children:
            if child is node.children[-1]:
                draw(child, margin + last, margin + "   ")
            else:
                draw(child, margin + middle, margin + trunk)

    draw(report.tree, "", "")
    screen.line()
    _show_attempts(screen, report)
    if report.usage:
        screen.line(("Held: ", "bold"), report.usage)
    for line in report.draining:
        screen.line((line, "yellow"))
    if blocker := report.blocker:
        first, *rest = blocker.message.splitlines() or [""]
        label = "Blocked" if report.waited is None else f"Waiting for {duration(report.waited)}"
        screen.line((f"{label}: ", "bold yellow"), first)
        for line in (*rest, *blocker.details):
            screen.line("  ", line)
        if blocker.advice:
            screen.line(("What to do: ", "bold"), blocker.advice)
    else:
        screen.line(("It has ended." if report.finished else "Nothing blocks it.", "bold"))
        for line in report.outcome.expandtabs().splitlines():
            screen.line("  ", line)
    if report.last_line:
        screen.line(("Its log ends: ", "bold"), report.last_line.expandtabs())
    elif report.last_line is not None:
        screen.line("Its log is empty.")
    if report.unreadable:
        screen.line((f"You may not list {', '.join(report.unreadable)} here, so this is not the whole picture.", "dim"))


def _show_attempts(screen: Screen, report: ExplainReport) -> None:
    for attempt in report.attempts:
        times = {"queued": attempt.queued, "started": attempt.started, "ended": attempt.ended}
        when = ", ".join(f"{what} {time}" for what, time in times.items() if time)
        cause = f", cause {attempt.cause}" if attempt.cause else ""
        screen.line((f"Attempt {attempt.attempt}: {attempt.reason}", "bold"), f" ({when}){cause}")
        if died := attempt.died:
            how = f"exited with code {died['code']} ({died['reason'] or 'Error'})"
            screen.line("  ", f"container {died['name']} of pod {died['pod']} {how}")
        is_outcome = report.finished and attempt is report.attempts[-1]  # printed whole, below
        for line in [] if is_outcome else attempt.message.expandtabs().splitlines()[-MAX_MESSAGE_LINES:]:
            screen.line("  ", line)
    if report.attempts:
        screen.line()
