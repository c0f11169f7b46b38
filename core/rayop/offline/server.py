"""An API server in memory: versions, preconditions, finalizers and watches, but no schemas, defaults or controllers."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from rayop.cache.store import name_of
from rayop.kube.clock import timestamp
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind, Obj, controller, deleting, dig
from rayop.kube.runtime import Runtime

Address = tuple[str, str, str, str]
"""apiVersion, kind, namespace and name."""
FOREGROUND = "foregroundDeletion"
"""The finalizer that keeps an object until the garbage collector has deleted its children."""
DEFAULT_GRACE_SECONDS = 30


def address(obj: Mapping[str, Any]) -> Address:
    return obj["apiVersion"], obj["kind"], *name_of(obj)


def over_the_wire(obj: Mapping[str, Any]) -> Obj:
    """A copy that shares nothing with `obj`."""
    copy: Obj = orjson.loads(orjson.dumps(obj))
    return copy


def merge(target: Any, changes: Any) -> Any:
    """A JSON merge patch. It changes neither argument."""
    if not isinstance(changes, dict):
        return changes
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


class ApiServer:
    """`create`, `patch` and `delete` raise ApiError where a real server would refuse. `put` and `remove` just happen.

    Every write makes a new version, even one that changes nothing, so that needless writes show."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.objects: dict[Address, Obj] = {}
        """Everything, in the order in which it was made. A change replaces an object, and never alters it."""
        self.version = 0
        self.webhooks: list[Callable[[Obj], Obj]] = []
        """Each is given what `create` is about to store. It returns what to store instead, or raises ApiError."""
        self.watchers: list[Callable[[Obj, bool], None]] = []
        """Each is given every new state of every object, and whether the object is gone."""

    @property
    def now(self) -> float:
        return self._runtime.now()

    def all(self, kind: Kind | str) -> list[Obj]:
        """By Kind, or by a kind's name such as `Pod`. Oldest first."""
        if isinstance(kind, str):
            return [obj for obj in self.objects.values() if obj["kind"] == kind]
        of_kind = (obj for at, obj in self.objects.items() if at[:2] == (kind.api_version, kind.name))
        return [obj for obj in of_kind if kind.selects(obj)]

    def children(self, parent: Obj, kind: str) -> list[Obj]:
        return [obj for obj in self.all(kind) if controller(obj).get("uid") == parent["metadata"]["uid"]]

    def dry_run(self, obj: Obj) -> Obj:
        """What `create` would store."""
        for webhook in self.webhooks:
            obj = webhook(obj)
        return obj

    def create(self, obj: Obj) -> Obj:
        obj = self.dry_run(obj)
        if address(obj) in self.objects:
            raise ApiError(409, f"{obj['kind']} {obj['metadata']['name']} already exists", "AlreadyExists")
        return self.put(obj)

    def patch(self, at: Address, changes: Mapping[str, Any]) -> Obj:
        """A merge patch, status included. A UID or a resourceVersion in it is a precondition."""
        return self.put(merge(self._current(at, changes.get("metadata") or {}), dict(changes)))

    def delete(self, at: Address, preconditions: Mapping[str, str] | None = None, foreground: bool = False) -> Obj:
        """An object stays while it has finalizers, and a pod also until its kubelet ends its grace period."""
        obj = self._current(at, preconditions or {})
        if deleting(obj):
            return obj
        grace = dig(obj, "spec.terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS) if obj["kind"] == "Pod" else 0
        changes: Obj = {"deletionTimestamp": timestamp(self.now + grace)}
        if foreground:
            changes["finalizers"] = [*obj["metadata"].get("finalizers", ()), FOREGROUND]
        return self.put(merge(obj, {"metadata": changes}))

    def put(self, obj: Mapping[str, Any]) -> Obj:
        """Store an object, new or changed, with the metadata that a server gives it."""
        new = over_the_wire(obj)
        old, meta = self.objects.get(address(new)), new["metadata"]
        meta.setdefault("uid", old["metadata"]["uid"] if old else str(uuid.UUID(bytes=self._runtime.random_bytes(16))))
        meta.setdefault("creationTimestamp", timestamp(self.now))
        meta["generation"] = old["metadata"]["generation"] if old else 1
        if old and old.get("spec") != new.get("spec"):
            meta["generation"] += 1
        meta["resourceVersion"] = self._next_version()
        self.objects[address(new)] = new
        has_stopped = new["kind"] != "Pod" or meta.get("deletionGracePeriodSeconds") == 0
        if deleting(new) and has_stopped and not meta.get("finalizers"):
            self.remove(new)
        else:
            self._announce(new, gone=False)
        return new

    def remove(self, obj: Mapping[str, Any]) -> None:
        """The object is gone at once, whatever its finalizers."""
        last = self.objects.pop(address(obj))
        self._announce(merge(last, {"metadata": {"resourceVersion": self._next_version()}}), gone=True)

    def _current(self, at: Address, preconditions: Mapping[str, Any]) -> Obj:
        _, kind, _, name = at
        if (obj := self.objects.get(at)) is None:
            raise ApiError(404, f"{kind} {name} not found", "NotFound")
        for key in ("uid", "resourceVersion"):
            if key in preconditions and preconditions[key] != obj["metadata"][key]:
                raise ApiError(409, f"{kind} {name} has been modified", "Conflict")
        return obj

    def _next_version(self) -> str:
        self.version += 1
        return str(self.version)

    def _announce(self, obj: Obj, gone: bool) -> None:
        for watcher in self.watchers:
            watcher(obj, gone)
