"""`rayop plan`: what the operator would make of manifests, with no cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from rayop.cli import options

if TYPE_CHECKING:
    from rayop.cli.screen import Screen
    from rayop.diagnose.plan.report import Outcome

MAX_LINES_PER_FIELD = 12


def command(
    files: Annotated[
        list[str],
        typer.Option("--filename", "-f", metavar="FILE", help="A file, a directory, or - for standard input."),
    ],
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="For objects that name none.")
    ] = "default",
    config: options.ConfigFile = None,
    batch_scheduler: options.BatchScheduler = None,
    admission: options.Admission = None,
    edit: options.Edit = None,
    output: options.Output = None,
) -> None:
    """Show what the operator would make of manifests, with no cluster. Exit 1 if they would not run."""
    from rayop.cli.screen import Screen, print_data
    from rayop.config.documents import read
    from rayop.diagnose.plan.report import PlanReport

    settings = options.settings(config, batch_scheduler, admission, edit)
    report = PlanReport(read(files), settings, namespace, all_objects=output is not None)
    screen = Screen()
    if output:
        items = [obj for outcome in report.outcomes for obj in outcome.objects]
        print_data({"apiVersion": "v1", "kind": "List", "items": items}, output)
    else:
        for outcome in report.outcomes:
            _show(screen, outcome)
    stderr = Screen(stderr=True)
    for finding in report.findings:
        stderr.finding(finding)
    if not output:
        screen.line(("This would run.", "green") if report.would_run else ("This would not run.", "bold red"))
    raise typer.Exit(0 if report.would_run else 1)


def _show(screen: Screen, outcome: Outcome) -> None:
    from rayop.deploy.manifests import dump

    under = " and ".join(outcome.plugins) or "no batch scheduler"
    screen.line((outcome.title, "bold"), f", under {under}", f", in queue {outcome.queue}" if outcome.queue else "")
    rows = [
        (
            sizing.pod_set.name,
            str(sizing.pod_set.count),
            str(sizing.pod_set.minimum),
            str(sizing.pod_set.requests),
            ", ".join(sizing.injected) or "-",
            str(sizing.adds) if sizing.adds.as_json() else "-",
        )
        for sizing in outcome.sizings
    ]
    if rows:
        screen.table(("POD SET", "PODS", "GANG MIN", "EACH REQUESTS", "INJECTED", "WHICH ADDS"), rows, indent=2)
        pods = "1 pod" if outcome.members == 1 else f"{outcome.members} pods"
        if any(sizing.pod_set.role == "submitter" for sizing in outcome.sizings):
            pods += " and the submitter"
        screen.line("  Gang total: " if outcome.plugins else "  Total: ", (str(outcome.total), "bold"), f", for {pods}")
    for obj in outcome.scheduler_objects:
        screen.line("  ", (f"{obj['kind']} {obj['metadata']['name']}", "cyan"), f" ({obj['apiVersion']})")
        for key, value in obj.get("spec", {}).items():
            if isinstance(value, dict) and not any(isinstance(item, dict | list) for item in value.values()):
                value = ", ".join(f"{name} {item}" for name, item in value.items())
            lines = dump([{key: value}]).splitlines()
            if len(lines) > MAX_LINES_PER_FIELD:
                lines = [f"{key}: (see -o yaml)"]
            for line in lines:
                screen.line("    ", line)
    for note in outcome.notes:
        screen.line("  ", note)
    screen.line()
