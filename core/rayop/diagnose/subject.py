"""A RayJob or a standalone RayCluster as the operator sees it, behind one face."""

from __future__ import annotations

import dataclasses

from rayop.controllers.cluster.cluster import Cluster
from rayop.controllers.cluster.standalone import chain_of
from rayop.controllers.job.attempt import Attempt
from rayop.controllers.job.spec import State
from rayop.kube.kinds import Obj, dig
from rayop.reconcile import selection
from rayop.reconcile.plan import Plan
from rayop.reconcile.record import stored_record
from rayop.reconcile.world import World
from rayop.scheduling.plugin import Plugin


class Subject:
    def __init__(self, world: World, obj: Obj) -> None:
        self.world, self.obj, meta = world, obj, obj["metadata"]
        self.kind, self.namespace, self.name, self.uid = obj["kind"], meta["namespace"], meta["name"], meta["uid"]
        self.job = Attempt(world, obj) if self.kind == "RayJob" else None
        self.cluster: Cluster | None
        """Its own; None for a job on a shared cluster."""
        if self.job:
            self.cluster, self.chain = self.job.own, self.job.chain
        else:
            self.cluster = Cluster(world, Plan(), obj)
            self.chain = chain_of(self.cluster)

    @property
    def state(self) -> str:
        if self.job:
            return self.job.state.value or "New"
        return str(dig(self.obj, "status.state", "provisioning" if self.obj.get("status") else "new")).capitalize()

    @property
    def finished(self) -> bool:
        return self.job is not None and self.job.state in (State.COMPLETE, State.FAILED)

    @property
    def suspended(self) -> bool:
        return bool(dig(self.obj, "spec.suspend"))

    def plugin_objects(self, plugin: Plugin) -> list[Obj]:
        """The plugin's objects that belong to it, whoever made them."""
        read, owners = self.world.read, self.chain.owners
        return [
            obj for kind in plugin.declaration.owns for uid in owners for obj in read.owned(kind, self.namespace, uid)
        ]

    def recall_plugins(self) -> Subject:
        """Go by what the objects show, for want of the operator's config."""
        chain, owners = self.chain, [self.obj, *([self.cluster.obj] if self.cluster else [])]
        pod = next((pod for pod_index in chain.pod_indexes for pod in pod_index), None)
        records = [record for owner in owners if (record := stored_record(owner, self.uid))] or [
            selection.infer(self.world, owner, pod, chain.record) for owner in owners
        ]
        labels = dig(self.obj, "metadata.labels", {})
        # An admission scheduler can act on a workload that the operator never handed to it.
        involved = (
            plugin.name
            for plugin in self.world.plugins
            if plugin.declaration.role == "admission"
            and (self.plugin_objects(plugin) or labels.keys() & plugin.declaration.labels or chain.submitter_suspended)
        )
        placement = next((record.placement for record in records if record.placement), "")
        record = chain.record.replace(admission=records[0].admission or next(involved, ""), placement=placement)
        self.chain = dataclasses.replace(chain, record=record, selection_error="")
        return self
