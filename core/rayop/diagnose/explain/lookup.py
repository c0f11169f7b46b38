"""Finds the workloads that a user names."""

from __future__ import annotations

from rayop.api import kinds
from rayop.config.settings import near
from rayop.diagnose.snapshot import Snapshot
from rayop.errors import UserError
from rayop.kinds import KIND_NAMES, KINDS, owning_job
from rayop.kube.kinds import Kind, Obj
from rayop.reconcile.problems import summary


def workloads(snapshot: Snapshot) -> list[Obj]:
    """Every RayJob and standalone RayCluster. Raises UserError if neither kind can be listed."""
    if not snapshot.knows(kinds.RAY_JOB) and not snapshot.knows(kinds.RAY_CLUSTER):
        _require_listed(snapshot, kinds.RAY_JOB)
    read = snapshot.read
    standalone = [cluster for cluster in read.everywhere(kinds.RAY_CLUSTER) if not owning_job(read, cluster)]
    found = [*read.everywhere(kinds.RAY_JOB), *standalone]
    return sorted(found, key=lambda obj: (obj["metadata"]["namespace"], obj["metadata"]["name"]))


def invalid_parents(snapshot: Snapshot) -> list[Obj]:
    """RayCronJobs and the like whose spec is invalid. They stand for themselves, since no child tells of that."""
    parents = (obj for row in KINDS.values() if row.parent for obj in snapshot.read.everywhere(row.kind))
    return [obj for obj in parents if spec_problems(snapshot, obj)]


def parents(snapshot: Snapshot) -> list[Obj]:
    """Those that stand for themselves: every RayService, and any other parent whose spec is invalid."""
    rows = (row for row in KINDS.values() if row.parent and row.parent.overview)
    with_overview = [obj for row in rows for obj in snapshot.read.everywhere(row.kind)]
    return with_overview + [obj for obj in invalid_parents(snapshot) if obj not in with_overview]


def spec_problems(snapshot: Snapshot, obj: Obj) -> str:
    _, problems = KINDS[obj["kind"]].read(obj, snapshot.config)
    return summary(problems)


def find(snapshot: Snapshot, kind_name: str, namespace: str, name: str) -> Obj:
    """The workload that stands for the named object. With no kind, a job is preferred to a cluster."""
    searched = [KINDS[each].kind for each in ([kind_name] if kind_name else KIND_NAMES)]
    for kind in searched:
        if obj := snapshot.read.get(kind, namespace, name):
            return _workload_for(snapshot, obj)
    _require_listed(snapshot, searched[0])
    others = [obj["metadata"]["name"] for kind in searched for obj in snapshot.read.in_namespace(kind, namespace)]
    raise UserError(f"there is no {kind_name or 'workload'} {name!r} in namespace {namespace}{near(name, others)}")


def _workload_for(snapshot: Snapshot, obj: Obj) -> Obj:
    if parent := KINDS[obj["kind"]].parent:
        if parent.current_child is None or spec_problems(snapshot, obj):
            return obj
        return parent.current_child(snapshot.read, obj)
    if obj["kind"] == kinds.RAY_CLUSTER.name:
        return owning_job(snapshot.read, obj) or obj
    return obj


def _require_listed(snapshot: Snapshot, kind: Kind) -> None:
    if kind in snapshot.absent:
        raise UserError(f"this cluster has no CRD {kind.resource}: check --context, or install rayop")
    if kind in snapshot.forbidden:
        raise UserError(f"{snapshot.read.unavailable(kind, '')}: pass -n with a namespace that you may read")
