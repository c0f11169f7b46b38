"""Follows Kueue's built-in Ray integration, which makes the Workload and holds a workload through `spec.suspend`."""

from collections.abc import Iterator

from rayop import Decision, Object, Verdict, View, Wait, Workload, condition
from rayop_kueue import api, request, topology, waits

UPGRADE_OF = "rayop.io/upgrade-of"
"""An annotation that a RayService's new cluster has until the old one is gone."""


def has_admitted(workload: Workload) -> bool:
    """Whether Kueue marked the workload's templates, or its RayService's, on admitting it.

    A RayService is admitted for one cluster, so that does not cover the second cluster of an upgrade."""
    marked = any(api.POD_SET_LABEL in pod_set.template["metadata"]["labels"] for pod_set in workload.pod_sets[:1])
    return marked and UPGRADE_OF not in workload.annotations


def has_made_a_workload(view: View) -> bool:
    return not all(map(view.made, view.owned(api.WORKLOAD)))


def decide(workload: Workload, view: View, queue: str) -> Decision:
    """A workload that is not suspended has been admitted, unless it is elastic.

    When Kueue preempts an elastic one that has a pending slice, it frees the quota and does not suspend it."""
    live = api.unfinished(view)
    if api.is_marked_elastic(workload) and live:
        has_pods = any(view.pods())
        if has_pods and not any(map(api.has_reservation, live)):
            reason = "Kueue took its quota away while it waited for more"
            return Decision(verdict=Verdict.EVICT, reason=reason, queue=queue)
        if not has_pods and not any(map(api.is_admitted, live)):
            return Decision(verdict=Verdict.HOLD, reason=waits.pending_reason(live[0], view), queue=queue)
    return Decision(queue=queue, warnings=list(_warnings(workload)))


def _warnings(workload: Workload) -> Iterator[str]:
    yield from topology.warnings(workload, built_in=True)
    for pod_set in workload.pod_sets:
        if pod_set.count > pod_set.declared:
            charged = f"Kueue charges {pod_set.declared} pods of {pod_set.name}, and {pod_set.count} run"
            yield f"{charged}: raise replicas to minReplicas"
    has_spare_pods = any(each.role == "worker" and each.count > each.minimum for each in workload.pod_sets)
    if workload.elastic and has_spare_pods and not workload.autoscaling:
        yield "it cannot start at minReplicas: Kueue's built-in integration admits all of `replicas` or none"


def explain(workload: Workload, view: View, queue: str, detailed: bool) -> Wait | None:
    live = api.unfinished(view)
    admitted = next(filter(api.is_admitted, live), None)
    pending = next((wl for wl in live if not api.is_admitted(wl)), None)
    if pending and admitted:
        wait = Wait(message=waits.pending_reason(pending, view), refused=_refused(workload, admitted, pending))
        return waits.with_advice(wait, view, pending, detailed)
    if pending:
        return waits.before_admission(workload, view, pending, detailed)
    if not live and workload.suspended and queue:
        return _explain_no_workload(workload, view)
    return None


def _refused(workload: Workload, admitted: Object, pending: Object) -> list[str]:
    """One slice asks for every group's scale-up, and only Kueue's message says which of them does not fit."""
    if not (answer := condition(pending, "QuotaReserved", "False")):
        return []
    before, after = api.counts(admitted), api.counts(pending)
    names = [pod_set.name for pod_set in workload.pod_sets]
    grown = [name for name in names if after.get(name.lower(), 0) > before.get(name.lower(), 0)]
    return [name for name in grown if f"pod set {name.lower()}:" in answer.get("message", "")] or grown


def _explain_no_workload(workload: Workload, view: View) -> Wait | None:
    """Kueue's webhook suspended it, and Kueue will make no Workload."""
    if view.knows(api.PRIORITY_CLASS) and (missing := request.missing_priority_class(workload, view)):
        cause = missing
    elif not workload.members and workload.kind == "RayJob" and len(workload.pod_sets) < 2:
        cause = (
            "it does not queue a job that has a clusterSelector. Remove spec.suspend, and rayop queues the submitter"
        )
    elif len(workload.pod_sets) > api.MAX_POD_SETS:
        cause = f"it takes at most {api.MAX_POD_SETS} pod sets, the head and the submitter included"
    elif any(pod_set.name.lower() == "submitter" for pod_set in workload.pod_sets):
        cause = "it uses the name `submitter` itself. Rename that worker group"
    else:
        return None
    return Wait(message=f"Kueue makes no Workload for this: {cause}", hopeless=True)
