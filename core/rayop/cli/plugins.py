"""`rayop plugins`: what is installed here, and what a config makes active."""

from __future__ import annotations

from rayop.cli import options


def command(
    config: options.ConfigFile = None,
    batch_scheduler: options.BatchScheduler = None,
    admission: options.Admission = None,
    edit: options.Edit = None,
    output: options.Output = None,
) -> None:
    """List the installed plugins, with their hooks and settings."""
    import dataclasses
    import json

    from rayop.cli.screen import Screen, print_data
    from rayop.diagnose.installed import inventory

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
