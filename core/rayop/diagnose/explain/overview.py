"""`rayop explain` for a parent that has several clusters at once, such as a RayService in an upgrade."""

from __future__ import annotations

from dataclasses import replace

from rayop.api import kinds, names
from rayop.diagnose.explain.blocker import ADMISSION, ASK_FOR_DOCTOR, GANG, WORKLOAD, Blocker
from rayop.diagnose.explain.report import ExplainReport, Node
from rayop.diagnose.snapshot import Snapshot, title
from rayop.kinds.cluster.status import INVALID, WAITING
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, condition, dig
from rayop.reconcile.ray_kind import Overview


def explain_overview(
    snapshot: Snapshot, obj: Obj, overview: Overview, reports: dict[str, ExplainReport]
) -> ExplainReport:
    """`reports` are those of its clusters, by name. Only the one that the parent waits for can be what blocks."""
    root = Node(f"{title(obj)}: {overview.state}")
    clusters_blocker = _clusters_blocker(overview, reports)
    blocker = clusters_blocker or _own_blocker(obj, overview)
    for member in overview.members:
        report = reports.get(member.name)
        node = report.tree if report else Node(f"RayCluster {member.name}: does not exist yet")
        is_awaited = member.name == overview.blocked_member
        if not (is_awaited and clusters_blocker):
            _unmark(node)
            node.blocks = is_awaited
        node.text = f"{member.role} {node.text}"
        node.children += map(Node, member.facts)
        root.children.append(node)
    root.blocks = blocker is not None and not overview.blocked_member
    since = epoch(overview.blocker.get("lastTransitionTime")) if overview.blocker else 0
    return ExplainReport(
        kind=obj["kind"],
        namespace=obj["metadata"]["namespace"],
        name=obj["metadata"]["name"],
        state=overview.state,
        finished=False,
        tree=root,
        blocker=blocker,
        outcome="",
        unreadable=sorted(kind.resource for kind in snapshot.forbidden & {kinds.RAY_CLUSTER, kinds.POD}),
        waited=max(0, int(snapshot.now - since)) if since else None,
    )


def _clusters_blocker(overview: Overview, reports: dict[str, ExplainReport]) -> Blocker | None:
    """What blocks the awaited cluster, if it says that it waits. If not, what the parent heard from Ray says more."""
    cluster = next((member.obj for member in overview.members if member.name == overview.blocked_member), None)
    if not (condition(cluster, WAITING) or condition(cluster, INVALID)):
        return None
    if (blocker := reports[overview.blocked_member].blocker) is None:
        return None
    advice = blocker.advice
    if blocker.at == GANG or blocker.at.startswith(ADMISSION):
        advice = f"{advice} {overview.advice_without_room}".strip()
    return replace(blocker, advice=advice, details=[*blocker.details, *overview.notes])


def _own_blocker(obj: Obj, overview: Overview) -> Blocker | None:
    if (manager := dig(obj, "spec.managedBy")) not in names.MANAGED_HERE:
        return Blocker(WORKLOAD, f"it is managed by {manager}", "Look in the cluster to which that sent it.")
    if not obj.get("status"):
        message = "nothing has acted on it: it is new, or no operator serves its kind in its namespace"
        return Blocker(WORKLOAD, message, ASK_FOR_DOCTOR)
    if overview.blocker:
        return Blocker(WORKLOAD, overview.blocker.get("message", ""), overview.advice, list(overview.notes))
    return None


def _unmark(node: Node) -> None:
    node.blocks = False
    for child in node.children:
        _unmark(child)
