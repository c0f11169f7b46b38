"""Turns a plugin's intents into writes. It can touch only the kinds that it declared, and its workload's objects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rayop.api import names
from rayop.cache.tables import is_plugins_orphan
from rayop.kube.clock import duration, epoch
from rayop.kube.kinds import Kind, Obj, controller, deleting, dig, version
from rayop.plugin.answers import Ensure, Intent, Keep, PatchStatus, Release, Replace
from rayop.plugin.plugin import Plugin, PluginError
from rayop.reconcile.ensure import Desired, ensure
from rayop.reconcile.plan import Event, Ref, Write, adopt, patch, remove
from rayop.reconcile.world import World


class PlannedWrites(NamedTuple):
    writes: list[Write]
    blocker: str
    """Why an object that should exist cannot be made yet. Empty if all can."""


class PluginObjects:
    """One plugin's objects for one workload, whoever made them."""

    def __init__(self, world: World, plugin: Plugin, owner: Obj, owners: Sequence[str], placed: float | None) -> None:
        """`owners` are the UIDs that may control the objects, and `placed` is when the gang got its nodes."""
        self.plugin = plugin
        self._world = world
        self._owner = owner
        self._owners = owners
        self._placed = placed
        self._namespace = owner["metadata"]["namespace"]
        self.existing = [
            (kind, obj)
            for kind in plugin.declaration.owns
            for uid in owners
            for obj in world.read.owned(kind, self._namespace, uid)
        ]

    @property
    def managed(self) -> list[Obj]:
        """Those that rayop must release. An admission scheduler looks after the ones that it made itself."""
        if self.plugin.declaration.role == "placement":
            return [obj for _, obj in self.existing]
        return [obj for _, obj in self.existing if self._made_by_plugin(obj)]

    def orphans(self) -> list[tuple[Kind, Obj]]:
        """The objects in the namespace that this plugin made, and that have lost their owner."""
        return [
            (kind, obj)
            for kind in self.plugin.declaration.owns
            for obj in self._world.read.orphans(kind, self._namespace)
            if self._made_by_plugin(obj)
        ]

    def adoption(self, kind: Kind, obj: Obj) -> Write:
        """Its annotation makes `View.name_for` keep the object's name, by which running pods know their gang."""
        name = obj["metadata"]["name"]
        done = Event(Ref.to(self._owner), "AdoptedGang", f"Adopted {kind.name} {name}, which had no owner")
        return adopt(kind, name, version(obj), self._owner, {names.ADOPTED: "true"}, plugin=self.plugin.name, done=done)

    def default_intents(self, over: bool) -> list[Intent]:
        """Keep the objects until the last pod is gone, then release them."""
        return [Release(obj) if over else Keep(obj) for obj in self.managed]

    def writes_for(self, intents: Sequence[Intent], keep_existing: bool = False) -> PlannedWrites:
        """An object that the plugin made and no intent names is deleted. Raises PluginError for a forbidden intent.

        With `keep_existing`, what exists is neither updated nor deleted, unless an intent releases it."""
        writes: list[Write] = []
        named: set[tuple[Kind, str]] = set()
        blocker = ""
        for intent in intents:
            kind, name = self._kind_and_name(intent.obj)
            named.add((kind, name))
            existing = self._world.read.get(kind, self._namespace, name)
            if existing and is_plugins_orphan(existing) and self._made_by_plugin(existing):
                writes.append(self.adoption(kind, existing))
                blocker = f"adopting {kind.name} {name}"
                continue
            if existing and controller(existing).get("uid") not in self._owners:
                blocker = f"{kind.name} {name} belongs to someone else, so plugin {self.plugin.name} cannot use it"
                continue
            if existing and isinstance(intent, Ensure | Replace):
                if deleting(existing):
                    blocker = f"waiting for the last {kind.name} {name} to be deleted"
                if keep_existing:
                    continue
            if write := self._write_for(intent, kind, existing):
                writes.append(write)
        if not keep_existing:
            writes += self._release_unnamed(named)
        return PlannedWrites(writes, blocker)

    def _release_unnamed(self, named: set[tuple[Kind, str]]) -> Iterator[Write]:
        for kind, obj in self.existing:
            if (kind, obj["metadata"]["name"]) not in named and self._made_by_plugin(obj) and not deleting(obj):
                yield self._release(kind, obj)

    def _made_by_plugin(self, obj: Obj) -> bool:
        return bool(dig(obj, "metadata.labels", {}).get(names.PLUGIN) == self.plugin.name)

    def _bad_answer(self, what: str) -> PluginError:
        return PluginError(self.plugin.name, f"it answered with {what}")

    def _kind_and_name(self, obj: Mapping[str, Any]) -> tuple[Kind, str]:
        name = dig(obj, "metadata.name")
        if not isinstance(name, str) or not name:
            raise self._bad_answer("an object that has no metadata.name")
        api_version, kind_name = obj.get("apiVersion"), obj.get("kind")
        declared = self.plugin.declaration.owns
        kind = next((kind for kind in declared if kind.name == kind_name and api_version in kind.api_versions), None)
        if kind is None:
            raise self._bad_answer(f"a {api_version} {kind_name}, a kind that it did not declare in `owns`")
        if kind in self.plugin.declaration.optional and self._world.read.is_absent(kind):
            raise self._bad_answer(f"a {kind.name}, a kind that this cluster lacks: ask `view.knows` first")
        namespace = dig(obj, "metadata.namespace", self._namespace)
        if namespace != self._namespace:
            raise self._bad_answer(f"an object in namespace {namespace}, not the workload's")
        return kind, name

    def _write_for(self, intent: Intent, kind: Kind, existing: Obj | None) -> Write | None:
        if isinstance(intent, Ensure | Replace):
            slot = self.plugin.name, kind.name, intent.obj["metadata"]["name"]
            desired = self._world.memo(slot, intent.obj, lambda: self._desired(kind, intent.obj))
            return ensure(desired, existing, self._owner, replace=isinstance(intent, Replace), plugin=self.plugin.name)
        if existing is None or deleting(existing):
            return None
        if isinstance(intent, PatchStatus):
            return self._patch_status(kind, existing, intent.status)
        if isinstance(intent, Release):
            return self._release(kind, existing, intent.note)
        return None

    def _desired(self, kind: Kind, obj: Mapping[str, Any]) -> Desired:
        """The object with the plugin's label. Of its metadata, a plugin sets only the name, labels and annotations."""
        given = obj["metadata"]
        labels, annotations = given.get("labels") or {}, given.get("annotations") or {}
        if not isinstance(labels, dict) or not isinstance(annotations, dict):
            raise PluginError(self.plugin.name, "an object's labels and annotations must be dicts")
        meta = {"name": given["name"], "labels": {**labels, names.PLUGIN: self.plugin.name}}
        if annotations:
            meta["annotations"] = annotations
        desired = {key: value for key, value in obj.items() if key != "status"}
        desired["metadata"] = meta
        if not kind.selects(desired):
            raise self._bad_answer(f"a {kind.name} that its declared selector does not match")
        return Desired.of(kind, desired)

    def _patch_status(self, kind: Kind, existing: Obj, status: Mapping[str, Any]) -> Write | None:
        if not self.plugin.declaration.patches_status:
            raise self._bad_answer("PatchStatus, and did not declare `patches_status`")
        current = dig(existing, "status", {})
        if all(current.get(key) == value for key, value in status.items()):
            return None
        return patch(kind, existing, {"status": dict(status)}, self._owner, plugin=self.plugin.name)

    def _release(self, kind: Kind, obj: Obj, note: str = "") -> Write:
        created = epoch(obj["metadata"].get("creationTimestamp"))
        if self._placed:
            details = f"waited {duration(self._placed - created)}"
        else:
            details = f"waited {duration(self._world.now - created)} and was not placed"
        if note:
            details = f"{note}; {details}"
        message = f"Released {kind.name} {obj['metadata']['name']}: {details}"
        done = Event(Ref.to(self._owner), "BatchSchedulerCleanedUp", message)
        return remove(kind, obj, self._owner, plugin=self.plugin.name, done=done)
