"""The cache: what exists, indexed, and never older than what we last wrote. It does no I/O.

Every change returns the topics that it touches, and a Reader notes the topics that it reads. So a workload is woken
by just the changes that could alter its decision, with no table of who watches what."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.kube.frozen import freeze
from rayop.kube.kinds import Kind, Obj, controller, deleting, dig, version

Topic = tuple[Any, ...]
Name = tuple[str, str]
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Table:
    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.items: dict[Name, Any] = {}
        self.unavailable: dict[str, str] = {}
        """Why the kind cannot be listed, by namespace; the key is empty for all of them."""
        self.index: dict[Topic, dict[Any, Any]] = {}
        self._for_plugins = kind not in kinds.WATCHED

    def slim(self, obj: Obj) -> Any:
        obj["metadata"].pop("managedFields", None)
        if LAST_APPLIED in (obj["metadata"].get("annotations") or ()):
            del obj["metadata"]["annotations"][LAST_APPLIED]
        return freeze(obj) if self._for_plugins else obj

    def identity(self, item: Any) -> tuple[str, int, bool]:
        """UID, resourceVersion, and whether it is being deleted."""
        return item["metadata"].get("uid", ""), version(item), deleting(item)

    def as_deleted(self, item: Any, at: str) -> Any:
        return self.slim({**item, "metadata": {**item["metadata"], "deletionTimestamp": at}})

    def file(self, name: Name, item: Any, step: int) -> list[Topic]:
        meta = item["metadata"]
        keys: list[Topic] = [("in", name[0]), *(("of", ref["uid"]) for ref in meta.get("ownerReferences") or ())]
        if self._for_plugins:
            keys += [("label", name[0], *pair) for pair in (meta.get("labels") or {}).items()]
        if about := dig(item, "involvedObject.uid"):
            keys.append(("about", about))
        for key in dict.fromkeys(keys):
            if step > 0:
                self.index.setdefault(key, {})[name] = item
            else:
                del self.index[key][name]
                if not self.index[key]:
                    del self.index[key]
        return [(self, *key) for key in (*keys, ("name", *name), ("all",))]


class PodTable(Table):
    """Pods are kept as slim records, in one roster for each controller, under the name of their cluster or Job."""

    def slim(self, obj: Obj) -> Pod:
        return Pod.of(obj)

    def identity(self, item: Pod) -> tuple[str, int, bool]:
        return item.uid, item.version, item.terminating

    def as_deleted(self, item: Pod, at: str) -> Pod:
        return dataclasses.replace(item, terminating=True)

    def file(self, name: Name, item: Pod, step: int) -> list[Topic]:
        key = ("pods", name[0], item.labels.get(names.CLUSTER if self.kind == kinds.POD else "job-name"))
        pod_indexes = self.index.setdefault(key, {})
        if item.owner not in pod_indexes:
            pod_indexes[item.owner] = PodIndex()
        pod_indexes[item.owner].count(item, step)
        if not pod_indexes[item.owner].groups:
            del pod_indexes[item.owner]
        if not pod_indexes:
            del self.index[key]
        return [(self, *key)]


class Store:
    def __init__(self) -> None:
        self._tables: dict[Kind, Table] = {}

    def table(self, kind: Kind) -> Table:
        if (table := self._tables.get(kind)) is None:
            table = self._tables[kind] = (PodTable if kind in (kinds.POD, kinds.SUBMITTER_POD) else Table)(kind)
        return table

    def put(self, kind: Kind, obj: Obj) -> list[Topic]:
        """Take in a state of an object, unless a later one is held. The store keeps `obj`."""
        table, name = self.table(kind), name_of(obj)
        if (old := table.items.get(name)) is None:
            return self._swap(table, name, table.slim(obj))
        uid, held, going = table.identity(old)
        if version(obj) < held or (version(obj) == held > 0 and not isinstance(table, PodTable)):
            return []
        new = table.slim(obj)
        if going and uid == obj["metadata"].get("uid") and not deleting(obj):  # older than our own delete
            new = table.as_deleted(new, dig(old, "metadata.deletionTimestamp", ""))
        same = isinstance(table, PodTable) and new == old
        topics = self._swap(table, name, new)
        return [] if same else topics

    def drop(self, kind: Kind, name: Name, at: int = 2**63) -> list[Topic]:
        """Forget an object that was gone at resourceVersion `at`, unless a later state is held."""
        table = self.table(kind)
        old = table.items.get(name)
        return [] if old is None or table.identity(old)[1] > at else self._swap(table, name, None)

    def mark_deleted(self, kind: Kind, name: Name, uid: str, at: str) -> list[Topic]:
        """Our delete was accepted; the watch will say when the object is gone."""
        table = self.table(kind)
        if (old := table.items.get(name)) is None or table.identity(old)[::2] != (uid, False):
            return []
        return self._swap(table, name, table.as_deleted(old, at))

    def set_unavailable(self, kind: Kind, namespace: str, why: str) -> list[Topic]:
        """Say why a kind cannot be listed; an empty `why` says that it can."""
        table = self.table(kind)
        if table.unavailable.get(namespace, "") == why:
            return []
        table.unavailable[namespace] = why
        return [(table, "available")]

    @staticmethod
    def _swap(table: Table, name: Name, new: Any) -> list[Topic]:
        old = table.items.pop(name, None)
        topics = [] if old is None else table.file(name, old, -1)
        if new is not None:
            table.items[name] = new
            topics += table.file(name, new, 1)
        return topics


class Reader:
    """One pass's window on the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.topics: set[Topic] = set()

    def get(self, kind: Kind, namespace: str, name: str) -> Obj | None:
        table, namespace = self._store.table(kind), namespace if kind.namespaced else ""
        self.topics.add((table, "name", namespace, name))
        return table.items.get((namespace, name))

    def in_namespace(self, kind: Kind, namespace: str) -> list[Obj]:
        return _by_name(self._find(kind, "in", namespace if kind.namespaced else ""))

    def everywhere(self, kind: Kind) -> list[Obj]:
        table = self._store.table(kind)
        self.topics.add((table, "all"))
        return _by_name(table.items)

    def labelled(self, kind: Kind, namespace: str, key: str, value: str) -> list[Obj]:
        return _by_name(self._find(kind, "label", namespace if kind.namespaced else "", key, value))

    def about(self, kind: Kind, uid: str) -> list[Obj]:
        return _by_name(self._find(kind, "about", uid))

    def owned(self, kind: Kind, namespace: str, uid: str, controlled: bool = True) -> list[Obj]:
        """An owner reference can name any UID, so only those in the owner's namespace count."""
        found = (obj for obj in _by_name(self._find(kind, "of", uid)) if obj["metadata"].get("namespace") == namespace)
        return [obj for obj in found if not controlled or controller(obj).get("uid") == uid]

    def pod_indexes(self, kind: Kind, namespace: str, parent: str) -> Mapping[str, PodIndex]:
        """The pods labelled with a cluster's or a Job's name, by the UID of their controller."""
        return self._find(kind, "pods", namespace, parent)

    def unavailable(self, kind: Kind, namespace: str) -> str:
        table = self._store.table(kind)
        self.topics.add((table, "available"))
        return table.unavailable.get(namespace) or table.unavailable.get("", "")

    def _find(self, kind: Kind, *key: str) -> dict[Any, Any]:
        table = self._store.table(kind)
        self.topics.add((table, *key))
        return table.index.get(key, {})


def name_of(obj: Mapping[str, Any]) -> Name:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _by_name(found: Mapping[Name, Obj]) -> list[Obj]:
    return [found[name] for name in sorted(found)]


def load(objects: Iterable[Obj], known: Iterable[Kind]) -> Store:
    """A store that holds each object under every kind whose watch would report it."""
    store, watched = Store(), set(known)
    for obj in objects:
        for kind in watched:
            if (kind.api_version, kind.name) == (obj.get("apiVersion"), obj.get("kind")) and kind.selects(obj):
                store.put(kind, obj)
    return store
