"""Which workloads read what in their last pass. A change to any of it requeues them."""

from __future__ import annotations

from rayop.api import kinds
from rayop.cache.store import Topic
from rayop.kube.kinds import Key
from rayop.kube.queue import WorkQueue
from rayop.kube.runtime import Runtime

MAX_UNTHROTTLED_READERS = 16
"""A change that more workloads read, such as to the queue that they all wait in, must not hold up those that run."""
THROTTLE_SECONDS_PER_READER = 0.005
"""An object that many workloads read requeues them at most once in this many seconds for each reader.

A pass takes about a fifth of that."""


class Subscriptions:
    def __init__(self, queue: WorkQueue, runtime: Runtime) -> None:
        self._queue, self._runtime = queue, runtime
        self._readers: dict[Topic, set[Key]] = {}
        self._topics: dict[Key, set[Topic]] = {}
        self._throttled: dict[Topic, bool] = {}
        """For each topic that is being throttled, whether it has changed since its readers were requeued."""

    def __contains__(self, key: Key) -> bool:
        return key in self._topics

    def subscribe(self, key: Key, topics: set[Topic]) -> None:
        """From now on, requeue `key` for these topics and no others."""
        before = self._topics.pop(key, set())
        for topic in before - topics:
            self._readers[topic].discard(key)
            if not self._readers[topic]:
                del self._readers[topic]
        for topic in topics - before:
            self._readers.setdefault(topic, set()).add(key)
        if topics:
            self._topics[key] = topics

    def notify(self, topics: list[Topic]) -> None:
        for topic in dict.fromkeys(topics):  # an update names a topic twice: for the old state and for the new
            readers = self._readers.get(topic, ())
            if len(readers) > MAX_UNTHROTTLED_READERS:
                self._notify_throttled(topic)
            else:
                for key in readers:
                    self._queue.add(key)

    def _notify_throttled(self, topic: Topic) -> None:
        readers = self._readers[topic]
        # A topic about one cluster ends in its namespace and name. However many jobs run on it, it does not wait.
        cluster = Key(kinds.RAY_CLUSTER.name, *topic[-2:])
        if cluster in readers:
            self._queue.add(cluster)
        if topic in self._throttled:
            self._throttled[topic] = True
            return
        self._throttled[topic] = False
        self._runtime.call_later(THROTTLE_SECONDS_PER_READER * len(readers), self._end_throttle, topic)
        for key in readers:
            self._queue.add(key, patient=True)

    def _end_throttle(self, topic: Topic) -> None:
        changed_meanwhile = self._throttled.pop(topic)
        if changed_meanwhile:
            self.notify([topic])
