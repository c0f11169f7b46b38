"""One workload's plugins in the order in which they are called, and what their hooks are shown.

Nothing here changes the plan. `plugin_calls` takes a PluginChain, calls the hooks that decide, and returns a Gang."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from propcache.api import cached_property

from rayop.api import kinds, names
from rayop.cache.pod_index import PodIndex
from rayop.kube.clock import epoch
from rayop.kube.frozen import freeze
from rayop.kube.kinds import Obj, dig
from rayop.plugin.answers import Wait
from rayop.plugin.plugin import Plugin, PluginError
from rayop.plugin.view import View
from rayop.plugin.workload import PodSet, Workload
from rayop.reconcile.plan import Planner
from rayop.reconcile.traits import ClusterTraits
from rayop.reconcile.world import World
from rayop.sharing.grants import Contender
from rayop.workload.admit.intents import PluginObjects
from rayop.workload.record import Record


class FailedExplanation(Wait):
    """Stands in for the answer of an `explain_wait` hook that failed. Its message is the error."""


@dataclasses.dataclass(frozen=True)
class PluginChain:
    world: World
    plan: Planner
    owner: Obj
    """The RayJob or standalone RayCluster."""
    record: Record
    describe: Callable[[], Workload]
    """Renders the pod sets, so it is called only if a plugin or a pod needs them."""
    owners: Sequence[str]
    """The UIDs that may control a plugin's objects: the workload's, then its own cluster's."""
    pod_indexes: Sequence[PodIndex]
    selection_error: str = ""
    """Why the plugin that the workload's label names cannot be used. It holds the workload."""
    submitter_suspended: bool = False

    @cached_property
    def names(self) -> list[str]:
        """The plugins in calling order: edit, admission, placement."""
        return list(self.record.plugins)

    @cached_property
    def loaded(self) -> list[Plugin]:
        """The plugins in calling order, without any that failed to load."""
        loaded = self.world.plugins.loaded
        return [loaded[name] for name in self.names if name in loaded]

    @cached_property
    def sharing_plugins(self) -> list[Plugin]:
        return [plugin for plugin in self.loaded if plugin.declaration.shares_out]

    @cached_property
    def contender(self) -> Contender:
        return Contender(self.world.lines, self.world.read.topics, self.pod_indexes, self.record.grants)

    @property
    def namespace(self) -> str:
        return str(self.owner["metadata"]["namespace"])

    @cached_property
    def traits(self) -> ClusterTraits:
        return self.world.traits(dig(self.owner, "metadata.labels", {}))

    @cached_property
    def workload(self) -> Workload:
        """The workload as the first plugin sees it, before any plugin's edits or limits."""
        described = self.describe()
        counts = [self._count_pods(pod_set) for pod_set in described.pod_sets]
        priority = self.priority_of(described.pod_sets)
        priority_class = "" if self.missing_priority_class else self._priority_class

        def complete() -> Workload:
            pod_sets = zip(described.pod_sets, counts, strict=True)
            return dataclasses.replace(
                described,
                pod_sets=tuple(dataclasses.replace(pod_set, **counted) for pod_set, counted in pod_sets),
                elastic=described.elastic or described.autoscaling,
                created=epoch(self.owner["metadata"].get("creationTimestamp")),
                priority=priority,
                priority_class=priority_class,
            )

        return self.world.memo("workload", (described, counts, priority, priority_class), complete)

    def priority_of(self, pod_sets: Sequence[PodSet]) -> int:
        labelled = dig(self.owner, "metadata.labels", {}).get(names.PRIORITY_CLASS)
        of_head = pod_sets[0].template["spec"].get("priorityClassName") if pod_sets else None
        for name in filter(None, (labelled, of_head)):
            if priority_class := self.world.read.get(kinds.PRIORITY_CLASS, "", name):
                return int(priority_class.get("value", 0))
        return 0

    def _count_pods(self, pod_set: PodSet) -> Obj:
        """The fields of a PodSet that count its pods."""
        running_is_enough = self.traits.workers_need_only_run and pod_set.role == "worker"
        holding = placed = ready = 0
        for pod_index in self.pod_indexes:
            group = pod_index[pod_set.name]
            holding += group.holding
            placed += group.placed
            ready += group.running if running_is_enough else group.ready
        return {"holding": holding, "placed": placed, "ready": ready}

    @property
    def _priority_class(self) -> str:
        """What the workload's label names. Only a placement plugin applies it."""
        if not self.record.placement:
            return ""
        return str(dig(self.owner, "metadata.labels", {}).get(names.PRIORITY_CLASS) or "")

    @property
    def missing_priority_class(self) -> str:
        """The PriorityClass that the workload names, if it is known not to exist."""
        name, read = self._priority_class, self.world.read
        if not name or read.get(kinds.PRIORITY_CLASS, "", name) or read.unavailable(kinds.PRIORITY_CLASS, ""):
            return ""
        return name

    @property
    def needs_finalizer(self) -> bool:
        """Whether garbage collection alone would free the workload's share too soon, or never."""
        if self.record.grants:
            return True
        return any("call_scheduler" in plugin.hooks or self._holds_admission(plugin) for plugin in self.loaded)

    @property
    def has_gang_objects(self) -> bool:
        """The garbage collector would delete those before the pods, and the scheduler would stop counting the pods."""
        return any(plugin.declaration.role == "placement" and plugin.declaration.owns for plugin in self.loaded)

    def _holds_admission(self, plugin: Plugin) -> bool:
        return plugin.declaration.role == "admission" and bool(self.objects_of(plugin).managed)

    def objects_of(self, plugin: Plugin) -> PluginObjects:
        return PluginObjects(self.world, plugin, self.owner, self.owners, self.record.placed)

    def view(self, plugin: Plugin, workload: Workload | None = None) -> View:
        """`workload` is the one that the hook is shown, if that has earlier plugins' edits."""
        errors = (failure.message for failure in self.world.failures if failure.write.plugin == plugin.name)
        return View(
            now=self.world.now,
            last_error=next(errors, ""),
            reply=self.world.replies.get(plugin.name),
            submitter_suspended=self.submitter_suspended,
            _reader=self.world.read,
            _declaration=plugin.declaration,
            _namespace=self.namespace,
            _owner=self.owner,
            _owners=self.owners,
            _pod_indexes=self.pod_indexes,
            _find_line=lambda: self.contender.line(plugin, workload or self.workload),
            _find_lines=lambda: self.contender.all_lines(plugin),
        )

    def waits(
        self, detailed: bool = False, only: str = "", workload: Workload | None = None
    ) -> Iterator[tuple[Plugin, Wait]]:
        """What each plugin says of the wait. `only` names a role; `workload` replaces the unedited one."""
        for plugin in self.loaded:
            if "explain_wait" not in plugin.hooks or (only and plugin.declaration.role != only):
                continue
            shown = workload or self.workload
            if plugin.declaration.role == "admission":
                shown = self._without_limits(shown)
            try:
                wait = plugin.ask("explain_wait", Wait, workload=shown, view=self.view(plugin), detailed=detailed)
            except PluginError as error:
                wait = FailedExplanation(message=str(error))
            if wait:
                yield plugin, wait

    def _without_limits(self, workload: Workload) -> Workload:
        """With the counts that are wanted, or a plugin's own limits would hide from it the wait that they cause."""
        pod_sets = tuple(
            dataclasses.replace(pod_set, count=wanted.count, minimum=wanted.minimum)
            for pod_set, wanted in zip(workload.pod_sets, self.workload.pod_sets, strict=True)
        )
        return dataclasses.replace(workload, pod_sets=pod_sets)


def identity(obj: Obj) -> Obj:
    """The fields of a Workload that come straight from the object."""
    meta = obj["metadata"]
    annotations = {key: text for key, text in dig(meta, "annotations", {}).items() if key not in names.OF_ONE_OBJECT}
    return {
        "kind": obj["kind"],
        **{key: meta[key] for key in ("namespace", "name", "uid")},
        "labels": freeze(dict(dig(meta, "labels", {}))),
        "annotations": freeze(annotations),
    }
