"""Sizes pod sets from the finished pods. A spec is rendered once, and again only when it or a default changes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rayop.api import names
from rayop.cache.pod_index import NO_PODS, PodIndex
from rayop.kinds.cluster.elasticity import Elasticity
from rayop.kinds.cluster.pods.own_priority import own_priorities, with_own_priority
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.pods import pod_template
from rayop.kinds.cluster.spec import WorkerGroupSpec
from rayop.kube.frozen import freeze_sharing
from rayop.kube.kinds import Obj
from rayop.plugin.pod_patch import container_names
from rayop.plugin.workload import PodSet
from rayop.reconcile.problems import Problem
from rayop.reconcile.world import World
from rayop.workload.admit.server_defaults import ServerDefaults


def cluster_pod_sets(
    world: World, cluster: Blueprint, problems: Sequence[Problem], pods: PodIndex = NO_PODS
) -> tuple[PodSet, ...]:
    """The sets that are free of problems."""
    if any(problem.group is None for problem in problems):
        return ()
    # Only fault tolerance puts the UID in a pod. Without it, a job's cluster is rendered once: before it exists.
    if cluster.uid and not cluster.fault_tolerant:
        cluster = replace(cluster, uid="")
    spec, invalid = cluster.spec, {problem.group for problem in problems}
    workers = [group for group in spec.worker_group_specs if group.group_name not in invalid]
    templates = (group.template for group in (spec.head_group_spec, *workers))
    defaults = ServerDefaults.read(world, cluster.namespace, templates)
    priorities = own_priorities(world, spec, cluster.labels, pods)

    def build() -> tuple[PodSet, ...]:
        in_namespace = replace(cluster, floor=defaults.floor)
        pod_sets = [_head_pod_set(in_namespace, defaults)]
        for group in workers:
            pod_set = _worker_pod_set(in_namespace, group, defaults)
            priority = priorities.get(group.group_name)
            pod_sets.append(with_own_priority(pod_set, priority) if priority else pod_set)
        return tuple(pod_sets)

    return world.memo(("pod sets", cluster.name), (cluster, invalid, defaults, priorities), build)


def _head_pod_set(cluster: Blueprint, defaults: ServerDefaults) -> PodSet:
    template = pod_template(cluster, names.HEAD_GROUP, cluster.spec.head_group_spec)
    return PodSet(
        name=names.HEAD_GROUP,
        role="head",
        count=1,
        minimum=1,
        declared=1,
        template=freeze_sharing(template),
        requests=defaults.requests(template),
        added_containers=_added_containers(cluster.spec.head_group_spec.template, template),
    )


def _worker_pod_set(cluster: Blueprint, group: WorkerGroupSpec, defaults: ServerDefaults) -> PodSet:
    template = pod_template(cluster, group.group_name, group)
    starts_small = Elasticity.of(cluster.annotations, cluster.config).start_at_min_replicas
    return PodSet(
        name=group.group_name,
        role="worker",
        count=group.pods,
        minimum=group.gang(cluster.spec.enable_in_tree_autoscaling or starts_small),
        hosts=group.num_of_hosts,
        declared=group.replicas * group.num_of_hosts,
        indexed=cluster.config.gate("RayMultiHostIndexing"),
        template=freeze_sharing(template),
        requests=defaults.requests(template),
        added_containers=_added_containers(group.template, template),
    )


def _added_containers(written: Obj, rendered: Obj) -> tuple[str, ...]:
    own = container_names(written["spec"])
    return tuple(name for name in container_names(rendered["spec"]) if name not in own)


def submitter_pod_set(world: World, namespace: str, template: Obj) -> PodSet:
    defaults = ServerDefaults.read(world, namespace, [template])

    def build() -> PodSet:
        return PodSet(
            name=names.SUBMITTER_GROUP,
            role="submitter",
            count=1,
            minimum=0,
            declared=1,
            template=freeze_sharing(template),
            requests=defaults.requests(template),
        )

    return world.memo("submitter", (template, defaults), build)
