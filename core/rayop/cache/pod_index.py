"""A cluster's pods by group, with running totals, so that one pod's change costs the same in a cluster of any size."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from rayop.api import names
from rayop.cache.pod import Death, Pod

MAX_TROUBLED_PODS_PER_GROUP = 50
PREEMPTED = "PreemptionByScheduler"
"""The reason of the condition `DisruptionTarget` that a scheduler gives its victim."""
Key = TypeVar("Key")


class Span(NamedTuple):
    """A pod's hold on a node."""

    sizing: str
    placed: float
    ended: float
    """0 while it lasts."""

    @staticmethod
    def of(pod: Pod) -> Span | None:
        """None if it has held nothing, or has finished at a time that it does not show."""
        if not pod.placed or not pod.sizing or (pod.finished and pod.finished_at <= 0):
            return None
        return Span(pod.sizing, pod.placed, pod.finished_at)


class Group:
    """The pods of one pod set. Every dict of pods is keyed by name, and every total equals a recount of `pods`."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.terminating: dict[str, Pod] = {}
        self.replicas: dict[str, dict[str, Pod]] = {}
        """The pods of each multi-host replica, by the replica's name."""
        self.indexes: dict[str, int] = {}
        """How many pods carry each replica index."""
        self.finished = 0
        self.by_lost_at: dict[float, dict[str, Pod]] = {}
        """The terminating pods, by the second from which they count as lost."""
        self.by_sizing: dict[str, dict[str, Pod]] = {}
        """The pods that are not finished, by their `sizing` if that is known."""
        self.gated: dict[str, Pod] = {}
        """The pods that have the operator's own scheduling gate, and are not finished."""
        self.partly_gated: set[str] = set()
        """The multi-host replicas that have some of their pods in `gated`, and some not."""

        # The rest leave out pods that are terminating.
        self.dead: dict[str, Pod] = {}
        self.troubled: dict[tuple[str, str], dict[str, Pod]] = {}
        """The pods that something is wrong with, by reason and message."""
        self.starting: dict[str, Pod] = {}
        """The pods that have a node and are not ready, with nothing known to be wrong. The latest to change is last."""
        self.placed = 0
        self.running = 0
        self.ready = 0

    def __len__(self) -> int:
        return len(self.pods)

    @property
    def staying(self) -> int:
        """How many pods are not terminating."""
        return len(self.pods) - len(self.terminating)

    @property
    def holding(self) -> int:
        """How many pods hold resources, or could get them with no further step of the operator's."""
        return len(self.pods) - self.finished - len(self.gated)

    def lost(self, now: float) -> Iterator[Pod]:
        """The terminating pods that should be gone by now."""
        for at, pods in self.by_lost_at.items():
            if now >= at:
                yield from pods.values()

    def free_indexes(self, lost: Iterable[Pod] = ()) -> Iterator[str]:
        """The replica indexes that no pod carries but those in `lost`, lowest first and without end."""
        freed = Counter(pod.labels.get(names.REPLICA_INDEX) for pod in lost)
        return (index for index in map(str, itertools.count()) if self.indexes.get(index, 0) == freed[index])

    def add(self, pod: Pod) -> None:
        self.pods[pod.name] = pod
        if (index := pod.labels.get(names.REPLICA_INDEX)) is not None:
            self.indexes[index] = self.indexes.get(index, 0) + 1
        if names.LIMIT_GATE in pod.gates and not pod.finished:
            self.gated[pod.name] = pod
        if replica := pod.labels.get(names.REPLICA_NAME):
            self.replicas.setdefault(replica, {})[pod.name] = pod
            self._note_gates(replica)
        if pod.lost_at is not None:
            self.by_lost_at.setdefault(pod.lost_at, {})[pod.name] = pod
        if pod.sizing and not pod.finished:
            self.by_sizing.setdefault(pod.sizing, {})[pod.name] = pod
        if pod.terminating:
            self.terminating[pod.name] = pod
        else:
            if pod.dead:
                self.dead[pod.name] = pod
            if pod.reason:
                self.troubled.setdefault((pod.reason, pod.message), {})[pod.name] = pod
            elif pod.placed is not None and not pod.ready and not pod.dead:
                self.starting[pod.name] = pod
        self._adjust_totals(pod, +1)

    def remove(self, pod: Pod) -> None:
        """Undo `add`. `pod` must be the record that was added, not a later state of it."""
        del self.pods[pod.name]
        self.gated.pop(pod.name, None)
        self.starting.pop(pod.name, None)
        if (index := pod.labels.get(names.REPLICA_INDEX)) is not None:
            self.indexes[index] -= 1
            if not self.indexes[index]:
                del self.indexes[index]
        if replica := pod.labels.get(names.REPLICA_NAME):
            _remove_from_bucket(self.replicas, replica, pod)
            self._note_gates(replica)
        if pod.lost_at is not None:
            _remove_from_bucket(self.by_lost_at, pod.lost_at, pod)
        if pod.sizing and not pod.finished:
            _remove_from_bucket(self.by_sizing, pod.sizing, pod)
        if pod.terminating:
            del self.terminating[pod.name]
        else:
            if pod.dead:
                del self.dead[pod.name]
            if pod.reason:
                _remove_from_bucket(self.troubled, (pod.reason, pod.message), pod)
        self._adjust_totals(pod, -1)

    def _note_gates(self, replica: str) -> None:
        pods = self.replicas.get(replica, {})
        if self.gated and 0 < len(pods.keys() & self.gated.keys()) < len(pods):
            self.partly_gated.add(replica)
        else:
            self.partly_gated.discard(replica)

    def _adjust_totals(self, pod: Pod, change: int) -> None:
        if pod.finished:
            self.finished += change
        if pod.terminating:
            return
        if pod.placed is not None:
            self.placed += change
        if pod.dead:
            return
        if pod.phase == "Running":
            self.running += change
        if pod.ready:
            self.ready += change


