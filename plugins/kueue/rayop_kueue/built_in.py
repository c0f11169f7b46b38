"""Follows Kueue's built-in Ray integration, which makes the Workload and holds a workload through `spec.suspend`."""

from collections.abc import Iterator, Mapping

from rayop import Decision, Object, PodSet, Verdict, View, Wait, Workload, condition, epoch
from rayop_kueue import api, charged, request, topology, waits


def decide(workload: Workload, view: View, queue: str) -> Decision:
    """No more pods than Kueue has admitted, whatever `spec.suspend` and the cluster's spec say."""
    live, has_pods = api.unfinished(view), any(view.pods())
    # When Kueue preempts an elastic workload that has a pending slice, it frees the quota and does not suspend it.
    if api.is_marked_elastic(workload) and live and has_pods and not any(map(api.has_reservation, live)):
        return Decision(verdict=Verdict.EVICT, reason="Kueue took its quota away while it waited for more", queue=queue)
    if (admitted := _admitted(view)) is None:
        reason = waits.pending_reason(live[0], view) if live else "its Workload in Kueue has finished"
        return Decision(verdict=Verdict.HOLD, reason=reason, queue=queue)

    counts = charged.counts(workload, admitted)
    too_few = [pod_set for pod_set in workload.pod_sets if pod_set.reserved > counts.get(pod_set.name, 0)]
    if too_few and not has_pods:
        never_fits = [pod_set for pod_set in too_few if pod_set.minimum > pod_set.declared]
        verdict = Verdict.REJECT if never_fits else Verdict.HOLD
        return Decision(verdict=verdict, reason=_shortfall((never_fits or too_few)[0], counts), queue=queue)
    # Kueue would count the pods of both clusters of an upgrade, so those of a service do without its gate.
    limits = counts if view.inherited(api.WORKLOAD) else charged.limits(workload, counts)
    beyond = next((pod_set for pod_set in workload.pod_sets if pod_set.count > limits.get(pod_set.name, 0)), None)
    reason = _shortfall(beyond, limits) if beyond else ""
    patience = min(filter(None, (_patience(wl, view) for wl in live if wl is not admitted)), default=None)
    warnings = list(_warnings(workload))
    return Decision(limits=limits, reason=reason, queue=queue, warnings=warnings, recheck_after=patience)


def decide_ending(workload: Workload, view: View, queue: str) -> Decision:
    """Kueue frees a finished job's quota at once, so a cluster that stays keeps its pods and gets no more."""
    admitted = _admitted(view)
    return Decision(limits=charged.counts(workload, admitted) if admitted else {}, queue=queue)


def _admitted(view: View) -> Object | None:
    """For a moment, a slice and the one that replaces it both are. The newer counts."""
    admitted = filter(api.is_admitted, api.unfinished(view))
    return max(admitted, key=lambda wl: wl["metadata"]["creationTimestamp"], default=None)


def _shortfall(pod_set: PodSet, limits: Mapping[str, int]) -> str:
    admitted = limits.get(pod_set.name, 0)
    wants = f"{pod_set.name} wants {pod_set.count} pods of {pod_set.requests}, and Kueue admitted {admitted}"
    if pod_set.count > pod_set.declared:
        return f"{wants}, since it counts `replicas` alone: raise replicas to minReplicas"
    return f"{wants} of that size. It counts what the RayJob, RayService or standalone RayCluster asks for"


def _warnings(workload: Workload) -> Iterator[str]:
    yield from topology.warnings(workload, built_in=True)
    has_spare_pods = any(each.role == "worker" and each.count > each.minimum for each in workload.pod_sets)
    if workload.elastic and has_spare_pods and not workload.autoscaling:
        yield "it cannot start at minReplicas: Kueue's built-in integration admits all of `replicas` or none"


def explain(workload: Workload, view: View, queue: str, detailed: bool) -> Wait | None:
    live = api.unfinished(view)
    admitted = next(filter(api.is_admitted, live), None)
    pending = next((wl for wl in live if not api.is_admitted(wl)), None)
    if pending and admitted:
        wait = Wait(message=waits.pending_reason(pending, view), refused=_refused(workload, view, admitted, pending))
        return waits.with_advice(wait, view, pending, detailed)
    if pending:
        return waits.before_admission(workload, view, pending, detailed)
    if not live and workload.suspended and queue:
        return _explain_no_workload(workload, view)
    return None


def _patience(pending: Object, view: View) -> float:
    """Seconds until a slice that has no answer counts as refused."""
    return max(epoch(pending["metadata"]["creationTimestamp"]) + api.SILENCE_SECONDS - view.now, 0)


def _refused(workload: Workload, view: View, admitted: Object, pending: Object) -> list[str]:
    """One slice asks for every group's scale-up, and only Kueue's message says which of them does not fit."""
    answer = condition(pending, "QuotaReserved", "False")
    if api.has_reservation(pending) or (not answer and _patience(pending, view)):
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
