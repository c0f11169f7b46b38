"""Sizes pod sets from the finished pods. A spec is rendered once, and again only when it or a default changes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rayop.api import kinds, names
from rayop.controllers.cluster.render.blueprint import Blueprint
from rayop.controllers.cluster.render.pods import pod_template
from rayop.controllers.cluster.spec import GroupSpec
from rayop.kube.frozen import freeze
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.problems import Problem
from rayop.reconcile.world import World
from rayop.scheduling.requests import effective_requests, limit_range_defaults
from rayop.scheduling.workload import PodSet


def _admission(world: World, namespace: str, templates: Iterable[Obj]) -> tuple[Obj, dict[str, Obj | None]]:
    """What the API server will add: LimitRange defaults, and the RuntimeClasses by name."""
    used = filter(None, (dig(template, "spec.runtimeClassName") for template in templates))
    classes = {name: world.read.get(kinds.RUNTIME_CLASS, "", name) for name in used}
    return limit_range_defaults(world.read.in_namespace(kinds.LIMIT_RANGE, namespace)), classes


def _sized(template: Obj, defaults: Obj, classes: dict[str, Obj | None]) -> Obj:
    runtime_class = classes.get(template["spec"].get("runtimeClassName"))
    return {"template": freeze(template), "requests": effective_requests(template["spec"], defaults, runtime_class)}


def cluster_pod_sets(
    world: World, cluster: Blueprint, problems: Sequence[Problem], revision: object
) -> tuple[PodSet, ...]:
    """The sets that are free of problems. `revision` changes whenever the blueprint does."""
    if any(problem.group is None for problem in problems):
        return ()
    spec, invalid = cluster.spec, {problem.group for problem in problems}
    workers = [group for group in spec.worker_group_specs if group.group_name not in invalid]
    admission = _admission(world, cluster.namespace, (group.template for group in (spec.head_group_spec, *workers)))

    def sized(name: str, group: GroupSpec) -> Obj:
        return {"name": name, **_sized(pod_template(cluster, name, group), *admission)}

    def build() -> tuple[PodSet, ...]:
        head = PodSet(role="head", count=1, minimum=1, declared=1, **sized(names.HEAD_GROUP, spec.head_group_spec))
        return head, *(
            PodSet(
                role="worker",
                count=group.pods,
                minimum=group.gang(spec.enable_in_tree_autoscaling),
                hosts=group.num_of_hosts,
                declared=group.replicas * group.num_of_hosts,
                **sized(group.group_name, group),
            )
            for group in workers
        )

    return world.memo(("pod sets", cluster.name), (revision, admission), build)


def submitter_pod_set(world: World, namespace: str, template: Obj) -> PodSet:
    admission = _admission(world, namespace, [template])

    def build() -> PodSet:
        sized = _sized(template, *admission)
        return PodSet(name=names.SUBMITTER_GROUP, role="submitter", count=1, minimum=0, declared=1, **sized)

    return world.memo("submitter", (template, admission), build)