def _remove_from_bucket(buckets: dict[Key, dict[str, Pod]], key: Key, pod: Pod) -> None:
    del buckets[key][pod.name]
    if not buckets[key]:
        del buckets[key]


class PodIndex:
    """The pods of one controller. A group is in `groups` only while it has a pod."""

    def __init__(self) -> None:
        self.groups: dict[str, Group] = {}
        self.head: Pod | None = None
        """Of several, the oldest that is neither terminating nor dead, if there is one."""
        self.last_placed = 0.0
        """The latest time at which one of its pods got a node."""
        self.last_preempted: dict[str, Pod] = {}
        """Each group's latest victim of preemption. It stays here once it has gone, which can be before a pass."""
        self.last_disrupted: dict[str, Pod] = {}
        """As `last_preempted`, for a disruption of any kind."""
        self.last_death: Death | None = None
        """The latest among its pods, even if that pod has been replaced since. A deleted pod's exit is no death."""
        self.spans: dict[Span, int] = {}
        """How many of its pods have each. Pods of one size that were placed in the same second share one."""

    def __len__(self) -> int:
        return sum(map(len, self.groups.values()))

    def __bool__(self) -> bool:
        return bool(self.groups)

    def __getitem__(self, name: str) -> Group:
        return self.groups.get(name, _EMPTY)

    def __iter__(self) -> Iterator[Pod]:
        """The head comes first."""
        for name in sorted(self.groups, key=lambda name: name != names.HEAD_GROUP):
            yield from self.groups[name].pods.values()

    @property
    def holding(self) -> int:
        """How many pods hold resources, or may yet."""
        return sum(len(group) - group.finished for group in self.groups.values())

    def is_leaving(self, pod: Pod) -> bool:
        """A pod is marked as disrupted before it is deleted, and whoever marked it may think better of it."""
        return pod.terminating or pod.dead or pod.name not in self[pod.group].pods

    def troubled(self) -> Iterator[Pod]:
        """One pod for each distinct thing that is wrong in each group, up to a limit. The head comes first."""
        for name in sorted(self.groups, key=lambda name: (name != names.HEAD_GROUP, name)):
            for alike in itertools.islice(self.groups[name].troubled.values(), MAX_TROUBLED_PODS_PER_GROUP):
                yield next(iter(alike.values()))

    def add(self, pod: Pod) -> None:
        name = pod.group
        if name not in self.groups:
            self.groups[name] = Group()
        self.groups[name].add(pod)
        if name == names.HEAD_GROUP:
            self._choose_head()
        if span := Span.of(pod):
            self.spans[span] = self.spans.get(span, 0) + 1
        self.last_placed = max(self.last_placed, pod.placed or 0)
        if pod.disruption == PREEMPTED:
            self.last_preempted[name] = pod
        elif name in self.last_preempted and self.last_preempted[name].uid == pod.uid:
            del self.last_preempted[name]
        if pod.disruption:
            self.last_disrupted[name] = pod
        elif name in self.last_disrupted and self.last_disrupted[name].uid == pod.uid:
            del self.last_disrupted[name]
        if pod.death and not pod.terminating and (self.last_death is None or pod.death.at >= self.last_death.at):
            self.last_death = pod.death

    def remove(self, pod: Pod) -> None:
        name = pod.group
        self.groups[name].remove(pod)
        if not self.groups[name]:
            del self.groups[name]
        if name == names.HEAD_GROUP:
            self._choose_head()
        if span := Span.of(pod):
            self.spans[span] -= 1
            if not self.spans[span]:
                del self.spans[span]

    def _choose_head(self) -> None:
        heads = self[names.HEAD_GROUP].pods.values()
        self.head = min(heads, key=lambda pod: (pod.terminating, pod.dead, pod.created, pod.name), default=None)


_EMPTY = Group()
NO_PODS = PodIndex()
