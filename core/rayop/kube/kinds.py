"""Names a collection of API objects, and reads the metadata that every object has. No I/O."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

from rayop.kube.selectors import field_terms, label_terms

Obj = dict[str, Any]


class Key(NamedTuple):
    """Names one piece of work."""

    kind: str
    namespace: str
    name: str


MAX_ANNOTATION_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Kind:
    """The objects of one kind, or those of them that match a selector. The API server does the filtering."""

    api_version: str
    name: str
    plural: str
    namespaced: bool = True
    labels: str = ""
    """A label selector, as `kubectl -l` takes it. A malformed selector raises ValueError here."""
    fields: str = ""
    """A field selector."""
    older_versions: tuple[str, ...] = ()
    """The apiVersions to use, in this order, where the cluster does not serve `api_version`."""
    _key: str = field(init=False, repr=False, compare=False)
    """All the other fields. Each read of the cache looks a kind up, and a string remembers its hash."""

    def __post_init__(self) -> None:
        label_terms(self.labels)
        field_terms(self.fields)
        object.__setattr__(self, "_key", repr(self))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kind) and self._key == other._key

    @staticmethod
    def events(fields: str) -> Kind:
        """The Events that match a field selector, such as `involvedObject.kind=PodGroup`."""
        return Kind("v1", "Event", "events", fields=fields)

    @property
    def api_versions(self) -> tuple[str, ...]:
        """All that it may have, the preferred one first."""
        return (self.api_version, *self.older_versions)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """As kubectl and a CRD's name spell it: `rayjobs.ray.io`."""
        return f"{self.plural}.{self.group}".rstrip(".")

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "/apis/" if self.group else "/api/"
        scope = f"/namespaces/{segment(namespace)}" if namespace and self.namespaced else ""
        return f"{root}{self.api_version}{scope}/{self.plural}" + (f"/{segment(name)}" if name else "")

    def selectors(self) -> dict[str, str]:
        return {key: value for key, value in (("labelSelector", self.labels), ("fieldSelector", self.fields)) if value}

    def selects(self, obj: Mapping[str, Any]) -> bool:
        """Whether a watch with these selectors reports `obj`."""
        labels = obj["metadata"].get("labels") or {}
        if not all(term.matches(labels.get(term.key)) for term in label_terms(self.labels)):
            return False
        return all(term.matches(dig(obj, term.key, "")) for term in field_terms(self.fields))


def segment(text: str) -> str:
    """`text` as one segment of a URL's path, whatever it holds."""
    return "%2E" * len(text) if text in (".", "..") else quote(text, safe="")


def dig(obj: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path such as `status.phase`, or `default` where any step is missing or null."""
    for key in path.split("."):
        if not isinstance(obj, dict) or (obj := obj.get(key)) is None:
            return default
    return obj


def version(obj: Mapping[str, Any]) -> int:
    """The resourceVersion, which orders the states of the objects of one kind."""
    return int(obj["metadata"].get("resourceVersion") or 0)


def controller(obj: Mapping[str, Any]) -> Obj:
    """The owner reference that controls `obj`; empty if none does."""
    references: list[Obj] = obj["metadata"].get("ownerReferences") or []
    for reference in references:
        if reference.get("controller"):
            return reference
    return {}


def deleting(obj: Mapping[str, Any]) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def condition(obj: Mapping[str, Any] | None, name: str, status: str | None = "True") -> Obj:
    """The status condition of that type, if it has that status (None: any); else empty."""
    conditions: list[Obj] = dig(obj, "status.conditions", [])
    for found in conditions:
        if found.get("type") == name:
            return found if status in (None, found.get("status")) else {}
    return {}


def job_ended(job: Mapping[str, Any]) -> bool:
    """Whether a batch Job has completed or failed."""
    return bool(condition(job, "Complete") or condition(job, "Failed"))


def owner_reference(owner: Mapping[str, Any]) -> Obj:
    meta = owner["metadata"]
    names = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]}
    return {**names, "controller": True, "blockOwnerDeletion": True}


def annotation_bytes(annotations: Mapping[str, str]) -> int:
    """As the API server counts them against MAX_ANNOTATION_BYTES."""
    return sum(len(f"{key}{text}".encode(errors="replace")) for key, text in annotations.items())
