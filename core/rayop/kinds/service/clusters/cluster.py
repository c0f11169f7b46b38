"""One RayCluster of a service, in one of the service's passes."""

from __future__ import annotations

from functools import cached_property

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.service.clusters.record import ClusterRecord, stored_record
from rayop.kinds.service.serve.polls import ServeReply
from rayop.kube.kinds import Obj, deleting, dig
from rayop.reconcile.plan import Event, Plan, Ref, Write, patch
from rayop.reconcile.world import World


class ServiceCluster:
    """A pass edits `record` and the three sets of changes, and `write` stores them all at once."""

    def __init__(self, world: World, obj: Obj, claim: str) -> None:
        meta = obj["metadata"]
        self._world, self.obj = world, obj
        self.name: str = meta["name"]
        self.deleting = deleting(obj)
        text = dig(meta, "annotations", {}).get(names.SERVICE_RECORD)
        self.stored = world.memo(("record", self.name), (text, claim), lambda: stored_record(obj, claim))
        self.record = self.stored or ClusterRecord(claim=claim)
        self.spec_changes: Obj = {}
        self.label_changes: dict[str, str | None] = {}
        self.annotation_changes: dict[str, str | None] = {}
        self.reply: ServeReply | None = None
        """Its Serve's latest reply in this life of the head, once the pass has polled it."""
        self.reply_is_current = False
        """That reply is about the config and capacity that are wanted now, and is no error."""
        self.accepted = ""
        """The Serve config that the reply shows Ray to have accepted, if it shows one."""

    @cached_property
    def ray(self) -> Cluster:
        """Its spec, pods and head Service, as its own passes see them. It is only read."""
        return Cluster(self._world, Plan(), self.obj)

    @property
    def ready_head(self) -> Pod | None:
        head = self.ray.pods.head
        return head if head and head.ready and not head.terminating else None

    @property
    def ready_workers(self) -> int:
        return sum(group.ready for name, group in self.ray.pods.groups.items() if name != names.HEAD_GROUP)

    @property
    def endpoints(self) -> int:
        """Its ready pods that a serve Service selects. The pods of one group have the same label."""
        groups = self.ray.pods.groups
        workers = (group for name, group in groups.items() if name != names.HEAD_GROUP)
        count = sum(group.ready for group in workers if takes_requests(next(iter(group.pods.values()))))
        if self.ready_head and takes_requests(self.ready_head):
            count += 1
        return count

    @property
    def is_reachable(self) -> bool:
        """Clients have a way to it: an endpoint, or its head if it runs no proxy."""
        return self.ready_head is not None if self.record.no_proxy else self.endpoints > 0

    @property
    def is_fit(self) -> bool:
        """Ray runs all the applications of the wanted config, at the wanted capacity."""
        return self.reply is not None and self.reply_is_current and not self.reply.refused and self.reply.all_running

    @property
    def has_served(self) -> bool:
        return self.stored is not None and self.stored.served

    def set_annotation(self, key: str, value: str | None) -> None:
        """None removes it."""
        if dig(self.obj, "metadata.annotations", {}).get(key) != value:
            self.annotation_changes[key] = value

    def write(self, service: Obj) -> Write | None:
        """The patch that stores this pass's changes; None if there are none."""
        if self.record != self.stored:
            self.annotation_changes[names.SERVICE_RECORD] = self.record.dump()
        meta = {"labels": self.label_changes, "annotations": self.annotation_changes}
        changes: Obj = {"metadata": {key: part for key, part in meta.items() if part}}
        done = None
        if self.spec_changes:
            changes["spec"] = self.spec_changes
            done = Event(Ref.to(service), "UpdatedRayCluster", f"Updated RayCluster {self.name} in place")
        if self.deleting or not any(changes.values()):
            return None
        return patch(kinds.RAY_CLUSTER, self.obj, changes, service, done=done)


def takes_requests(pod: Pod) -> bool:
    return pod.labels.get(names.SERVE) == "true"
