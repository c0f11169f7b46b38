"""Selects a workload's plugins. A workload that has pods keeps the plugins that made them."""

from __future__ import annotations

from collections.abc import Mapping

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.store import Reader
from rayop.kube.kinds import Obj, controller
from rayop.plugin.registry import NO_PLUGIN
from rayop.reconcile.world import World
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.record import Record, stored_record

STOCK = "default"
"""Kubernetes' own scheduler, as a label and `alsoEnabled` name it."""


def select(
    world: World, owner: Obj, record: Record, pod: Pod | None, is_bound: bool, trusted: Record | None
) -> tuple[Record, str]:
    """The record with the workload's plugins, and why the workload must be held, if it must.

    It follows its labels and the operator's config until it has a pod or otherwise `is_bound`. From then on it keeps
    the plugins of its `trusted` record."""
    if pod is None and not is_bound:
        return choose(world, owner["metadata"].get("labels") or {}, record)
    return record.with_plugins_of(trusted) if trusted else infer(world, owner, pod, record), ""


def choose(world: World, labels: Mapping[str, str], record: Record) -> tuple[Record, str]:
    """For a workload with no pods: the record with its plugins, and why it must be held, if it must."""
    plugins, label = world.plugins, labels.get(names.SCHEDULER)
    if label is None:
        placement = plugins.default
    elif label in NO_PLUGIN or not plugins.enabled:
        placement = ""
    else:
        placement = plugins.aliases.get(label, label)
    enabled = [*plugins.enabled, STOCK] if _may_opt_out(world) else plugins.enabled
    error = ""
    if (placement or STOCK) not in enabled:
        error = f"the label {names.SCHEDULER} names {label!r}, which is not enabled: use one of {', '.join(enabled)}"
        placement = ""
    return record.with_plugins(plugins.edit, plugins.admissions, placement), error


def _may_opt_out(world: World) -> bool:
    """Whether a workload may do without a placement plugin, and so without that scheduler's queues."""
    return not world.plugins.default or any(name and name in NO_PLUGIN for name in world.config.also_enabled)


def must_be_placed(chain: PluginChain) -> bool:
    """Whether the workload's owner has no say in which scheduler places its pods."""
    return bool(chain.record.placement) and not _may_opt_out(chain.world)


def why_bypassed(chain: PluginChain) -> str:
    """How the workload's pods would get a node without its placement plugin's scheduler. Empty if they would not."""
    if not must_be_placed(chain):
        return ""
    for pod_set in chain.workload.pod_sets:
        if pod_set.template["spec"].get("nodeName"):
            return (
                f"the template of {pod_set.name} sets nodeName, which takes its pods past the scheduler: "
                "select the node with a nodeSelector on kubernetes.io/hostname"
            )
    return ""


def plugins_in_use(read: Reader) -> set[str]:
    """The plugins named in the records of workloads that have pods."""
    found: set[str] = set()
    for cluster in read.everywhere(kinds.RAY_CLUSTER):
        meta, owner = cluster["metadata"], controller(cluster)
        workload_uid = owner["uid"] if owner.get("kind") == "RayJob" else meta["uid"]
        record = stored_record(cluster, workload_uid)
        if record and read.pod_indexes(kinds.POD, meta["namespace"], meta["name"]):
            found.update(record.plugins)
    return found


def infer(world: World, owner: Obj, pod: Pod | None, record: Record) -> Record:
    """For a workload whose pods another operator made: the record with the plugins that match them."""
    return record.with_plugins(world.plugins.edit, world.plugins.admissions, _infer_placement(world, owner, pod))


def _infer_placement(world: World, owner: Obj, pod: Pod | None) -> str:
    """The plugin whose scheduler the pod names, or else one that the workload has objects of."""
    meta = owner["metadata"]
    candidates = [plugin for plugin in world.plugins if plugin.declaration.role == "placement"]
    if pod and pod.scheduler not in NO_PLUGIN:
        for plugin in candidates:
            if plugin.scheduler_name == pod.scheduler:
                return plugin.name
    for plugin in candidates:
        if any(world.read.owned(kind, meta["namespace"], meta["uid"]) for kind in plugin.declaration.owns):
            return plugin.name
    return ""
