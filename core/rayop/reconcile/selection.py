"""Which plugins serve a workload. One that has pods keeps those that made them."""

from __future__ import annotations

from collections.abc import Mapping

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.store import Reader
from rayop.kube.kinds import Obj, controller
from rayop.reconcile.record import Record, stored_record
from rayop.reconcile.world import World
from rayop.scheduling.registry import NO_PLUGIN


def choose(world: World, labels: Mapping[str, str], record: Record) -> tuple[Record, str]:
    """For a workload with no pods: the record with its plugins, and why it must be held, if it must."""
    plugins, asked = world.plugins, labels.get(names.SCHEDULER)
    placement = plugins.default if asked is None else "" if asked in NO_PLUGIN else plugins.aliases.get(asked, asked)
    held = ""
    if placement and placement not in plugins.enabled:
        enabled = ", ".join([*plugins.enabled, "default"])
        placement, held = "", f"the label {names.SCHEDULER} names {asked!r}, which is not enabled: use one of {enabled}"
    if (record.admission, record.placement) == (plugins.admission, placement):
        return record, held
    return record.replace(admission=plugins.admission, placement=placement), held


def plugins_in_use(read: Reader) -> set[str]:
    """Those that the records of workloads with pods name."""
    found = set()
    for cluster in read.everywhere(kinds.RAY_CLUSTER):
        meta, owner = cluster["metadata"], controller(cluster)
        record = stored_record(cluster, owner["uid"] if owner.get("kind") == "RayJob" else meta["uid"])
        if record and read.pod_indexes(kinds.POD, meta["namespace"], meta["name"]):
            found |= {record.admission, record.placement}
    return found - {""}


def infer(world: World, owner: Obj, pod: Pod | None, record: Record) -> Record:
    """For a workload whose pods another operator made: the record with the plugins that match them."""
    meta = owner["metadata"]
    placers = [plugin for plugin in world.plugins if plugin.declaration.role == "placement"]
    by_object = [
        plugin
        for plugin in placers
        for kind in plugin.declaration.owns
        if world.read.owned(kind, meta["namespace"], meta["uid"])
    ]
    by_name = [plugin for plugin in placers if pod and plugin.scheduler_name == pod.scheduler not in NO_PLUGIN]
    placement = next((plugin.name for plugin in (*by_name, *by_object)), "")
    return record.replace(admission=world.plugins.admission, placement=placement)
