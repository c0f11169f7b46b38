"""`rayop logs`: what a job's driver printed, in any attempt of its history."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from rayop.cli import options
from rayop.cli.explain import parse_target
from rayop.errors import UserError


def command(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A RayJob, or a RayCronJob for its latest job.")],
    attempt: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: the latest.", show_default=False)
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing until the attempt ends.")] = False,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Print a job's log, while it runs or after its cluster is gone."""
    kind, name = parse_target([job]) if "/" in job else ("", job)

    import asyncio

    from rayop.api import kinds
    from rayop.cli.screen import Screen
    from rayop.diagnose.explain.lookup import find
    from rayop.diagnose.logs.reader import LogReader, choose_attempt
    from rayop.diagnose.logs.sources import Sources
    from rayop.diagnose.snapshot import Snapshot, connect
    from rayop.kinds.job.attempt import Attempt
    from rayop.kinds.job.life import find_attempt
    from rayop.plugin.registry import Plugins
    from rayop.reconcile.plan import Plan

    settings = options.settings(None)

    async def print_log() -> None:
        async with connect(kubeconfig, context) as client:
            scope = namespace or client.credentials.namespace

            async def take() -> Snapshot:
                snapshot = Snapshot(settings, Plugins.of())
                await snapshot.take(client, scope, extra=[kinds.HEAD_SERVICE])
                return snapshot

            first = await take()
            obj = find(first, kind, scope, name)
            if obj["kind"] != kinds.RAY_JOB.name:
                raise UserError(f"{name} is a {obj['kind']}, and only a RayJob has a log: use `kubectl logs`")

            async def look() -> Attempt | None:
                snapshot = await take()
                now = snapshot.read.get(kinds.RAY_JOB, scope, obj["metadata"]["name"])
                if now is None or now["metadata"]["uid"] != obj["metadata"]["uid"]:
                    return None
                return find_attempt(snapshot.world(), Plan(), now)

            found = find_attempt(first.world(), Plan(), obj)
            number = choose_attempt(found, attempt, follow)
            reader = LogReader(Sources(client, follow), number, look, _write, Screen(stderr=True).line)
            await (reader.follow(found) if follow else reader.print_once(found))

    asyncio.run(print_log())


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    sys.stdout.buffer.flush()
