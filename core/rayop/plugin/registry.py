"""Finds installed plugins by their entry points, and imports only those that are active."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from importlib_metadata import EntryPoint, entry_points

from rayop.config.settings import Config, near
from rayop.errors import UserError
from rayop.plugin.plugin import Guard, Plugin, PluginError, unguarded

NO_PLUGIN = ("", "default", "default-scheduler")
"""The names that select Kubernetes' own scheduler."""
LEGACY_SWITCH_GROUP = "rayop.enable_batch_scheduler"
"""The entry-point group of the plugin that KubeRay's older setting `enableBatchScheduler` selects."""


def installed() -> dict[str, EntryPoint]:
    """The plugins' entry points by name. Raises UserError if two distributions use one name."""
    found: dict[str, EntryPoint] = {}
    for point in entry_points(group="rayop"):
        if point.name in found:
            first, second = sorted([distribution(found[point.name]), distribution(point)])
            raise UserError(f"both {first} and {second} provide a plugin named {point.name}: uninstall one of them")
        found[point.name] = point
    return found


def distribution(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.value


@dataclass
class Plugins:
    """The active plugins. Iterating gives those that loaded."""

    edit: list[str] = field(default_factory=list)
    admissions: list[str] = field(default_factory=list)
    """In calling order, as `edit` is."""
    default: str = ""
    """The placement plugin of a workload whose labels name none."""
    enabled: list[str] = field(default_factory=list)
    """The placement plugins that a new workload may use."""
    observers: list[str] = field(default_factory=list)
    loaded: dict[str, Plugin] = field(default_factory=dict)
    broken: dict[str, PluginError] = field(default_factory=dict)
    """Those that failed to load. They hold their own workloads and no others."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Each entry point's name, to the name that its plugin declares."""

    @staticmethod
    def of(*plugins: Plugin) -> Plugins:
        """These plugins in this order, with the first placement plugin as the default."""

        def named(role: str) -> list[str]:
            return [plugin.name for plugin in plugins if plugin.declaration.role == role]

        names = [plugin.name for plugin in plugins]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UserError(f"two plugins declare the name {repeated[0]!r}")
        placement = named("placement")
        return Plugins(
            edit=named("edit"),
            admissions=named("admission"),
            default=placement[0] if placement else "",
            enabled=placement,
            observers=named("observer"),
            loaded={plugin.name: plugin for plugin in plugins},
        )

    @property
    def active(self) -> list[str]:
        """All that a new workload may use, in calling order."""
        return [*self.edit, *self.admissions, *self.enabled, *self.observers]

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
        # Entry points to one module are names for one plugin, and its settings may stand under any of them.
        all_names = [other for other, point in points.items() if point.value == points[name].value]
        settings = {key: value for other in all_names for key, value in config.plugins.get(other, {}).items()}
        try:
            plugin = Plugin(_import(points[name], guard), settings, guard)
            if plugin.name not in all_names:
                raise PluginError(name, f"it declares the name {plugin.name!r}, which is not its entry point's")
            name = plugin.name
            self.loaded[name] = plugin
        except PluginError as error:
            self.broken[name] = error
        self.aliases |= dict.fromkeys(all_names, name)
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
    """Load the plugins that the config names.

    Raises UserError for a name that is not installed, a plugin in the wrong role, or wrong settings."""
    plugins = Plugins()
    default = _legacy_default() if config.enable_batch_scheduler else config.batch_scheduler

    def load(name: str, config_key: str, role: str) -> str:
        if name in NO_PLUGIN:
            return ""
        try:
            name = plugins.load(name, config, guard)
        except UserError as error:
            raise UserError(f"{config_key}: {error}") from None
        if name in plugins.loaded:
            _check_role(plugins[name], config_key, role)
        return name

    def load_all(names: Iterable[str], config_key: str, role: str) -> list[str]:
        return [name for name in dict.fromkeys(load(name, config_key, role) for name in names) if name]

    plugins.edit = load_all(config.edit, config_key="edit", role="edit")
    plugins.admissions = load_all(config.admission, config_key="admission", role="admission")
    plugins.default = load(default, config_key="batchScheduler", role="placement")
    others = load_all(config.also_enabled, config_key="alsoEnabled", role="placement")
    plugins.enabled = [name for name in dict.fromkeys([plugins.default, *others]) if name]
    plugins.observers = load_all(config.observers, config_key="observers", role="observer")
    _check_settings_sections(config)
    return plugins


def _legacy_default() -> str:
    for point in entry_points(group=LEGACY_SWITCH_GROUP):
        return str(point.name)
    raise UserError("enableBatchScheduler is set, but its plugin is not installed: set batchScheduler instead")


def _check_role(plugin: Plugin, config_key: str, expected: str) -> None:
    role = plugin.declaration.role
    if role != expected:
        right_key = {"placement": "batchScheduler", "observer": "observers"}.get(role, role)
        raise UserError(f"{config_key}: {plugin.name} is for {role}, not {expected}: name it under {right_key}")


def _check_settings_sections(config: Config) -> None:
    if not config.plugins:
        return
    points = installed()
    if unknown := sorted(config.plugins.keys() - points.keys()):
        raise UserError(f"plugins.{unknown[0]}: no plugin of that name is installed{near(unknown[0], points)}")
