"""The cache: what exists, indexed, and never older than what we last wrote. It does no I/O.

Every change returns the topics that it touches, and a Reader notes the topics that it reads. So a workload is woken
by just the changes that could alter its decision, with no table of who watches what."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.kube.frozen import freeze
from rayop.kube.kinds import Kind, Obj, controller, deleting, dig, version

Topic = tuple[Any, ...]
"""Something that can be read and can change: a table, then a key of its index such as `"owner", uid`."""
Name = tuple[str, str]
"""An object's namespace and name."""
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
NOT_LISTED_YET = "the operator has not listed them yet"
"""Why a kind that is watched on demand is unavailable, until the server has answered."""
LATEST_VERSION = 2**63
"""Later than any resourceVersion."""


class Identity(NamedTuple):
    """Which object a cached item is, and which state of it."""

    uid: str
    version: int
    deleting: bool


class Table:
    """The objects of one kind. Each item is in `items`, and in `index` under every key that it can be found by."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.served = kind
        """The kind at the version that the cluster serves."""
        self.items: dict[Name, Any] = {}
        self.unavailable: dict[str, str] = {}
        """Why the kind cannot be listed, by namespace; the key is empty for all of them."""
        self.index: dict[Topic, dict[Any, Any]] = {}
        self.fields_read: set[str] = set()
        """The dotted paths that readers have asked for. In each object, each of them is a topic of its own."""
        self._for_plugins = not kinds.used_by_core(kind)

    def slim(self, obj: Obj) -> Any:
        """Strip `obj`, in place, of what no decision reads. Return the item to keep."""
        obj["metadata"].pop("managedFields", None)
        if LAST_APPLIED in (obj["metadata"].get("annotations") or ()):
            del obj["metadata"]["annotations"][LAST_APPLIED]
        return freeze(obj) if self._for_plugins else obj

    def unpack(self, item: Any) -> Any:
        """What readers are given for an item."""
        return item

    def objects(self) -> Iterator[Any]:
        """One at a time, in no order."""
        return map(self.unpack, self.items.values())

    def identity(self, item: Any) -> Identity:
        return Identity(item["metadata"].get("uid", ""), version(item), deleting(item))

    def as_deleted(self, item: Any, at: str) -> Any:
        obj = self.unpack(item)
        return self.slim({**obj, "metadata": {**obj["metadata"], "deletionTimestamp": at}})

    def add_to_index(self, name: Name, item: Any) -> list[Topic]:
        keys = self._index_keys(name, item)
        for key in keys:
            self.index.setdefault(key, {})[name] = item
        return self._topics(name, keys)

    def remove_from_index(self, name: Name, item: Any) -> list[Topic]:
        keys = self._index_keys(name, item)
        for key in set(keys):  # an object may list one owner twice
            del self.index[key][name]
            if not self.index[key]:
                del self.index[key]
        return self._topics(name, keys)

    def changed_fields(self, name: Name, old: Any, new: Any) -> list[Topic]:
        if not self.fields_read:
            return []
        old, new = (item and self.unpack(item) for item in (old, new))
        return [(self, "field", *name, path) for path in self.fields_read if dig(old, path) != dig(new, path)]

    def _index_keys(self, name: Name, item: Any) -> list[Topic]:
        meta, namespace = item["metadata"], name[0]
        keys: list[Topic] = [("namespace", namespace)]
        keys += [("owner", ref["uid"]) for ref in meta.get("ownerReferences") or ()]
        if self._for_plugins:
            keys += [("label", namespace, key, value) for key, value in (meta.get("labels") or {}).items()]
            if is_plugins_orphan(item):
                keys.append(("orphan", namespace))
        if involved_uid := dig(item, "involvedObject.uid"):
            keys.append(("about", involved_uid))
        return keys

    def _topics(self, name: Name, keys: list[Topic]) -> list[Topic]:
        return [(self, *key) for key in (*keys, ("name", *name), ("all",))]


class Packed(NamedTuple):
    json: bytes
    identity: Identity
    owners: tuple[str, ...]
    """Their UIDs."""


class PackedTable(Table):
    """Objects are kept as JSON, which takes a fifth of the memory that dicts do, and microseconds to unpack."""

    def slim(self, obj: Obj) -> Packed:
        obj = super().slim(obj)
        json = bytes(memoryview(orjson.dumps(obj)))  # a copy, without the spare room that orjson leaves at the end
        owners = tuple(ref["uid"] for ref in obj["metadata"].get("ownerReferences") or ())
        return Packed(json, super().identity(obj), owners)

    def unpack(self, item: Packed) -> Any:
        return orjson.loads(item.json)

    def identity(self, item: Packed) -> Identity:
        return item.identity

    def _index_keys(self, name: Name, item: Packed) -> list[Topic]:
        return [("namespace", name[0]), *(("owner", uid) for uid in item.owners)]


class PodTable(Table):
    """Pods are kept as slim records, in one PodIndex for each controller, under the name of their cluster or Job."""

    def slim(self, obj: Obj) -> Pod:
        return Pod.of(obj)

    def identity(self, item: Pod) -> Identity:
        return Identity(item.uid, item.version, item.terminating)

    def as_deleted(self, item: Pod, at: str) -> Pod:
        return dataclasses.replace(item, terminating=True)

    def add_to_index(self, name: Name, item: Pod) -> list[Topic]:
        key = self._parent_key(name, item)
        by_owner = self.index.setdefault(key, {})
        if item.owner not in by_owner:
            by_owner[item.owner] = PodIndex()
        by_owner[item.owner].add(item)
        return [(self, *key)]

    def remove_from_index(self, name: Name, item: Pod) -> list[Topic]:
        key = self._parent_key(name, item)
        by_owner = self.index[key]
        by_owner[item.owner].remove(item)
        if not by_owner[item.owner].groups:
            del by_owner[item.owner]
        if not by_owner:
            del self.index[key]
        return [(self, *key)]

    def _parent_key(self, name: Name, pod: Pod) -> Topic:
        parent_label = names.CLUSTER if self.kind == kinds.POD else "job-name"
        return "pods", name[0], pod.labels.get(parent_label)


def _new_table(kind: Kind) -> Table:
    if kind in (kinds.POD, kinds.SUBMITTER_POD):
        return PodTable(kind)
    grows_with_workloads = kinds.used_by_core(kind) and kind not in kinds.POD_DEFAULTS
    return PackedTable(kind) if grows_with_workloads else Table(kind)


class Store:
    """A table for each kind. Each method that changes one returns the topics that it touched."""

    def __init__(self) -> None:
        self._tables: dict[Kind, Table] = {}

    def table(self, kind: Kind) -> Table:
        if (table := self._tables.get(kind)) is None:
            table = self._tables[kind] = _new_table(kind)
        return table

    def put(self, kind: Kind, obj: Obj) -> list[Topic]:
        """Take in a state of an object, unless a later one is held. The store keeps `obj`."""
        table, name = self.table(kind), name_of(obj)
        if (old := table.items.get(name)) is None:
            return self._replace(table, name, table.slim(obj))
        held, is_pod = table.identity(old), isinstance(table, PodTable)
        if version(obj) < held.version:
            return []
        # Pods are compared by content, below. Objects that were read from files have no version to compare.
        if not is_pod and held.version > 0 and version(obj) == held.version:
            return []
        new = table.slim(obj)
        predates_our_delete = held.deleting and held.uid == obj["metadata"].get("uid") and not deleting(obj)
        if predates_our_delete:
            new = table.as_deleted(new, dig(table.unpack(old), "metadata.deletionTimestamp", ""))
        topics = self._replace(table, name, new)
        if is_pod and new == old:
            return []
        return topics

    def drop(self, kind: Kind, name: Name, at: int = LATEST_VERSION) -> list[Topic]:
        """Forget an object that was gone at resourceVersion `at`, unless a later state is held."""
        table = self.table(kind)
        old = table.items.get(name)
        if old is None or table.identity(old).version > at:
            return []
        return self._replace(table, name, None)

    def mark_deleted(self, kind: Kind, name: Name, uid: str, at: str) -> list[Topic]:
        """Our delete was accepted; the watch will say when the object is gone."""
        table = self.table(kind)
        if (old := table.items.get(name)) is None:
            return []
        held = table.identity(old)
        if held.uid != uid or held.deleting:
            return []
        return self._replace(table, name, table.as_deleted(old, at))

    def set_unavailable(self, kind: Kind, namespace: str, why: str) -> list[Topic]:
        """Say why a kind cannot be listed; an empty `why` says that it can."""
        table = self.table(kind)
        if table.unavailable.get(namespace, "") == why:
            return []
        table.unavailable[namespace] = why
        return [(table, "available")]

    @staticmethod
    def _replace(table: Table, name: Name, new: Any) -> list[Topic]:
        """Put `new` in the place of what is held under `name`. None only removes."""
        old = table.items.pop(name, None)
        topics = [] if old is None else table.remove_from_index(name, old)
        if new is not None:
            table.items[name] = new
            topics += table.add_to_index(name, new)
        return topics + table.changed_fields(name, old, new)


class Reader:
    """Reads the store for one pass, and notes in `topics` all that was asked for, found or not."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.topics: set[Topic] = set()
        self._unpacked: dict[int, tuple[Packed, Obj]] = {}
        """By the item's id. The item is held too, so that no other can get that id."""

    def get(self, kind: Kind, namespace: str, name: str) -> Obj | None:
        table, namespace = self._store.table(kind), namespace if kind.namespaced else ""
        self.topics.add((table, "name", namespace, name))
        found: Obj | None = self._unpack(table, table.items.get((namespace, name)))
        return found

    def field(self, kind: Kind, namespace: str, name: str, path: str) -> Any:
        """The value at a dotted path in one object, or None. A change to the rest of the object is not its topic."""
        table, namespace = self._store.table(kind), namespace if kind.namespaced else ""
        table.fields_read.add(path)
        self.topics.add((table, "field", namespace, name, path))
        return dig(self._unpack(table, table.items.get((namespace, name))), path)

    def in_namespace(self, kind: Kind, namespace: str) -> list[Obj]:
        return self._list(kind, self._find(kind, "namespace", namespace if kind.namespaced else ""))

    def everywhere(self, kind: Kind) -> list[Obj]:
        table = self._store.table(kind)
        self.topics.add((table, "all"))
        return self._list(kind, table.items)

    def labelled(self, kind: Kind, namespace: str, key: str, value: str) -> list[Obj]:
        return self._list(kind, self._find(kind, "label", namespace if kind.namespaced else "", key, value))

    def about(self, kind: Kind, uid: str) -> list[Obj]:
        """The Events whose `involvedObject` has that UID."""
        return self._list(kind, self._find(kind, "about", uid))

    def owned(self, kind: Kind, namespace: str, uid: str, controlled: bool = True) -> list[Obj]:
        """An owner reference can name any UID, so only those in the owner's namespace count."""
        if not (referring := self._find(kind, "owner", uid)):
            return []
        owned = [obj for obj in self._list(kind, referring) if obj["metadata"].get("namespace") == namespace]
        if controlled:
            return [obj for obj in owned if controller(obj).get("uid") == uid]
        return owned

    def scan(self, kind: Kind, namespace: str, controller_uid: str = "") -> Iterator[Obj]:
        """As `in_namespace`, or as `owned` if given a UID, but one at a time: for when there may be thousands."""
        table = self._store.table(kind)
        found = (
            self._find(kind, "owner", controller_uid) if controller_uid else self._find(kind, "namespace", namespace)
        )
        objects = (table.unpack(found[name]) for name in sorted(found) if name[0] == namespace)
        return (obj for obj in objects if not controller_uid or controller(obj).get("uid") == controller_uid)

    def orphans(self, kind: Kind, namespace: str) -> list[Obj]:
        """The objects that a plugin made, and that have lost their owner."""
        return self._list(kind, self._find(kind, "orphan", namespace))

    def pod_indexes(self, kind: Kind, namespace: str, parent: str) -> Mapping[str, PodIndex]:
        """The pods labelled with a cluster's or a Job's name, by the UID of their controller."""
        return self._find(kind, "pods", namespace, parent)

    def unavailable(self, kind: Kind, namespace: str) -> str:
        """Why the kind cannot be listed in that namespace; empty if it can."""
        table = self._store.table(kind)
        self.topics.add((table, "available"))
        return table.unavailable.get(namespace) or table.unavailable.get("", "")

    def is_listing(self, kind: Kind, namespace: str) -> bool:
        """Whether it is unavailable only because its first list has not ended."""
        return self.unavailable(kind, namespace) == NOT_LISTED_YET

    def api_version(self, kind: Kind) -> str:
        return self._store.table(kind).served.api_version

    def _find(self, kind: Kind, *key: str) -> dict[Any, Any]:
        table = self._store.table(kind)
        self.topics.add((table, *key))
        return table.index.get(key, {})

    def _list(self, kind: Kind, found: Mapping[Name, Any]) -> list[Obj]:
        table = self._store.table(kind)
        return [self._unpack(table, found[name]) for name in sorted(found)]

    def _unpack(self, table: Table, item: Any) -> Any:
        """Each object is unpacked once for this reader, however often it is asked for."""
        if not isinstance(item, Packed):
            return item
        if id(item) not in self._unpacked:
            self._unpacked[id(item)] = item, table.unpack(item)
        return self._unpacked[id(item)][1]


def is_plugins_orphan(obj: Mapping[str, Any]) -> bool:
    meta = obj["metadata"]
    return not meta.get("ownerReferences") and names.PLUGIN in (meta.get("labels") or ()) and not deleting(obj)


def name_of(obj: Mapping[str, Any]) -> Name:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
