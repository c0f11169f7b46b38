"""A RayJob or a standalone RayCluster as the operator sees it, with one interface for both."""

from __future__ import annotations

import dataclasses

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.kinds.cluster import standalone
from rayop.kinds.cluster.cluster import PROVISIONED, Cluster
from rayop.kinds.cluster.status import HEAD_READY
from rayop.kinds.job import life as job_life
from rayop.kinds.job.spec import State
from rayop.kube.kinds import Obj, condition, deleting, dig
from rayop.plugin.plugin import Plugin
from rayop.reconcile.plan import Plan
from rayop.reconcile.world import World
from rayop.workload.admit import selection
from rayop.workload.record import stored_record


class Subject:
    def __init__(self, world: World, obj: Obj) -> None:
        self.world, self.obj, self.kind = world, obj, obj["kind"]
        meta = obj["metadata"]
        self.namespace, self.name, self.uid = meta["namespace"], meta["name"], meta["uid"]
        self.job = job_life.find_attempt(world, Plan(), obj) if self.kind == kinds.RAY_JOB.name else None
        self.cluster: Cluster | None
        """Its own; None for a job on a shared cluster."""
        if self.job:
            self.cluster, self.chain = self.job.own, job_life.plugin_chain(self.job)
        else:
            self.cluster = Cluster(world, Plan(), obj)
            self.chain = standalone.plugin_chain(self.cluster)

    @property
    def state(self) -> str:
        """For display."""
        if self.job:
            return self.job.state.value or "New"
        if not self.obj.get("status"):
            return "New"
        if self.serves and self.running:
            return "Ready"
        return str(dig(self.obj, "status.state", "provisioning")).capitalize()

    @property
    def serves(self) -> bool:
        """It is a RayService's cluster, whose workers are not ready until they host a replica."""
        return bool(dig(self.obj, "metadata.labels", {}).get(names.ORIGIN_KIND) == kinds.RAY_SERVICE.name)

    @property
    def running(self) -> bool:
        if self.job:
            return self.job.state == State.RUNNING
        if self.serves and condition(self.obj, PROVISIONED) and condition(self.obj, HEAD_READY):
            return True
        return bool(dig(self.obj, "status.state") == "ready")

    @property
    def failed(self) -> bool:
        return self.job is not None and self.job.state == State.FAILED

    @property
    def finished(self) -> bool:
        return self.job is not None and self.job.state in (State.COMPLETE, State.FAILED)

    @property
    def suspended(self) -> bool:
        return bool(dig(self.obj, "spec.suspend") or dig(self.obj, "spec.idleSuspend"))

    @property
    def wants_pods(self) -> bool:
        if self.suspended or self.finished or deleting(self.obj):
            return False
        if self.job:
            return self.job.state not in (State.INVALID, State.RUNNING) and not self.job.problems
        return self.cluster is not None and not self.cluster.problems

    @property
    def pods(self) -> list[Pod]:
        return [pod for pod_index in self.chain.pod_indexes for pod in pod_index]

    @property
    def ray_objects(self) -> list[Obj]:
        """The workload, and a job's own cluster."""
        return [self.obj, self.cluster.obj] if self.job and self.cluster else [self.obj]

    def plugin_objects(self, plugin: Plugin) -> list[Obj]:
        """The plugin's objects that belong to it, whoever made them."""
        read, owners = self.world.read, self.chain.owners
        return [
            obj for kind in plugin.declaration.owns for uid in owners for obj in read.owned(kind, self.namespace, uid)
        ]

    def infer_plugins(self) -> None:
        """Take its plugins from what the objects show, for want of the operator's config."""
        stored = (stored_record(obj, self.uid) for obj in self.ray_objects)
        records = [record for record in stored if record]
        if not records:
            pod = next(iter(self.pods), None)
            records = [selection.infer(self.world, obj, pod, self.chain.record) for obj in self.ray_objects]
        admissions = records[0].admissions or list(filter(None, [self._uninvited_admission_plugin()]))
        placement = next((record.placement for record in records if record.placement), "")
        record = self.chain.record.with_plugins(records[0].edit, admissions, placement)
        self.chain = dataclasses.replace(self.chain, record=record, selection_error="")

    def _uninvited_admission_plugin(self) -> str:
        """An admission scheduler can act on a workload that the operator never handed to it."""
        labels = dig(self.obj, "metadata.labels", {})
        for plugin in self.world.plugins:
            if plugin.declaration.role != "admission" or plugin.declaration.shares_out:
                continue
            labelled = any(key in labels for key in plugin.declaration.labels)
            if labelled or self.plugin_objects(plugin) or self.chain.submitter_suspended:
                return plugin.name
        return ""
