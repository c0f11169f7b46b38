"""Every installed plugin, active or not: a user's machine seldom knows which the operator has enabled."""

from __future__ import annotations

from dataclasses import dataclass, field

from rayop.config.settings import Config
from rayop.kube.kinds import Obj
from rayop.plugin.registry import Plugins, activate, installed


def every_plugin(config: Config) -> Plugins:
    plugins = Plugins()
    plugins.keep(installed(), config)
    plugins.enabled = [plugin.name for plugin in plugins if plugin.declaration.role == "placement"]
    return plugins


@dataclass
class Entry:
    name: str
    distribution: str
    version: str
    active: str
    """`default`, `enabled`, `admission`, `edit`, `observer`, or empty."""
    aliases: list[str]
    role: str = ""
    hooks: list[str] = field(default_factory=list)
    settings: Obj = field(default_factory=dict)
    """Each with its value and description."""
    error: str = ""
    warnings: list[str] = field(default_factory=list)


def inventory(config: Config) -> list[Entry]:
    active, everything, entry_points = activate(config), every_plugin(config), installed()
    uses = dict.fromkeys(active.enabled, "enabled") | {active.default: "default"}
    uses |= dict.fromkeys(active.admissions, "admission") | dict.fromkeys(active.edit, "edit")
    uses |= dict.fromkeys(active.observers, "observer")
    entries = []
    for name in sorted({*everything.loaded, *everything.broken}):
        aliases = sorted(alias for alias, target in everything.aliases.items() if target == name and alias != name)
        distribution = entry_points[name].dist
        entry = Entry(
            name,
            distribution.name if distribution else "",
            distribution.version if distribution else "",
            uses.get(name, ""),
            aliases,
        )
        if plugin := everything.loaded.get(name):
            values = plugin.settings.model_dump(mode="json")
            entry.role, entry.hooks = plugin.declaration.role, list(plugin.hooks)
            entry.warnings = plugin.warnings
            entry.settings = {
                setting.alias or key: {"value": values.get(key), "description": setting.description or ""}
                for key, setting in plugin.declaration.settings.model_fields.items()
            }
        else:
            entry.error = str(everything.broken[name])
        entries.append(entry)
    return entries
