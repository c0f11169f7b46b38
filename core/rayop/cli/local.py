"""`rayop local`: a real control plane, the operator and real Ray on this machine."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rayop.errors import UserError
from rayop.local import host

if TYPE_CHECKING:
    from rayop.local.launcher import Cluster
    from rayop.local.prepare import Prepared
    from rayop.local.terminal import Terminal

app = typer.Typer(
    help="Run Kubernetes, rayop and Ray on this machine, with no Docker and no root.", no_args_is_help=True
)

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The operator's config file.")]
Scheduler = Annotated[str | None, typer.Option(metavar="NAME", help="The placement plugin. Beats the config file.")]
Variant = Annotated[str | None, typer.Option(metavar="NAME", help="Another set-up of the scheduler, from its plugin.")]
Capacity = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=AMOUNT", help="What the node claims to have: cpu=8, nvidia.com/gpu=2. Repeatable."),
]
Logs = Annotated[Path | None, typer.Option(metavar="FOLDER", help="At the end, copy the logs of all programs here.")]


@app.command()
def run(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Manifests, folders of them, or - for stdin.")],
    config: Config = None,
    batch_scheduler: Scheduler = None,
    variant: Variant = None,
    capacity: Capacity = None,
    logs: Logs = None,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Give up on the jobs and services after this.")
    ] = None,
) -> None:
    """Run the RayJobs in FILE to their end, and its RayServices until they answer, on a new cluster."""
    host.check()
    import asyncio

    from rayop.local import prepare, progress
    from rayop.local.terminal import Terminal

    terminal, objects = Terminal(), _read(files)
    kinds = {item["kind"] for item in objects}
    if not kinds & {"RayJob", "RayService"}:
        advice = "`rayop local up FILE` applies them and stays up."
        raise UserError(f"these manifests have no RayJob or RayService to wait for. {advice}")
    prepared = prepare.prepare(config, batch_scheduler, variant, capacity or [], once=True)
    try:
        with _cluster(prepared, objects, logs, terminal) as cluster:
            succeeded = asyncio.run(
                progress.follow(cluster, prepared.kinds, terminal, timeout, has_jobs="RayJob" in kinds)
            )
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    raise typer.Exit(0 if succeeded else 1)


@app.command()
def up(
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE...]", help="Manifests to apply at once.")] = None,
    config: Config = None,
    batch_scheduler: Scheduler = None,
    variant: Variant = None,
    capacity: Capacity = None,
    logs: Logs = None,
) -> None:
    """Start a cluster, print its kubeconfig's path, and stay up until Ctrl-C."""
    host.check()
    from rayop.local import prepare
    from rayop.local.terminal import Terminal, plain

    terminal, objects = Terminal(), _read(files or [])
    prepared = prepare.prepare(config, batch_scheduler, variant, capacity or [], once=False)
    with contextlib.suppress(KeyboardInterrupt), _cluster(prepared, objects, logs, terminal) as cluster:
        typer.echo(
            plain(
                "\nIn another terminal:\n\n"
                f"    export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}\n"
                f"    {shlex.quote(str(cluster.kubectl))} get rayjobs,pods\n\n"
                f"The operator's metrics are at {cluster.metrics_url}\n"
                f"The operator's log is {cluster.folder}/operator.log. Ctrl-C removes the whole cluster."
            )
        )
        raise cluster.wait_for_breakdown()


def _read(files: list[str]) -> list[dict[str, Any]]:
    from rayop.config.documents import read

    return [document.data for document in read(files)]


@contextlib.contextmanager
def _cluster(
    prepared: Prepared, objects: list[dict[str, Any]], logs: Path | None, terminal: Terminal
) -> Iterator[Cluster]:
    from rayop.local.launcher import running

    terminal.say("Starting etcd, Kubernetes and rayop")
    for fact in prepared.facts:
        terminal.say(fact)
    for warning in prepared.warnings:
        terminal.say(warning, "yellow")
    with running(prepared.launch, logs) as cluster:
        terminal.say("The cluster is up")
        for line in cluster.apply(objects) if objects else []:
            terminal.say(line)
        yield cluster
