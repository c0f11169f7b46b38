"""Runs the operator's decisions with no cluster, by applying each plan to a store. For `rayop plan` and for tests.

Nothing else happens by itself: no pod starts, and no scheduler, garbage collector or dashboard answers."""

from __future__ import annotations

import itertools
import random
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from rayop.api import kinds
from rayop.cache.store import Reader, Store, name_of
from rayop.config.settings import Config
from rayop.controllers import decide
from rayop.controllers.job.polls import JOB_POLL, JobReply
from rayop.kube.clock import timestamp
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Key, Kind, Obj, deleting
from rayop.reconcile.plan import Event, Failure, Plan, Write
from rayop.reconcile.world import Memo, World
from rayop.scheduling.answers import Reply
from rayop.scheduling.registry import Plugins

Address = tuple[str, str, str, str]
"""apiVersion, kind, namespace and name."""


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


class OfflineCluster:
    foreground = False
    """Whether a foreground deletion waits. Only for a subclass that plays the garbage collector."""

    def __init__(self, config: Config, plugins: Plugins, now: float = 1_800_000_000, seed: int = 0) -> None:
        self.config, self.plugins, self.now = config, plugins, now
        self.store = Store()
        self.objects: dict[Address, Obj] = {}
        """Everything, whole, in the order in which it was made."""
        self.answers: dict[Key, JobReply] = {}
        self.replies: dict[Key, dict[str, Reply]] = {}
        self.failures: dict[Key, list[Failure]] = {}
        self.memos: dict[Key, Memo] = {}
        self.events: list[Event] = []
        self.kinds = list(dict.fromkeys([*kinds.WATCHED, *(kind for plugin in plugins for kind in plugin.kinds)]))
        self._random, self._versions = random.Random(seed), itertools.count(1)

    def put(self, obj: Mapping[str, Any]) -> Obj:
        """Store an object, new or changed, with the metadata that the API server would give it."""
        new = over_the_wire(obj)
        old, meta = self.objects.get(address(new)), new["metadata"]
        meta.setdefault("uid", old["metadata"]["uid"] if old else str(uuid.UUID(bytes=self._random.randbytes(16))))
        meta.setdefault("creationTimestamp", timestamp(self.now))
        meta["generation"] = old["metadata"]["generation"] + (old.get("spec") != new.get("spec")) if old else 1
        meta["resourceVersion"] = str(next(self._versions))
        self.objects[address(new)] = new
        if deleting(new) and not meta.get("finalizers") and new["kind"] != "Pod":
            self.remove(new)
        else:
            self.show(new)
        return new

    def remove(self, obj: Mapping[str, Any]) -> None:
        """The object is gone."""
        self.show({**self.objects.pop(address(obj))}, gone=True)

    def show(self, obj: Obj, gone: bool = False) -> None:
        """What the watches do."""
        for kind in self.kinds:
            if (kind.api_version, kind.name) == address(obj)[:2]:
                if kind.selects(obj) and not gone:
                    self.store.put(kind, over_the_wire(obj))
                else:
                    self.store.drop(kind, name_of(obj))

    def all(self, kind: Kind | str) -> list[Obj]:
        if isinstance(kind, str):
            return [obj for obj in self.objects.values() if obj["kind"] == kind]
        return [
            obj for at, obj in self.objects.items() if at[:2] == (kind.api_version, kind.name) and kind.selects(obj)
        ]

    def world(self, key: Key) -> World:
        poll_replies = {JOB_POLL: self.answers[key]} if key in self.answers else {}
        known = self.failures.get(key, ()), poll_replies, self.replies.get(key, {}), self.memos.get(key, {})
        return World(Reader(self.store), self.now, self.config, self.plugins, self._random.randbytes, *known)

    def decide(self, key: Key) -> Plan:
        world = self.world(key)
        plan = decide(world, *key)
        self.memos[key] = world.kept
        return plan

    def apply(self, write: Write) -> None:
        """Raises ApiError where the API server would refuse. A deleted pod stays, terminating, until it is removed."""
        old = self.objects.get((write.kind.api_version, write.kind.name, write.owner.namespace, write.name))
        if write.verb == "create":
            if old and not write.may_exist:
                raise ApiError(409, f"{write.kind.name} {write.name} already exists", "AlreadyExists")
            if not old:
                self.put(write.body)
        elif old is None:
            raise ApiError(404, f"{write.kind.name} {write.name} not found", "NotFound")
        elif any(old["metadata"][key] != value for key, value in _preconditions(write)):
            raise ApiError(409, f"{write.kind.name} {write.name} has been modified", "Conflict")
        elif write.verb != "delete":
            self.put(merge(old, write.body))
        elif not deleting(old):
            blocks = write.body["propagationPolicy"] == "Foreground" and self.foreground
            finalizers = {"finalizers": ["foregroundDeletion"]} if blocks else {}
            self.put(merge(old, {"metadata": {"deletionTimestamp": timestamp(self.now), **finalizers}}))
        if write.done:
            self.events.append(write.done)

    def settle(self, key: Key, passes: int = 2000) -> Plan:
        """Decide and apply until there is nothing to write, and return that last plan."""
        for _ in range(passes):
            plan = self.decide(key)
            self.events += [event for event in plan.events if event not in self.events]
            if not plan.writes:
                return plan
            for write in plan.writes:
                self.apply(write)
        raise RuntimeError(f"{key.kind} {key.name} is still writing after {passes} passes: {plan.writes[0].slot}")


def _preconditions(write: Write) -> Iterable[tuple[str, str]]:
    given = write.body.get("preconditions") or write.body["metadata"]
    return ((key, given[key]) for key in ("uid", "resourceVersion") if key in given)
