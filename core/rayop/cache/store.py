"""The cache: what exists, indexed, and never older than what we last wrote. It does no I/O.

Every change returns the topics that it touches, and a Reader notes the topics that it reads. So a workload is woken
by just the changes that could alter its decision, with no table of who watches what."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from rayop.cache.pod_index import PodIndex
from rayop.cache.tables import Name, Packed, PodTable, Table, Topic, new_table
from rayop.kube.kinds import Kind, Obj, controller, deleting, dig, version

NOT_LISTED_YET = "the operator has not listed them yet"
"""Why a kind that is watched on demand is unavailable, until the server has answered."""
LATEST_VERSION = 2**63
"""Later than any resourceVersion."""


class Store:
    """A table for each kind. Each method that changes one returns the topics that it touched."""

    def __init__(self) -> None:
        self._tables: dict[str, Table] = {}

    def table(self, kind: Kind) -> Table:
        if (table := self._tables.get(kind._key)) is None:
            table = self._tables[kind._key] = new_table(kind)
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
        if is_pod and old.gone and old.uid == new.uid:  # the reply to our release of it has no finalizer to tell by
            new = dataclasses.replace(new, gone=True, lost_at=None)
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

    def set_unavailable(self, kind: Kind, namespace: str, why: str, absent: bool = False) -> list[Topic]:
        """Say why a kind cannot be listed; an empty `why` says that it can. `absent`: the cluster does not serve it."""
        table = self.table(kind)
        if table.unavailable.get(namespace, "") == why:
            return []
        table.unavailable[namespace] = why
        table.absent = absent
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
        table = self._store.table(kind)
        owned = (self._unpack(table, referring[name]) for name in sorted(referring) if name[0] == namespace)
        return [obj for obj in owned if not controlled or controller(obj).get("uid") == uid]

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

    def left_by(self, kind: Kind, namespace: str, origin: Kind, name: str) -> list[Obj]:
        """The objects that have no owner, and whose origin labels name that Ray object."""
        return self._list(kind, self._find(kind, "left by", namespace, origin.name, name))

    def pod_indexes(self, kind: Kind, namespace: str, parent: str) -> Mapping[str, PodIndex]:
        """The pods labelled with a cluster's or a Job's name, by the UID of their controller."""
        return self._find(kind, "pods", namespace, parent)

    def unavailable(self, kind: Kind, namespace: str) -> str:
        """Why the kind cannot be listed in that namespace; empty if it can."""
        table = self._store.table(kind)
        self.topics.add((table, "available"))
        return table.unavailable.get(namespace) or table.unavailable.get("", "")

    def is_absent(self, kind: Kind) -> bool:
        """Whether the API server has said that it does not serve the kind."""
        table = self._store.table(kind)
        self.topics.add((table, "available"))
        return table.absent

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
        if type(item) is not Packed:
            return item
        if (entry := self._unpacked.get(id(item))) is None:
            entry = self._unpacked[id(item)] = item, table.unpack(item)
        return entry[1]


def name_of(obj: Mapping[str, Any]) -> Name:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
