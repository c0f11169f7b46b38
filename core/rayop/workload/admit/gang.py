"""What a workload's plugins decided in one pass.

Whatever makes a pod takes a Gang, and only `plugin_calls` returns one. So no pod is made without asking the plugins."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rayop.plugin.answers import Verdict, Wait
from rayop.plugin.plugin import Plugin
from rayop.plugin.workload import Ending, Workload
from rayop.reconcile.plan import DryRun, Write
from rayop.sharing.grants import Share
from rayop.workload.admit.plugin_chain import PluginChain


class Gang(NamedTuple):
    chain: PluginChain
    verdict: Verdict = Verdict.PROCEED
    """The first verdict in the chain that was not to proceed, if there was one."""
    reason: str = ""
    holder: str = ""
    """The plugin whose verdict that was."""
    settled: bool = True
    """Nothing that the plugins asked for is still to be done."""
    released: tuple[str, ...] = ()
    """Of a finished job's plugins that have `call_scheduler`, those with nothing more to do."""
    release_error: str = ""
    """Why a request that a plugin made to give its share back has failed."""
    keeps_objects: bool = False
    """A plugin has objects for the workload."""
    revised: Workload | None = None
    """The workload, if a plugin's edits or limits have been applied to it."""
    pending_editors: tuple[Plugin, ...] = ()
    """The plugins whose pod edits are due, and not yet in the workload's templates."""
    dry_runs: Mapping[str, DryRun] | None = None
    """Those that the workload's sizes rely on, by pod set. None until it has been sized for an admission plugin."""
    stages: tuple[Sequence[Write], ...] = ()
    """The writes that pods depend on, one plugin's after another's."""
    releases: tuple[Write, ...] = ()
    """The writes that nothing waits for."""
    shares: Mapping[str, Share] = {}
    """With each plugin that shares something out."""
    queue: str = ""
    failed_plugin: str = ""
    asked: bool = True
    ending: Ending | None = None
    """What the plugins were told, if not that the workload wants pods."""

    @property
    def proceeds(self) -> bool:
        return self.verdict is Verdict.PROCEED

    @property
    def workload(self) -> Workload:
        """The workload as the last plugin saw it, with that plugin's limits applied."""
        return self.revised or self.chain.workload

    def waits(self, detailed: bool = False, only: str = "") -> Iterator[tuple[Plugin, Wait]]:
        """What each plugin says of the wait. `only` names a role."""
        return self.chain.waits(detailed, only, self.revised)
