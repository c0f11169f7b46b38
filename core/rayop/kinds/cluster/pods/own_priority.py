"""Worker groups with a priority of their own, so that they can be preempted without the rest of their workload.

Such a group is outside the gang: it has no minimum, and its pods are made only once the gang is placed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping

from rayop.api import kinds, names
from rayop.cache.pod_index import PodIndex
from rayop.kinds.cluster.spec import RayClusterSpec, WorkerGroupSpec
from rayop.kube.frozen import freeze
from rayop.kube.kinds import dig
from rayop.plugin.workload import PodSet
from rayop.reconcile.world import World


def labelled_priority(group: WorkerGroupSpec, workload_labels: Mapping[str, str]) -> str:
    """The class that the group's template names, unless it is the whole workload's."""
    name = str(dig(group.template, "metadata.labels", {}).get(names.PRIORITY_CLASS) or "")
    return "" if name == workload_labels.get(names.PRIORITY_CLASS) else name


def awaited_workers(spec: RayClusterSpec, labels: Mapping[str, str], starts_small: bool) -> int:
    """How many workers the gang has, going by the spec alone."""
    elastic = spec.enable_in_tree_autoscaling or starts_small
    return sum(group.gang(elastic or bool(labelled_priority(group, labels))) for group in spec.worker_group_specs)


def own_priorities(world: World, spec: RayClusterSpec, labels: Mapping[str, str], pods: PodIndex) -> dict[str, str]:
    """The class of each group that has its own, by the group's name."""
    return {group.group_name: name for group, name, obstacle in _requests(world, spec, labels, pods) if not obstacle}


def ignored_priorities(world: World, spec: RayClusterSpec, labels: Mapping[str, str], pods: PodIndex) -> Iterator[str]:
    """A warning for each group that asks for a priority of its own and cannot have it."""
    for group, name, obstacle in _requests(world, spec, labels, pods):
        if obstacle:
            yield f"group {group.group_name} does not get the priority {name} of its own: {obstacle}"


def _requests(
    world: World, spec: RayClusterSpec, labels: Mapping[str, str], pods: PodIndex
) -> Iterator[tuple[WorkerGroupSpec, str, str]]:
    """Each group that names a class, with the class and what keeps the group from it."""
    for group in spec.worker_group_specs:
        if name := labelled_priority(group, labels):
            yield group, name, _obstacle(world, group, name, pods)


def _obstacle(world: World, group: WorkerGroupSpec, name: str, pods: PodIndex) -> str:
    if group.min_replicas:
        return "its minReplicas are part of the gang, which has one priority. Set minReplicas to 0"
    if not world.read.get(kinds.PRIORITY_CLASS, "", name) and not world.read.unavailable(kinds.PRIORITY_CLASS, ""):
        return "there is no such PriorityClass"
    pod = next(iter(pods[group.group_name].pods.values()), None)
    if pod and names.OWN_PRIORITY not in pod.annotations:
        return "its pods were made as part of the gang, and it stays there while it has any"
    return ""


def with_own_priority(pod_set: PodSet, name: str) -> PodSet:
    meta, spec = pod_set.template["metadata"], pod_set.template["spec"]
    template = {
        "metadata": {**meta, "annotations": {**meta.get("annotations", {}), names.OWN_PRIORITY: name}},
        "spec": {**spec, "priorityClassName": spec.get("priorityClassName") or name},
    }
    return dataclasses.replace(pod_set, minimum=0, priority_class=name, template=freeze(template))
