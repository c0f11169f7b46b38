"""How the objects of one kind are kept and indexed: whole, as JSON, or for pods as slim records."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import PodIndex
from rayop.kube.frozen import freeze
from rayop.kube.kinds import Kind, Obj, annotation_bytes, deleting, dig, version

Topic = tuple[Any, ...]
"""Something that can be read and can change: a table, then a key of its index such as `"owner", uid`."""
Name = tuple[str, str]
"""An object's namespace and name."""
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
MANIFEST_COPIES = {
    LAST_APPLIED,
    "kapp.k14s.io/original",
    "kopf.zalando.org/last-handled-configuration",
    "objectset.rio.cattle.io/applied",
}
"""Annotations in which a tool keeps the whole manifest. No child may inherit one, since it holds the user's secrets."""
DROPPED_BYTES = "droppedAnnotationBytes"
"""A key that the cache adds to an object's metadata: the size of those copies, which still count against its limit."""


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
        self.absent = False
        self.index: dict[Topic, dict[Any, Any]] = {}
        self.fields_read: set[str] = set()
        """The dotted paths that readers have asked for. In each object, each of them is a topic of its own."""
        self._for_plugins = not kinds.used_by_core(kind)

    def slim(self, obj: Obj) -> Any:
        """Strip `obj`, in place, of what no decision reads. Return the item to keep."""
        obj["metadata"].pop("managedFields", None)
        if annotations := obj["metadata"].get("annotations"):
            dropped = {key: annotations.pop(key) for key in MANIFEST_COPIES.intersection(annotations)}
            if dropped and not self._for_plugins:
                obj["metadata"][DROPPED_BYTES] = annotation_bytes(dropped)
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
    origin: tuple[str, ...]
    """If it has no owner: the kind and name that its origin labels give."""


class PackedTable(Table):
    """Objects are kept as JSON, which takes a fifth of the memory that dicts do, and microseconds to unpack."""

    def slim(self, obj: Obj) -> Packed:
        obj = super().slim(obj)
        json = bytes(memoryview(orjson.dumps(obj)))  # a copy, without the spare room that orjson leaves at the end
        owners = tuple(ref["uid"] for ref in obj["metadata"].get("ownerReferences") or ())
        labels = {} if owners else dig(obj, "metadata.labels", {})
        origin = tuple(labels[key] for key in (names.ORIGIN_KIND, names.ORIGIN_NAME) if key in labels)
        return Packed(json, super().identity(obj), owners, origin)

    def unpack(self, item: Packed) -> Any:
        return orjson.loads(item.json)

    def identity(self, item: Packed) -> Identity:
        return item.identity

    def _index_keys(self, name: Name, item: Packed) -> list[Topic]:
        keys: list[Topic] = [("namespace", name[0]), *(("owner", uid) for uid in item.owners)]
        return [*keys, ("left by", name[0], *item.origin)] if item.origin else keys


class JobTable(PackedTable):
    """A submitter's script is most of its Job. Decisions ask only whether it marks Ray's job, so those lines stay."""

    def slim(self, obj: Obj) -> Packed:
        for container in dig(obj, "spec.template.spec.containers", ()):
            if arguments := container.get("args"):
                container["args"] = [line for text in arguments for line in text.split("\n") if names.MARK_KEY in line]
        return super().slim(obj)


class PodTable(Table):
    """Pods are kept as slim records, in one PodIndex for each controller, under the name of their cluster or Job."""

    def __init__(self, kind: Kind) -> None:
        super().__init__(kind)
        self._parent_label = names.CLUSTER if kind == kinds.POD else "job-name"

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
        return "pods", name[0], pod.labels.get(self._parent_label)


def new_table(kind: Kind) -> Table:
    if kind in (kinds.POD, kinds.SUBMITTER_POD):
        return PodTable(kind)
    if kind == kinds.JOB:
        return JobTable(kind)
    grows_with_workloads = kinds.used_by_core(kind) and kind not in kinds.POD_DEFAULTS
    return PackedTable(kind) if grows_with_workloads else Table(kind)


def is_plugins_orphan(obj: Mapping[str, Any]) -> bool:
    meta = obj["metadata"]
    return not meta.get("ownerReferences") and names.PLUGIN in (meta.get("labels") or ()) and not deleting(obj)
