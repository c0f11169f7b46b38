"""`rayop explain`: why a workload waits, and what to do."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from rayop.cli import options
from rayop.errors import UserError

if TYPE_CHECKING:
    from rayop.cli.screen import Screen
    from rayop.diagnose.explain.tree import Explanation, Node

KINDS = {kind.lower(): kind for kind in ("RayJob", "RayCluster", "RayCronJob")}
WATCH_SECONDS = 2
COMPLETION_SECONDS = 3


def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    from rayop.api.kinds import RAY_KINDS
    from rayop.diagnose.snapshot import connect

    async def names() -> list[str]:
        given = ctx.params
        async with asyncio.timeout(COMPLETION_SECONDS), connect(given["kubeconfig"], given["context"]) as client:
            namespace = given["namespace"] or client.credentials.namespace
            found = [obj for kind in ("RayJob", "RayCluster") for obj in await client.list(RAY_KINDS[kind], namespace)]
        return [f"{obj['kind'].lower()}/{obj['metadata']['name']}" for obj in found]

    words = [f"{kind}/" for kind in KINDS]
    with contextlib.suppress(UserError, TimeoutError):
        words = asyncio.run(names())
    return [word for word in words if word.startswith(incomplete)]


def parse_target(words: list[str]) -> tuple[str, str]:
    """The kind and the name, either of which may be empty, from `KIND/NAME`, `KIND NAME`, `KIND` or `NAME`."""
    parts = [part for word in words for part in word.split("/")]
    if len(parts) > 2:
        raise UserError("name one workload, as rayjob/NAME or raycluster/NAME")
    first, name = (*parts, "", "")[:2]
    kind = KINDS.get(first.lower().removesuffix(".ray.io").removesuffix(".v1").removesuffix("s"), "")
    if not kind and len(parts) == 2:
        raise UserError(f"cannot explain a {first!r}: the kinds are {', '.join(KINDS)}")
    return (kind, name) if kind else ("", first)


def command(
    target: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KIND/NAME]", help="With none, list the workloads.", autocompletion=_complete),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's.")
    ] = None,
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="List every namespace.")] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Print each change, until the job ends.")] = False,
    output: options.Output = None,
    config: options.ConfigFile = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Say why a workload waits, and what to do about it."""
    kind, name = parse_target(target or [])
    if name and everywhere:
        raise UserError("a name cannot be looked up in all namespaces: pass -n in place of -A")

    import asyncio
    import dataclasses

    from rayop.cli.screen import Screen, print_data
    from rayop.diagnose.explain.tree import explain, find, workloads
    from rayop.diagnose.installed import every_plugin
    from rayop.diagnose.snapshot import WARNINGS, Snapshot, connect

    settings, screen = options.settings(config), Screen()
    plugins = every_plugin(settings)

    def show(found: list[Explanation], scope: str, again: bool) -> None:
        if again and output is not options.Format.JSON:
            screen.line("---" if output else "")
        if output:
            items = [dataclasses.asdict(each) for each in found]
            print_data(items[0] if name else {"items": items}, output)
        elif name:
            _show_one(screen, found[0])
        elif found:
            _show_list(screen, found, everywhere)
        else:
            Screen(stderr=True).line(f"No Ray workloads in {f'namespace {scope}' if scope else 'any namespace'}.")

    async def follow() -> None:
        async with connect(kubeconfig, context) as client:
            scope, shown = "" if everywhere else namespace or client.credentials.namespace, None
            while True:
                seen = await Snapshot(settings, plugins).take(client, scope, [WARNINGS])
                objects = [find(seen, kind, scope, name)] if name else workloads(seen)
                found = [explain(seen, obj) for obj in objects if name or kind in ("", obj["kind"])]
                if found != shown:
                    show(found, scope, again=shown is not None)
                if not watch or (name and found[0].finished):
                    return
                shown = found
                await asyncio.sleep(WATCH_SECONDS)

    asyncio.run(follow())


def _show_list(screen: Screen, found: list[Explanation], everywhere: bool) -> None:
    from rayop.kube.clock import duration

    rows = [
        (
            each.namespace,
            f"{each.kind.lower()}/{each.name}",
            (each.state, "yellow" if each.blocker else "red" if each.state == "Failed" else "green"),
            "-" if each.waited is None else duration(each.waited),
            " ".join(each.blocker.message.split()) if each.blocker else "-",
        )
        for each in found
    ]
    first = 0 if everywhere else 1
    screen.table(("NAMESPACE", "NAME", "STATE", "WAITED", "WHY")[first:], [row[first:] for row in rows])


def _show_one(screen: Screen, found: Explanation) -> None:
    from rayop.kube.clock import duration

    middle, last, trunk = screen.branches

    def draw(node: Node, lead: str, margin: str) -> None:
        mark = "  <-- blocked here" * node.blocks
        screen.line((lead, "dim"), (node.text + mark, "bold red" if node.blocks else "" if lead else "bold"))
        for child in node.children:
            final = child is node.children[-1]
            draw(child, margin + (last if final else middle), margin + ("   " if final else trunk))

    draw(found.tree, "", "")
    screen.line()
    if blocker := found.blocker:
        first, *rest = blocker.message.splitlines() or [""]
        screen.line((f"Waiting for {duration(found.waited or 0)}: ", "bold yellow"), first)
        for line in (*rest, *blocker.details):
            screen.line("  ", line)
        if blocker.advice:
            screen.line(("What to do: ", "bold"), blocker.advice)
    else:
        screen.line(("It has ended." if found.finished else "Nothing blocks it.", "bold"))
        for line in found.outcome.splitlines():
            screen.line("  ", line)
    if found.unreadable:
        screen.line((f"You may not list {', '.join(found.unreadable)} here, so this is not the whole picture.", "dim"))
