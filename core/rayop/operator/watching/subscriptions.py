"""Which workloads read what in their last pass. A change to any of it requeues them."""

from __future__ import annotations

from collections.abc import Collection

from rayop.api import kinds
from rayop.cache.tables import Topic
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.kube.runtime import Runtime

MAX_UNTHROTTLED_READERS = 16
"""A change that more workloads read, such as to the queue that they all wait in, must not hold up those that run."""
THROTTLE_SECONDS_PER_READER = 0.005
"""An object that many workloads read requeues them at most once in this many seconds for each reader.

A pass takes about a fifth of that."""


class _Readers:
    """The workloads that read each topic. Nearly every topic has just one, and does without a set."""

    def __init__(self) -> None:
        self._only: dict[int, Key] = {}
        self._several: dict[int, set[Key]] = {}

    def of(self, topic: int) -> Collection[Key]:
        return (self._only[topic],) if topic in self._only else self._several.get(topic, ())

    def add(self, topic: int, key: Key) -> None:
        if topic in self._several:
            self._several[topic].add(key)
        elif topic in self._only:
            self._several[topic] = {self._only.pop(topic), key}
        else:
            self._only[topic] = key

    def remove(self, topic: int, key: Key) -> None:
        if topic in self._only:
            del self._only[topic]
            return
        self._several[topic].remove(key)
        if not self._several[topic]:
            del self._several[topic]


class Subscriptions:
    def __init__(self, queue: WorkQueue, runtime: Runtime) -> None:
        self._queue, self._runtime = queue, runtime
        # Topics are held as their hashes, which are far smaller. A collision would only cost a needless pass.
        self._readers = _Readers()
        self._topics: dict[Key, tuple[int, ...]] = {}
        self._throttled: dict[Topic, bool] = {}
        """For each topic that is being throttled, whether it has changed since its readers were requeued."""

    def __contains__(self, key: Key) -> bool:
        return key in self._topics

    def subscribe(self, key: Key, topics: set[Topic]) -> None:
        """From now on, requeue `key` for these topics and no others."""
        before, now = set(self._topics.get(key, ())), set(map(hash, topics))
        if now == before:
            return
        for topic in before - now:
            self._readers.remove(topic, key)
        for topic in now - before:
            self._readers.add(topic, key)
        if now:
            self._topics[key] = tuple(now)
        else:
            del self._topics[key]

    def notify(self, topics: list[Topic]) -> None:
        for topic in dict.fromkeys(topics):  # an update names a topic twice: for the old state and for the new
            readers = self._readers.of(hash(topic))
            if len(readers) > MAX_UNTHROTTLED_READERS:
                self._notify_throttled(topic, readers)
            else:
                for key in readers:
                    self._queue.add(key)

    def _notify_throttled(self, topic: Topic, readers: Collection[Key]) -> None:
        # A topic about one cluster ends in its namespace and name. However many jobs run on it, it does not wait.
        cluster = Key(kinds.RAY_CLUSTER.name, *topic[-2:])
        if cluster in readers:
            self._queue.add(cluster)
        if topic in self._throttled:
            self._throttled[topic] = True
            self._queue.woken.update(readers)
            return
        self._throttled[topic] = False
        self._runtime.call_later(THROTTLE_SECONDS_PER_READER * len(readers), self._end_throttle, topic)
        for key in readers:
            self._queue.add(key, patient=True)

    def _end_throttle(self, topic: Topic) -> None:
        changed_meanwhile = self._throttled.pop(topic)
        if changed_meanwhile:
            self.notify([topic])
