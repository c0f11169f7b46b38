"""Finds installed plugins by their entry points, and imports only those that are active."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points

from rayop.config.settings import Config, near
from rayop.errors import UserError
from rayop.scheduling.plugin import Guard, Plugin, PluginError, unguarded

NO_PLUGIN = ("", "default", "default-scheduler")
LEGACY_CHOICE = "rayop.enable_batch_scheduler"
"""The entry-point group of the plugin that KubeRay's older switch means."""


def installed() -> dict[str, EntryPoint]:
    found: dict[str, EntryPoint] = {}
    for point in entry_points(group="rayop"):
        if (other := found.setdefault(point.name, point)) is not point:
            first, second = sorted(distribution(each) for each in (other, point))
            raise UserError(f"both {first} and {second} provide a plugin named {point.name}: uninstall one of them")
    return found


def distribution(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.value


@dataclass
class Plugins:
    """The active plugins. Iterating gives those that loaded."""

    admission: str = ""
    default: str = ""
    enabled: list[str] = field(default_factory=list)
    """The placement plugins that a new workload may use."""
    loaded: dict[str, Plugin] = field(default_factory=dict)
    broken: dict[str, PluginError] = field(default_factory=dict)
    """Those that failed to load. They hold their own workloads and no others."""
    aliases: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(*plugins: Plugin) -> Plugins:
        """These plugins, with the first placement plugin as the default."""
        by_role = {role: [p.name for p in plugins if p.declaration.role == role] for role in ("admission", "placement")}
        first = {role: next(iter(found), "") for role, found in by_role.items()}
        return Plugins(first["admission"], first["placement"], by_role["placement"], {p.name: p for p in plugins})

    def __iter__(self) -> Iterator[Plugin]:
        return iter(self.loaded.values())

    def __getitem__(self, name: str) -> Plugin:
        if plugin := self.loaded.get(name):
            return plugin
        if broken := self.broken.get(name):
            raise broken.with_traceback(None)
        raise PluginError(name, "this workload's pods were made with it, and it is not installed: install it again")

    def load(self, name: str, config: Config, guard: Guard = unguarded) -> str:
        """Import a plugin, and return the name that it goes by."""
        if name in self.aliases:
            return self.aliases[name]
        points = installed()
        if name not in points:
            have = f"the installed plugins are: {', '.join(sorted(points))}" if points else "no plugin is installed"
            raise UserError(f"there is no plugin named {name!r}{near(name, points)} ({have})")
        same = [other for other, point in points.items() if point.value == points[name].value]
        settings = {key: value for other in same for key, value in config.plugins.get(other, {}).items()}
        try:
            plugin = Plugin(_import(points[name], guard), settings, guard)
            if plugin.name not in same:
                raise PluginError(name, f"it declares the name {plugin.name!r}, which is not its entry point's")
            self.loaded[name := plugin.name] = plugin
        except PluginError as error:
            self.broken[name] = error
        self.aliases |= dict.fromkeys(same, name)
        return name

    def keep(self, names: Iterable[str], config: Config, guard: Guard = unguarded) -> None:
        """Also load plugins that are no longer enabled, for the workloads that still run under them."""
        for name in sorted(set(names) & installed().keys()):
            try:
                self.load(name, config, guard)
            except UserError as error:
                self.broken[name] = PluginError(name, str(error))


def _import(point: EntryPoint, guard: Guard) -> object:
    try:
        with guard(point.name, "import"):
            return point.load()
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(point.name, f"importing it failed: {type(error).__name__}: {error}") from error


def activate(config: Config, guard: Guard = unguarded) -> Plugins:
    """Raises UserError for a name that is not installed, a plugin in the wrong role, or wrong settings."""
    plugins, default = Plugins(), config.batch_scheduler
    if config.enable_batch_scheduler:
        default = next((point.name for point in entry_points(group=LEGACY_CHOICE)), "")
        if not default:
            raise UserError("enableBatchScheduler is set, but its plugin is not installed: set batchScheduler instead")

    def load(name: str, key: str, role: str) -> str:
        if name in NO_PLUGIN:
            return ""
        try:
            name = plugins.load(name, config, guard)
        except UserError as error:
            raise UserError(f"{key}: {error}") from None
        if name in plugins.loaded and (actual := plugins[name].declaration.role) != role:
            right = "admission" if actual == "admission" else "batchScheduler"
            raise UserError(f"{key}: {name} is for {actual}, not {role}: name it under {right}")
        return name

    plugins.admission = load(config.admission, "admission", "admission")
    plugins.default = load(default, "batchScheduler", "placement")
    others = [load(name, "alsoEnabled", "placement") for name in config.also_enabled]
    plugins.enabled = list(dict.fromkeys(filter(None, [plugins.default, *others])))
    if config.plugins and (unknown := sorted(config.plugins.keys() - (points := installed()).keys())):
        raise UserError(f"plugins.{unknown[0]}: no plugin of that name is installed{near(unknown[0], points)}")
    return plugins
