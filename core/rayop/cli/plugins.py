"""`rayop plugins`: what is installed here, and what a config makes active, or one plugin's Helm values."""

from __future__ import annotations

from typing import Annotated

import typer

from rayop.cli import options
from rayop.errors import UserError


def command(
    config: options.ConfigFile = None,
    batch_scheduler: options.BatchScheduler = None,
    admission: options.Admission = None,
    edit: options.Edit = None,
    output: options.Output = None,
    values: Annotated[
        str, typer.Option(metavar="NAME", help="Print the Helm values that install this plugin, with its RBAC.")
    ] = "",
    pip: Annotated[
        str, typer.Option(metavar="REQUIREMENT", help="With --values: its source. Default: its name and version.")
    ] = "",
    image: Annotated[str, typer.Option(metavar="NAME", help="With --values: an image that holds its wheels.")] = "",
) -> None:
    """List the installed plugins, with their hooks and settings."""
    import dataclasses
    import json

    from rayop.cli.screen import Screen, print_data
    from rayop.diagnose.installed import inventory

    if (pip and image) or ((pip or image) and not values):
        raise UserError("--pip and --image say where the plugin of --values comes from: give --values and one of them")
    if values:
        return _print_values(values, pip, image, output)
    entries, screen = inventory(options.settings(config, batch_scheduler, admission, edit)), Screen()
    if output:
        return print_data({"items": [dataclasses.asdict(entry) for entry in entries]}, output)
    if not entries:
        return screen.line("No plugin is installed. `pip install 'rayop[all]'` adds those that come with rayop.")
    rows = [
        (entry.name, entry.distribution, entry.version, entry.role or ("broken", "red"), (entry.active or "-", "green"))
        for entry in entries
    ]
    screen.table(("NAME", "DISTRIBUTION", "VERSION", "ROLE", "ACTIVE"), rows)
    for entry in entries:
        screen.line()
        screen.line((entry.name, "bold"), f" (also {', '.join(entry.aliases)})" if entry.aliases else "")
        screen.line("  ", (entry.error, "red") if entry.error else f"hooks: {', '.join(entry.hooks)}")
        for warning in entry.warnings:
            screen.line("  ", (f"warning: {warning}", "yellow"))
        for key, setting in entry.settings.items():
            about = " ".join(setting["description"].split())
            screen.line(f"  {key}: {json.dumps(setting['value'])}", (f"  # {about}" if about else "", "dim"))
    return None


def _print_values(name: str, requirement: str, image: str, output: options.Format | None) -> None:
    from rayop.cli.screen import print_data
    from rayop.config.secret_settings import FORM, secret_keys
    from rayop.deploy.manifests import dump
    from rayop.deploy.plugin_values import ROLE_KEYS, declaration_of, required_settings, values

    printed, declaration = values(name, requirement, image), declaration_of(name)
    if output is options.Format.JSON:
        print_data(printed, output)
        return
    secrets = printed.get("plugins", {}).get(declaration.name, {})
    for key in required_settings(declaration):
        if key in secrets:
            print(f"# Put the key {key} in the Secret {secrets[key]['secretKeyRef']['name']}, beside the operator.")
        else:
            print(f"# Set plugins.{declaration.name}.{key}, which has no default.")
    for key in secret_keys(declaration.settings):
        if key not in secrets:
            print(f"# plugins.{declaration.name}.{key} is a secret. To set it, write {FORM}.")
    if key := ROLE_KEYS.get(declaration.role, ""):
        print(f"# Helm replaces a list whole, so add the plugins that `{key}` already has.")
    print(dump([printed]), end="")
