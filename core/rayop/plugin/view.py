"""What a hook may see of the cluster."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rayop.api import kinds, names
from rayop.cache.pod_index import PodIndex
from rayop.cache.store import Reader
from rayop.cache.tables import is_plugins_orphan
from rayop.kube.frozen import freeze
from rayop.kube.kinds import Kind, controller, dig
from rayop.plugin.answers import Declaration, Reply
from rayop.plugin.lines import Claim, Line
from rayop.plugin.pods import Pod, public_pod

Object = Mapping[str, Any]

MAX_NAME_CHARS = 63
"""The longest name that also fits in a label's value."""


@dataclass(frozen=True, kw_only=True)
class View:
    """The cached objects of the kinds that the plugin declared, and the workload's own pods. All are read-only.

    A change to what a hook read here wakes the workload. If over 16 read it, that may take 5 ms for each of them."""

    now: float
    """Use it in place of the clock."""
    last_error: str = ""
    """Why the plugin's last write failed, if it did."""
    reply: Reply | None = None
    """The latest result of `call_scheduler`. Compare its `request` with the one that you mean."""
    submitter_suspended: bool = False
    """Someone has suspended the submitter's Job."""
    _reader: Reader
    _declaration: Declaration
    _namespace: str
    _owners: Sequence[str]
    _pod_indexes: Sequence[PodIndex]
    _owner: Object = dataclasses.field(default_factory=dict)
    _find_line: Callable[[], Line | None] = lambda: None
    _find_lines: Callable[[], Mapping[str, Sequence[Claim]]] = dict

    @property
    def line(self) -> Line | None:
        """For a plugin that declares `shares_out`: the workload's line. None if it joined none."""
        if not self._declaration.shares_out:
            raise LookupError("the plugin did not declare `shares_out`")
        return self._find_line()

    def lines(self) -> Mapping[str, Sequence[Claim]]:
        """All of the plugin's lines by name, each in order. Any change to one wakes the workload: prefer `line`."""
        return self._find_lines()

    def knows(self, kind: Kind) -> bool:
        """False if the cluster lacks the kind, or it cannot be listed: then a missing object proves nothing."""
        return not self._reader.unavailable(self._declared(kind), self._namespace)

    def api_version(self, kind: Kind) -> str:
        """The one that the cluster serves: the kind's own, or one of its `older_versions`. Make objects in this."""
        return self._reader.api_version(self._declared(kind))

    def get(self, kind: Kind, name: str) -> Object | None:
        """By name, in the workload's namespace unless the kind is cluster-scoped."""
        found: Object | None = freeze(self._reader.get(self._declared(kind), self._namespace, name))
        return found

    def exists(self, kind: Kind, name: str) -> bool:
        """Whether `get` would find it. Only its creation or deletion then wakes the workload."""
        return self.field(kind, name, "metadata.name") is not None

    def field(self, kind: Kind, name: str, path: str, default: Any = None) -> Any:
        """As `dig(view.get(kind, name), path, default)`, but only a change at that path wakes the workload.

        Prefer it for a busy object that many workloads read, such as a queue. Use the same paths for all of them."""
        value = self._reader.field(self._declared(kind), self._namespace, name, path)
        return default if value is None else freeze(value)

    def all(self, kind: Kind) -> Sequence[Object]:
        """From every namespace. Any change to one wakes the workload: prefer the other methods."""
        return _read_only(self._reader.everywhere(self._declared(kind)))

    def labelled(self, kind: Kind, key: str, value: str) -> Sequence[Object]:
        """Those in the workload's namespace that have this label."""
        if not kinds.used_by_core(self._declared(kind)):
            return self._reader.labelled(kind, self._namespace, key, value)
        in_namespace = self._reader.in_namespace(kind, self._namespace)  # the core's kinds have no index of labels
        return _read_only(obj for obj in in_namespace if dig(obj, "metadata.labels", {}).get(key) == value)

    def owned(self, kind: Kind, controlled: bool = True) -> Sequence[Object]:
        """Those that the workload or its cluster controls (or merely owns), whoever made them."""
        self._declared(kind)
        read, namespace = self._reader, self._namespace
        return [freeze(obj) for uid in self._owners for obj in read.owned(kind, namespace, uid, controlled)]

    def inherited(self, kind: Kind) -> Sequence[Object]:
        """Those that the workload's RayService controls, if the workload is that service's oldest cluster."""
        # A scheduler that admits a service does so for one cluster, so no other may count on them.
        read, namespace = self._reader, self._namespace
        self._declared(kind)
        service = controller(self._owner) if self._owner else {}
        if service.get("kind") != kinds.RAY_SERVICE.name or not (found := read.owned(kind, namespace, service["uid"])):
            return []
        if read.field(kinds.RAY_SERVICE, namespace, service["name"], "metadata.uid") != service["uid"]:
            return []
        oldest = min(read.owned(kinds.RAY_CLUSTER, namespace, service["uid"]), key=_seniority, default=None)
        return _read_only(found) if dig(oldest, "metadata.uid") in self._owners else []

    def made(self, obj: Object) -> bool:
        """Whether this plugin made the object."""
        return bool(dig(obj, "metadata.labels", {}).get(names.PLUGIN) == self._declaration.name)

    def name_for(self, kind: Kind, wanted: str) -> str:
        """The name for the workload's one object of this kind: `wanted`, with a suffix if someone else has that.

        An object that the workload has adopted with its pods keeps the name that it has."""
        owned_names = set()
        for obj in self.owned(kind):
            if names.ADOPTED in dig(obj, "metadata.annotations", {}):
                return str(obj["metadata"]["name"])
            owned_names.add(obj["metadata"]["name"])
        if owned_names == {wanted}:
            return wanted
        suffix = "-" + names.digest(self._owners[0], 5)
        suffixed = wanted[: MAX_NAME_CHARS - len(suffix)] + suffix
        existing = self.get(kind, wanted)
        taken = existing is not None and not self._may_use(existing)
        return suffixed if taken or suffixed in owned_names else wanted

    def _may_use(self, obj: Object) -> bool:
        """A workload that has pods before it has this object has adopted them, and adopts the object too."""
        if controller(obj).get("uid") in self._owners:
            return True
        if not is_plugins_orphan(obj) or obj["metadata"]["labels"][names.PLUGIN] != self._declaration.name:
            return False
        return any(self._pod_indexes)

    def events(self, uid: str) -> Sequence[Object]:
        """The declared Events about the object with this UID, oldest first."""
        declared = (kind for kind in self._declaration.reads if kind.name == "Event")
        found = _read_only(event for kind in declared for event in self._reader.about(kind, uid))
        return sorted(found, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")

    def pods(self) -> Iterator[Pod]:
        """The workload's pods: the head first, the submitter's last. There may be thousands, so stop early."""
        return map(public_pod, itertools.chain.from_iterable(self._pod_indexes))

    def troubled_pods(self) -> Sequence[Pod]:
        """One pod for each distinct `reason` and `message` in each pod set."""
        return [public_pod(pod) for pod_index in self._pod_indexes for pod in pod_index.troubled()]

    def _declared(self, kind: Kind) -> Kind:
        if kind not in self._declaration.owns and kind not in self._declaration.reads:
            raise LookupError(f"{kind.resource} is not among the kinds that the plugin declared")
        return kind


def _seniority(cluster: Object) -> tuple[str, bool]:
    """No user can set the time. The annotation only tells apart two clusters of the same second."""
    return cluster["metadata"]["creationTimestamp"], names.UPGRADE_OF in dig(cluster, "metadata.annotations", {})


def _read_only(objects: Iterable[Object]) -> list[Object]:
    """The cache keeps plugins' kinds read-only. Objects of a kind that the core also watches are copied here."""
    return [freeze(obj) for obj in objects]
