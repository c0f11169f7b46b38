"""`rayop plan`: what the operator would make of manifests, with no cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from rayop.cli import options

if TYPE_CHECKING:
    from rayop.cli.screen import Screen
    from rayop.diagnose.plan.report import Outcome

MOST_LINES = 12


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
    output: options.Output = None,
) -> None:
    """Show what the operator would make of manifests, with no cluster. Exit 1 if they would not run."""
    from rayop.cli.screen import Screen, print_data
    from rayop.config.documents import read
    from rayop.diagnose.plan.report import Forecast

    settings = options.settings(config, batch_scheduler, admission)
    forecast, screen = Forecast(read(files), settings, namespace, whole=output is not None), Screen()
    if output:
        items = [obj for outcome in forecast.outcomes for obj in outcome.objects]
        print_data({"apiVersion": "v1", "kind": "List", "items": items}, output)
    else:
        for outcome in forecast.outcomes:
            _show(screen, outcome)
    complaints = Screen(stderr=True)
    for finding in forecast.findings:
        complaints.finding(finding)
    if not output:
        screen.line(("This would run.", "green") if forecast.runs else ("This would not run.", "bold red"))
    raise typer.Exit(0 if forecast.runs else 1)


def _show(screen: Screen, outcome: Outcome) -> None:
    from rayop.deploy.manifests import dump

    under = " and ".join(outcome.plugins) or "no batch scheduler"
    screen.line((outcome.title, "bold"), f", under {under}", f", in queue {outcome.queue}" if outcome.queue else "")
    rows = [
        (
            each.pod_set.name,
            str(each.pod_set.count),
            str(each.pod_set.minimum),
            str(each.pod_set.requests),
            ", ".join(each.injected) or "-",
            str(each.adds) if each.adds.as_json() else "-",
        )
        for each in outcome.sizings
    ]
    if rows:
        screen.table(("POD SET", "PODS", "GANG MIN", "EACH REQUESTS", "INJECTED", "WHICH ADDS"), rows, indent=2)
        submits = " and the submitter" * any(each.pod_set.role == "submitter" for each in outcome.sizings)
        pods = f"{outcome.members} pod{'s' * (outcome.members != 1)}"
        screen.line(
            "  Gang total: " if outcome.plugins else "  Total: ", (str(outcome.total), "bold"), f", for {pods}{submits}"
        )
    for obj in outcome.scheduler_objects:
        screen.line("  ", (f"{obj['kind']} {obj['metadata']['name']}", "cyan"), f" ({obj['apiVersion']})")
        for key, value in obj.get("spec", {}).items():
            if isinstance(value, dict) and not any(isinstance(item, dict | list) for item in value.values()):
                value = ", ".join(f"{name} {item}" for name, item in value.items())
            lines = dump([{key: value}]).splitlines()
            for line in lines if len(lines) <= MOST_LINES else [f"{key}: (see -o yaml)"]:
                screen.line("    ", line)
    for note in outcome.notes:
        screen.line("  ", note)
    screen.line()
