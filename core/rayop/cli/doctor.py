"""`rayop doctor`: checks an installation, with the config that its Deployment runs with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from rayop.cli import options

if TYPE_CHECKING:
    from rayop.diagnose.findings import Finding


def command(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The operator's. Default: look for it.")
    ] = None,
    config: options.ConfigFile = None,
    batch_scheduler: options.BatchScheduler = None,
    admission: options.Admission = None,
    edit: options.Edit = None,
    output: options.Output = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Check an installation. Exit 1 if something keeps it from working."""
    import asyncio
    import dataclasses

    from rayop.cli.screen import Screen, print_data
    from rayop.diagnose.doctor.checks import run_checks
    from rayop.diagnose.doctor.installation import locate
    from rayop.diagnose.snapshot import connect

    async def check() -> list[Finding]:
        async with connect(kubeconfig, context) as client:
            flags = options.flags(batch_scheduler, admission, edit)
            installation, config_source = await locate(client, namespace or "", config, flags)
            return [config_source, *await run_checks(client, installation)]

    findings = asyncio.run(check())
    if output:
        print_data({"items": [dataclasses.asdict(finding) for finding in findings]}, output)
    else:
        for finding in findings:
            Screen().finding(finding)
    failed = any(finding.level == "error" for finding in findings)
    raise typer.Exit(1 if failed else 0)
