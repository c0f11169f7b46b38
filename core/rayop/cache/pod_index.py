"""A cluster's pods by group, with running totals, so that one pod's change costs the same in a cluster of any size."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from rayop.api import names
from rayop.cache.pod import Pod


class Group:
    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.dead: dict[str, Pod] = {}
        """Dead, and not yet being deleted."""
        self.troubled: dict[tuple[str, str], dict[str, Pod]] = {}
        """By reason and message."""
        self.replicas: dict[str, dict[str, Pod]] = {}
        """Multi-host replicas, by name."""
        self.indexes: dict[str, int] = {}
        self.terminating: dict[str, Pod] = {}
        self.finished = self.placed = self.running = self.ready = 0

    def __len__(self) -> int:
        return len(self.pods)

    @property
    def staying(self) -> int:
        return len(self.pods) - len(self.terminating)

    def count(self, pod: Pod, step: int) -> None:
        """Add the pod (step 1) or take it out (step -1)."""
        _file(self.pods, pod, step)
        if (index := pod.labels.get(names.REPLICA_INDEX)) is not None:
            self.indexes[index] = self.indexes.get(index, 0) + step
            if not self.indexes[index]:
                del self.indexes[index]
        if (replica := pod.labels.get(names.REPLICA_NAME)) and not _file(
            self.replicas.setdefault(replica, {}), pod, step
        ):
            del self.replicas[replica]
        self.finished += step * pod.finished
        if pod.terminating:
            _file(self.terminating, pod, step)
            return
        if pod.dead:
            _file(self.dead, pod, step)
        trouble = (pod.reason, pod.message)
        if pod.reason and not _file(self.troubled.setdefault(trouble, {}), pod, step):
            del self.troubled[trouble]
        self.placed += step * (pod.placed is not None)
        self.running += step * (pod.phase == "Running" and not pod.dead)
        self.ready += step * (pod.ready and not pod.dead)

    def free_indexes(self) -> Iterator[str]:
        return (index for index in map(str, itertools.count()) if index not in self.indexes)


def _file(pods: dict[str, Pod], pod: Pod, step: int) -> int:
    if step > 0:
        pods[pod.name] = pod
    else:
        del pods[pod.name]
    return len(pods)


class PodIndex:
    """The pods of one controller."""

    def __init__(self) -> None:
        self.groups: dict[str, Group] = {}
        self.last_placed = 0.0

    def __len__(self) -> int:
        return sum(map(len, self.groups.values()))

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

    @property
    def head(self) -> Pod | None:
        heads = self[names.HEAD_GROUP].pods.values()
        return min(heads, key=lambda pod: (pod.terminating, pod.dead, pod.created, pod.name), default=None)

    def troubled(self) -> Iterator[Pod]:
        """One pod for each distinct thing that is wrong in each group, and at most 50 for a group."""
        for name in sorted(self.groups, key=lambda name: (name != names.HEAD_GROUP, name)):
            for alike in itertools.islice(self.groups[name].troubled.values(), 50):
                yield next(iter(alike.values()))

    def count(self, pod: Pod, step: int) -> None:
        name = pod.group
        if name not in self.groups:
            self.groups[name] = Group()
        self.groups[name].count(pod, step)
        self.last_placed = max(self.last_placed, pod.placed or 0)
        if not self.groups[name]:
            del self.groups[name]


_EMPTY = Group()
NO_PODS = PodIndex()
