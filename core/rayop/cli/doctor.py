"""`rayop doctor`: checks an installation, with the config that its Deployment runs with."""

from __future__ import annotations

import contextlib
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rayop.cli import options
from rayop.errors import UserError

if TYPE_CHECKING:
    from rayop.diagnose.doctor.checks import Installation
    from rayop.diagnose.findings import Finding
    from rayop.kube.client import Client

FLAG = re.compile(r"--?(batch-scheduler|also-enabled|admission|watch-namespace|enable-leader-election)[= ](\S+)")


def command(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The operator's. Default: look for it.")
    ] = None,
    config: options.ConfigFile = None,
    batch_scheduler: options.BatchScheduler = None,
    admission: options.Admission = None,
    output: options.Output = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Check an installation. Exit 1 if something keeps it from working."""
    import asyncio
    import dataclasses

    from rayop.cli.screen import Screen, print_data
    from rayop.diagnose.snapshot import connect

    async def check() -> list[Finding]:
        async with connect(kubeconfig, context) as client:
            ours, source = await _locate(client, namespace or "", config, options.flags(batch_scheduler, admission))
            return [source, *await _check(client, ours)]

    findings = asyncio.run(check())
    if output:
        print_data({"items": [dataclasses.asdict(finding) for finding in findings]}, output)
    else:
        for finding in findings:
            Screen().finding(finding)
    raise typer.Exit(int(any(finding.level == "error" for finding in findings)))


async def _locate(
    client: Client, namespace: str, path: Path | None, flags: dict[str, str]
) -> tuple[Installation, Finding]:
    import dataclasses

    from pydantic.alias_generators import to_camel

    from rayop.api import names
    from rayop.config.settings import load_config
    from rayop.deploy.manifests import CONFIG_KEY, CONFIG_MAP, NAME, NAMESPACE
    from rayop.diagnose.doctor.checks import DEPLOYMENT, Installation
    from rayop.diagnose.findings import Finding
    from rayop.kube.errors import ApiError
    from rayop.kube.kinds import Kind, Obj, dig
    from rayop.scheduling.registry import activate

    # A refusal here comes again in the checks, which report it.
    found, stored = [], None
    with contextlib.suppress(ApiError):
        found = await client.list(dataclasses.replace(DEPLOYMENT, labels=f"{names.APP}={NAME}"), namespace)
    if len(places := sorted({each["metadata"]["namespace"] for each in found})) > 1:
        raise UserError(f"rayop is installed in {' and '.join(places)}: pick one with -n")
    namespace, deployment = namespace or next(iter(places), NAMESPACE), next(iter(found), None)
    with contextlib.suppress(ApiError):
        stored = None if path else await client.get(Kind("v1", "ConfigMap", "configmaps"), namespace, CONFIG_MAP)
    pod = dig(deployment, "spec.template.spec", {})
    container: Obj = next(iter(pod.get("containers", ())), {})
    variables = {entry["name"]: entry.get("value", "") for entry in container.get("env", ())}
    given = FLAG.findall(" ".join([*container.get("command", ()), *container.get("args", ())]))
    flags = {to_camel(flag.replace("-", "_")): value for flag, value in given} | flags
    source = f"ConfigMap {namespace}/{CONFIG_MAP}"
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, CONFIG_KEY)
        copy.write_text(dig(stored, "data", {}).get(CONFIG_KEY, ""), encoding="utf-8")
        try:
            config = load_config(path or copy, flags, variables)
            plugins = activate(config)
        except UserError as error:
            raise UserError(str(error).replace(str(copy), source)) from None
    active = ", ".join(filter(None, [plugins.admission, *plugins.enabled])) or "no plugin"
    said = Finding("ok", "config", f"{path or source} enables {active}")
    if not (path or stored):
        said = Finding("note", "config", f"cannot read {source}, so going by {active}", "Pass --config.")
    return Installation(namespace, pod.get("serviceAccountName", "default"), deployment, config, plugins), said


async def _check(client: Client, ours: Installation) -> list[Finding]:
    from rayop.deploy import rbac
    from rayop.diagnose.doctor.checks import EXTRA, check_up
    from rayop.diagnose.installed import every_plugin
    from rayop.diagnose.snapshot import Snapshot

    config = ours.config
    needs = [
        (need, namespace)
        for need in rbac.needs(config, ours.plugins)
        for namespace in (config.watch_namespace if need.namespaced else []) or [""]
    ]
    if config.enable_leader_election:
        needs.append((rbac.LEASES, config.leader_election_namespace or ours.namespace))
    return await check_up(client, await Snapshot(config, every_plugin(config)).take(client, "", EXTRA), ours, needs)
