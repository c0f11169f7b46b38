"""Turns a plugin's intents into writes. It can touch only the kinds that it declared, and its workload's objects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rayop.api import names
from rayop.kube.clock import duration, epoch
from rayop.kube.kinds import Kind, Obj, controller, deleting, dig
from rayop.reconcile.ensure import Wanted, ensure
from rayop.reconcile.plan import Event, Ref, Write, patch, remove
from rayop.reconcile.world import World
from rayop.scheduling.answers import Ensure, Intent, Keep, PatchStatus, Release, Replace
from rayop.scheduling.plugin import Plugin, PluginError


class PluginObjects:
    """One plugin's objects for one workload."""

    def __init__(self, world: World, plugin: Plugin, owner: Obj, owners: Sequence[str], placed: float | None) -> None:
        self._world, self.plugin, self._owner, self._owners, self._placed = world, plugin, owner, owners, placed
        self._namespace = owner["metadata"]["namespace"]
        self.objects = [
            (kind, obj)
            for kind in plugin.declaration.owns
            for uid in owners
            for obj in world.read.owned(kind, self._namespace, uid)
        ]
        self.blocked = ""
        """Why an object that should exist cannot be made yet."""

    def default(self, over: bool) -> list[Intent]:
        """Keep until the last pod is gone. An admission scheduler may make objects of its own for a workload."""
        mine = [obj for _, obj in self.objects if self._made(obj) or self.plugin.declaration.role == "placement"]
        return [Release(obj) if over else Keep(obj) for obj in mine]

    def writes(self, intents: Sequence[Intent], frozen: bool = False) -> list[Write]:
        """With `frozen`, what exists is neither resized nor dropped: the spec that it would follow is invalid."""
        found, named = [], set()
        for intent in intents:
            kind, name = self._address(intent.obj)
            named.add((kind, name))
            existing = self._world.read.get(kind, self._namespace, name)
            if existing and controller(existing).get("uid") not in self._owners:
                self.blocked = f"{kind.name} {name} belongs to someone else, so plugin {self.plugin.name} cannot use it"
            elif write := self._write(intent, kind, existing, frozen):
                found.append(write)
        return found + ([] if frozen else list(self._unnamed(named)))

    def _unnamed(self, named: set[tuple[Kind, str]]) -> Iterator[Write]:
        for kind, obj in self.objects:
            if (kind, obj["metadata"]["name"]) not in named and self._made(obj) and not deleting(obj):
                yield self._release(kind, obj, "")

    def _made(self, obj: Obj) -> bool:
        return bool(dig(obj, "metadata.labels", {}).get(names.PLUGIN) == self.plugin.name)

    def _address(self, obj: Mapping[str, Any]) -> tuple[Kind, str]:
        plugin, name = self.plugin.name, dig(obj, "metadata.name")
        if not isinstance(name, str) or not name:
            raise PluginError(plugin, "it answered with an object that has no metadata.name")
        claimed = (obj.get("apiVersion"), obj.get("kind"))
        kind = next((kind for kind in self.plugin.declaration.owns if (kind.api_version, kind.name) == claimed), None)
        if kind is None:
            raise PluginError(
                plugin, f"it answered with a {claimed[0]} {claimed[1]}, a kind that it did not declare in `owns`"
            )
        if (namespace := dig(obj, "metadata.namespace", self._namespace)) != self._namespace:
            raise PluginError(plugin, f"it answered with an object in namespace {namespace}, not the workload's")
        return kind, name

    def _write(self, intent: Intent, kind: Kind, existing: Obj | None, frozen: bool) -> Write | None:
        plugin = self.plugin.name
        if isinstance(intent, Ensure | Replace):
            if existing and deleting(existing):
                self.blocked = f"waiting for the last {kind.name} {existing['metadata']['name']} to be deleted"
            if existing and frozen:
                return None
            return ensure(
                self._wanted(kind, intent.obj), existing, self._owner, isinstance(intent, Replace), plugin=plugin
            )
        if existing is None or deleting(existing):
            return None
        if isinstance(intent, PatchStatus):
            if not self.plugin.declaration.patches_status:
                raise PluginError(plugin, "it answered with PatchStatus, and did not declare `patches_status`")
            if any(dig(existing, "status", {}).get(key) != value for key, value in intent.status.items()):
                return patch(kind, existing, {"status": dict(intent.status)}, self._owner, plugin=plugin)
        return self._release(kind, existing, intent.note) if isinstance(intent, Release) else None

    def _wanted(self, kind: Kind, obj: Mapping[str, Any]) -> Wanted:
        given = obj["metadata"]
        if not all(isinstance(given.get(key) or {}, dict) for key in ("labels", "annotations")):
            raise PluginError(self.plugin.name, "an object's labels and annotations must be dicts")
        meta = {"name": given["name"], "labels": {**(given.get("labels") or {}), names.PLUGIN: self.plugin.name}}
        meta |= {key: given[key] for key in ("annotations",) if given.get(key)}
        wanted = {**{key: value for key, value in obj.items() if key != "status"}, "metadata": meta}
        if not kind.selects(wanted):
            raise PluginError(
                self.plugin.name, f"it answered with a {kind.name} that its declared selector does not match"
            )
        return Wanted.of(kind, wanted)

    def _release(self, kind: Kind, obj: Obj, note: str) -> Write:
        name, made = obj["metadata"]["name"], epoch(obj["metadata"].get("creationTimestamp"))
        wait = f"waited {duration((self._placed or self._world.now) - made)}" + (
            "" if self._placed else " and was not placed"
        )
        message = f"Released {kind.name} {name}: {f'{note}; ' if note else ''}{wait}"
        done = Event(Ref.to(self._owner), "BatchSchedulerCleanedUp", message)
        return remove(kind, obj, self._owner, plugin=self.plugin.name, done=done)
