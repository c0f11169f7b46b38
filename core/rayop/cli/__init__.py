"""The `rayop` command, one module a command. Each imports what is heavy only when it runs, to keep `--help` quick."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

import typer

from rayop.errors import UserError
from rayop.wording import printable

COMMANDS = ("run", "plan", "explain", "logs", "top", "usage", "doctor", "plugins", "manifests", "new_plugin")
"""Each is the function `command` of the module of that name."""


def build(completion: bool = True) -> typer.Typer:
    from rayop.cli import local

    app = _app(COMMANDS, completion)
    app.add_typer(local.app, name="local")
    return app


def _app(commands: Iterable[str], completion: bool) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=completion,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(invoke_without_command=True)
    def root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """A Kubernetes operator for Ray whose batch schedulers are plugins."""
        if version:
            print("rayop", importlib.import_module("importlib.metadata").version("rayop"))
            raise typer.Exit

    for name in commands:
        module = importlib.import_module(f"rayop.cli.{name}")
        app.command(name.replace("_", "-"), context_settings=getattr(module, "CONTEXT", None))(module.command)
    return app


def main() -> None:
    from rayop.cli.run import go_style

    arguments = sys.argv[1:]
    program = "kubectl rayop" if Path(sys.argv[0]).stem == "kubectl-rayop" else "rayop"
    if arguments[:1] == ["run"]:  # the operator would keep the other commands in memory for as long as it runs
        arguments = ["run", *go_style(arguments[1:])]
        app = _app(["run"], completion=False)
    else:
        app = build(completion=program == "rayop")
    try:
        app(arguments, prog_name=program)
    except UserError as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(1)
