"""Asks a workload's plugins, admission first, and keeps the promise that no pod is made without its gang."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Literal

from rayop.api import kinds, names
from rayop.cache.pod_index import PodIndex
from rayop.kube.frozen import freeze
from rayop.kube.kinds import Obj, deleting, dig
from rayop.reconcile.intents import PluginObjects
from rayop.reconcile.plan import Call, Plan
from rayop.reconcile.record import Record
from rayop.reconcile.world import World
from rayop.scheduling.answers import ChildEdit, Decision, PodEdit, Verdict, Wait
from rayop.scheduling.edits import edit_child, edit_template
from rayop.scheduling.plugin import Plugin, PluginError
from rayop.scheduling.view import View
from rayop.scheduling.workload import Child, Ending, PodSet, Workload


@dataclasses.dataclass
class Gang:
    """Call `want` or `end` once in a pass. Then `verdict` says whether pods may be made."""

    world: World
    plan: Plan
    owner: Obj
    record: Record
    describe: Callable[[], Workload]
    """Called only if a plugin or a pod needs it."""
    owners: Sequence[str]
    pod_indexes: Sequence[PodIndex]
    unselectable: str = ""
    submitter_suspended: bool = False

    verdict: Verdict = Verdict.PROCEED
    reason: str = ""
    settled: bool = True
    """Nothing that the plugins asked for is still to be done."""
    keeps_objects: bool = False
    _editors: list[Plugin] = dataclasses.field(default_factory=list)

    @cached_property
    def workload(self) -> Workload:
        """As the last plugin to be asked saw it, with any limits applied."""
        workload, read = self.describe(), self.world.read
        if (name := workload.labels.get(names.PRIORITY_CLASS)) and self.record.placement:
            if read.get(kinds.PRIORITY_CLASS, "", name) or read.unavailable(kinds.PRIORITY_CLASS, ""):
                return dataclasses.replace(workload, priority_class=name)
            self.plan.warn(self.owner, "PriorityClassNotFound", f"PriorityClass {name} does not exist, and is left off")
        return workload

    @property
    def names(self) -> list[str]:
        return [name for name in (self.record.admission, self.record.placement) if name]

    @property
    def proceeds(self) -> bool:
        return self.verdict is Verdict.PROCEED

    @property
    def needs_finalizer(self) -> bool:
        """Whether garbage collection alone would free its share too soon, or never."""
        plugins = filter(None, map(self.world.plugins.loaded.get, self.names))
        return any("call_scheduler" in plugin.hooks or self._admitted_through(plugin) for plugin in plugins)

    def want(self, frozen: bool = False) -> None:
        """The workload wants pods."""
        if self.unselectable:
            self._stop(Verdict.HOLD, self.unselectable)
        for name in self.names:
            try:
                plugin = self._usable(name)
                if self.proceeds:
                    self._pass_on()
                    decision = plugin.ask("on_submission", Decision, workload=self.workload, view=self.view(plugin))
                    self._carry_out(plugin, self._plugin_objects(plugin), decision or Decision(), frozen=frozen)
                elif not any(self.pod_indexes):
                    self._end(plugin, Ending(how="suspended"))
            except PluginError as error:
                self._fail(error)
        self._sweep(everything=False)
        self._summarise()

    def end(self, ending: Ending) -> None:
        """The attempt is over. A plugin that fails here holds up nothing."""
        remaining: Counter[str] = Counter()
        for pod_index in self.pod_indexes:
            remaining.update({name: len(group) - group.finished for name, group in pod_index.groups.items()})
        ending = dataclasses.replace(ending, remaining=freeze(dict(+remaining)))
        for name in self.names:
            try:
                self._end(self.world.plugins[name], ending)
            except PluginError as error:
                self._fail(error, retry=not ending.over)
        self._sweep(everything=ending.over)
        self._summarise()

    def template(self, pod_set: PodSet) -> Obj | None:
        """The finished template; None if a plugin failed, which holds the workload."""
        try:
            template = dict(pod_set.template)
            for plugin in self._editors:
                template = self._edited(plugin, pod_set, template)
        except PluginError as error:
            self._fail(error)
            return None
        return template

    def child(self, role: Literal["cluster", "submitter", "cleanup"], obj: Obj) -> tuple[Obj, bool] | None:
        """The child with the plugins' edits, and whether its owner controls it; None if a plugin failed."""
        controlled = True
        try:
            for plugin in (self.world.plugins[name] for name in self.names):
                if "add_metadata_to_child" not in plugin.hooks:
                    continue
                meta = obj["metadata"]
                child = Child(
                    role=role,
                    name=meta["name"],
                    labels=freeze(meta["labels"]),
                    annotations=freeze(meta.get("annotations", {})),
                )
                if edit := plugin.ask(
                    "add_metadata_to_child", ChildEdit, workload=self.workload, child=child, view=self.view(plugin)
                ):
                    obj = _guarded(plugin, edit_child, obj, edit)
                    controlled = controlled and (edit.controlled or role != "cleanup")
        except PluginError as error:
            self._fail(error)
            return None
        return obj, controlled

    def waits(self, detailed: bool = False, only: str = "") -> Iterator[tuple[Plugin, Wait]]:
        """What each plugin (or only the one of that role) says of the wait."""
        for plugin in filter(None, map(self.world.plugins.loaded.get, self.names)):
            if "explain_wait" not in plugin.hooks or only not in ("", plugin.declaration.role):
                continue
            try:
                wait = plugin.ask(
                    "explain_wait", Wait, workload=self.workload, view=self.view(plugin), detailed=detailed
                )
            except PluginError as error:
                wait = Wait(message=str(error))
            if wait:
                yield plugin, wait

    def view(self, plugin: Plugin) -> View:
        return View(
            now=self.world.now,
            last_error=next((f.message for f in self.world.failures if f.write.plugin == plugin.name), ""),
            reply=self.world.replies.get(plugin.name),
            submitter_suspended=self.submitter_suspended,
            _reader=self.world.read,
            _declaration=plugin.declaration,
            _namespace=self.owner["metadata"]["namespace"],
            _owners=self.owners,
            _pod_indexes=self.pod_indexes,
        )

    def _usable(self, name: str) -> Plugin:
        plugin = self.world.plugins[name]
        for kind in plugin.declaration.owns:
            if why := self.world.read.unavailable(kind, self.owner["metadata"]["namespace"]):
                retired = name not in (self.world.plugins.admission, *self.world.plugins.enabled)
                hint = ". Keep it in the config file (alsoEnabled) until its workloads are gone" * retired
                raise PluginError(name, f"it cannot work: {why}{hint}", retry_after=3600)
        return plugin

    def _plugin_objects(self, plugin: Plugin) -> PluginObjects:
        return PluginObjects(self.world, plugin, self.owner, self.owners, self.record.placed)

    def _admitted_through(self, plugin: Plugin) -> bool:
        return plugin.declaration.role == "admission" and bool(self._plugin_objects(plugin).default(over=False))

    def _pass_on(self) -> None:
        """Before the next plugin is asked, put the last one's edits into the pod sets."""
        for plugin in self._editors:
            sets = [
                dataclasses.replace(s, template=freeze(self._edited(plugin, s, dict(s.template))))
                for s in self.workload.pod_sets
            ]
            self.workload = dataclasses.replace(self.workload, pod_sets=tuple(sets))
        self._editors = []

    def _edited(self, plugin: Plugin, pod_set: PodSet, template: Obj) -> Obj:
        edit = plugin.ask(
            "add_metadata_to_pod", PodEdit, workload=self.workload, pod_set=pod_set, view=self.view(plugin)
        )
        return _guarded(plugin, edit_template, template, edit) if edit else template

    def _end(self, plugin: Plugin, ending: Ending) -> None:
        plugin_objects = self._plugin_objects(plugin)
        if ending.over and not plugin_objects.objects and "call_scheduler" not in plugin.hooks:
            return
        fallback = Decision(intents=plugin_objects.default(ending.over))
        try:
            if ending.cluster_stays:
                self._pass_on()
            decision = plugin.ask(
                "on_terminal", Decision, workload=self.workload, ending=ending, view=self.view(plugin)
            )
            self._carry_out(plugin, plugin_objects, decision or fallback, binding=ending.cluster_stays)
        except PluginError:
            self._carry_out(plugin, plugin_objects, fallback, binding=False)
            raise
        # The next attempt must get new objects, not those that are on their way out.
        self.settled = self.settled and not any(deleting(obj) for _, obj in plugin_objects.objects)

    def _carry_out(
        self,
        plugin: Plugin,
        plugin_objects: PluginObjects,
        decision: Decision,
        binding: bool = True,
        frozen: bool = False,
    ) -> None:
        writes = plugin_objects.writes(decision.intents, frozen)
        if binding:
            self.plan.stage(*writes)
        else:  # pods mostly go within moments of each other, and then there is nothing left to resize
            self.plan.independent += (dataclasses.replace(w, max_delay=5) if w.verb == "patch" else w for w in writes)
        self._editors.append(plugin)
        self.keeps_objects = self.keeps_objects or bool(plugin_objects.objects)
        self.plan.summary.queue = decision.queue or self.plan.summary.queue
        reply = self.world.replies.get(plugin.name)
        if decision.request is not None and "call_scheduler" in plugin.hooks:
            self.plan.calls[plugin.name] = Call(decision.request, decision.recheck_after)
            self.settled = self.settled and bool(reply and reply.request == decision.request and not reply.error)
        self.settled = self.settled and not writes
        if decision.recheck_after:
            self.plan.wake(self.world.now + decision.recheck_after)
        for warning in decision.warnings:
            self.plan.warn(self.owner, "BatchSchedulerWarning", f"{plugin.name}: {warning}")
        if not binding:
            return
        if decision.verdict is not Verdict.PROCEED or plugin_objects.blocked:
            self._stop(
                Verdict.HOLD if decision.verdict is Verdict.PROCEED else decision.verdict,
                plugin_objects.blocked or decision.reason,
            )
        elif any(write.verb == "delete" for write in writes):
            self._stop(Verdict.HOLD, f"plugin {plugin.name} is replacing its objects")
        elif self.proceeds:
            self.reason = decision.reason or self.reason
        if (limits := decision.limits) is not None:
            sets = (_limited(pod_set, limits.get(pod_set.name, 0)) for pod_set in self.workload.pod_sets)
            self.workload = dataclasses.replace(self.workload, pod_sets=tuple(sets))

    def _sweep(self, everything: bool) -> None:
        """Release what other plugins hold for the workload: it changed plugins, or another operator leaked them."""
        for plugin in self.world.plugins:
            if plugin.name not in self.names and plugin.declaration.owns:
                plugin_objects = self._plugin_objects(plugin)
                self.plan.independent += plugin_objects.writes(plugin_objects.default(over=True) if everything else ())

    def _summarise(self) -> None:
        if self.names:
            self.plan.summary.plugin = self.names[-1] if self.proceeds or not self._editors else self._editors[-1].name
            if any(
                group.placed > group.finished for pod_index in self.pod_indexes for group in pod_index.groups.values()
            ):
                self.plan.summary.held = self.workload.requests

    def _stop(self, verdict: Verdict, reason: str) -> None:
        if self.proceeds:
            self.verdict, self.reason = verdict, reason
            if verdict is Verdict.EVICT:
                self.plan.warn(self.owner, "Evicted", reason)

    def _fail(self, error: PluginError, retry: bool = True) -> None:
        self._stop(Verdict.HOLD, str(error))
        self.plan.warn(self.owner, "BatchSchedulerFailed", str(error))
        if retry:
            self.plan.wake(self.world.now + error.retry_after)


def _limited(pod_set: PodSet, limit: int) -> PodSet:
    limit -= limit % pod_set.hosts
    return (
        pod_set
        if pod_set.count <= limit
        else dataclasses.replace(pod_set, count=limit, minimum=min(pod_set.minimum, limit))
    )


def _guarded(plugin: Plugin, apply: Callable[..., Obj], target: Obj, edit: object) -> Obj:
    try:
        return apply(target, edit)
    except ValueError as error:
        raise PluginError(plugin.name, str(error)) from None


def identity(obj: Obj) -> Obj:
    """The fields of a Workload that come straight from the object."""
    meta = obj["metadata"]
    annotations = {key: text for key, text in dig(meta, "annotations", {}).items() if key != names.RECORD}
    return {
        "kind": obj["kind"],
        **{key: meta[key] for key in ("namespace", "name", "uid")},
        "labels": freeze(dict(dig(meta, "labels", {}))),
        "annotations": freeze(annotations),
    }
