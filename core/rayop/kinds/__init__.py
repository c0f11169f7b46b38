"""The table of kinds, and `decide`. Dispatch, watches, CRDs, RBAC and the commands' kind names all come from it."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.config.settings import GATES, Config
from rayop.kinds.annotations import UNKNOWN, unknown_annotations
from rayop.kinds.cluster import kind as cluster
from rayop.kinds.cluster.owner import owning_job
from rayop.kinds.cron import kind as cron
from rayop.kinds.job import kind as job
from rayop.kinds.service import kind as service
from rayop.kinds.service.takeover import plan_for_contested_cluster
from rayop.kube.kinds import Kind, Obj, controller, deleting, dig
from rayop.reconcile.plan import Plan
from rayop.reconcile.ray_kind import RayKind
from rayop.reconcile.world import World

__all__ = [
    "CLUSTER_TRAITS",
    "KINDS",
    "KIND_NAMES",
    "REQUIRED",
    "WATCHED",
    "decide",
    "enabled_kinds",
    "on_demand_kinds",
    "owning_job",
    "watched_kinds",
]

KINDS: dict[str, RayKind] = {row.kind.name: row for row in (cluster.KIND, job.KIND, cron.KIND, service.KIND)}
KIND_NAMES = sorted(KINDS, key=lambda name: KINDS[name] is not job.KIND)
"""In the order in which the commands name and search them: RayJob first, since most users mean one."""
CLUSTER_TRAITS = {name: row.cluster_traits for name, row in KINDS.items()}


def decide(world: World, kind: str, namespace: str, name: str) -> Plan:
    row = KINDS[kind]
    obj = world.read.get(row.kind, namespace, name)
    if not row.enabled(world.config):
        return Plan()
    if obj is None:
        return row.decide_remains(world, namespace, name)
    if dig(obj, "spec.managedBy") not in names.MANAGED_HERE and not _is_departing_child_cluster(obj):
        return Plan()
    if world.read.unavailable(row.kind, namespace):  # the cached object may be out of date
        return Plan()
    if row is cluster.KIND and (plan := plan_for_contested_cluster(world, obj)):
        return plan
    plan = row.decide(world, obj)
    if not row.has_ended(obj) and not deleting(obj):
        for message in unknown_annotations(obj, world.plugins):
            plan.warn(obj, UNKNOWN, message)
    return plan


def _is_departing_child_cluster(obj: Obj) -> bool:
    """A job's or a service's cluster has its template's `managedBy`, but our finalizers, which only we take off."""
    parent = controller(obj).get("kind")
    return deleting(obj) and parent in (kinds.RAY_JOB.name, kinds.RAY_SERVICE.name)


def enabled_kinds(config: Config) -> list[RayKind]:
    return [row for row in KINDS.values() if row.enabled(config)]


def watched_kinds(config: Config) -> tuple[Kind, ...]:
    """What the core watches under this config. Plugins add their own."""
    rows = enabled_kinds(config)
    return tuple(dict.fromkeys(kind for row in rows for kind in (row.kind, *row.children_under(config), *row.reads)))


def on_demand_kinds(config: Config) -> tuple[Kind, ...]:
    """What the core also watches, from when a plan first asks for it."""
    return tuple(kind for row in enabled_kinds(config) for kind in row.on_demand_under(config))


_EVERY_GATE_ON = Config.model_validate({"featureGates": dict.fromkeys(GATES, True)})
WATCHED = (*watched_kinds(_EVERY_GATE_ON), *on_demand_kinds(_EVERY_GATE_ON))
"""All that the core may watch."""
REQUIRED = (*(row.kind for row in KINDS.values() if not row.optional), kinds.POD, kinds.SUBMITTER_POD)
"""While one of these cannot be listed, nothing is decided: without RayJobs, their clusters would seem orphaned.

Any other kind that cannot be listed holds only the workloads that need it."""
