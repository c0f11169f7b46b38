"""The life of a Workload of our own: it queues, is admitted, may be resized, and is released when its pods are gone."""

from collections.abc import Mapping

from rayop import (
    Decision,
    Ending,
    Ensure,
    Intent,
    Keep,
    Object,
    PodSet,
    Release,
    Verdict,
    View,
    Workload,
    condition,
    dig,
)
from rayop_kueue import api, conditions, growth, pods, request, waits
from rayop_kueue.slices import Slices


def decide(workload: Workload, view: View, queue: str, slices: Slices | None) -> Decision:
    if slices is None:
        return _enqueue(workload, view, queue, None)
    wl, kept = slices.current, slices.stop_growing()
    if condition(slices.holder, "Finished"):  # someone else finished it, and its quota is gone for good
        reason = "its Workload was marked as finished: asking Kueue again"
        return Decision(intents=[Release(slices.holder)], verdict=Verdict.HOLD, reason=reason, queue=queue)
    if not api.has_reservation(wl):
        was_admitted = condition(wl, "Evicted") or api.annotation(wl, api.REPLACES)
        if was_admitted and any(view.pods()):  # Kueue has already taken the quota back
            return Decision(intents=kept, verdict=Verdict.EVICT, reason="Kueue evicted it", queue=queue)
        return _enqueue(workload, view, queue, slices)

    queue = dig(wl, "spec.queueName", "")
    if evicted := condition(slices.holder, "Evicted"):
        reason = f"Kueue evicted it ({evicted.get('reason')}): {evicted.get('message')}"
        return Decision(intents=kept, verdict=Verdict.EVICT, reason=reason, queue=queue)
    if not condition(wl, "Admitted"):
        return Decision(intents=kept, verdict=Verdict.HOLD, reason=waits.pending_reason(wl, view), queue=queue)
    if unseen := [name for name in pods.flavor_names(wl) if not view.get(api.FLAVOR, name)]:
        reason = f"the operator cannot see ResourceFlavor {unseen[0]}, which says where the pods must go"
        return Decision(intents=kept, verdict=Verdict.HOLD, reason=reason, queue=queue)
    if _is_too_small_to_start(workload, wl) and not workload.ready and not any(view.pods()):
        reason = "asking Kueue again, for the new size"
        return Decision(intents=[Release(wl)], verdict=Verdict.HOLD, reason=reason, queue=queue)
    if not workload.ready and any(view.pods()) and (larger := _outgrown(workload, wl)):
        reason = f"the pods of {larger.name} need {larger.requests} each, more than Kueue admitted: asking again"
        return Decision(intents=kept, verdict=Verdict.EVICT, reason=reason, queue=queue)
    return _run(workload, view, slices)


def _enqueue(workload: Workload, view: View, queue: str, slices: Slices | None) -> Decision:
    """A Workload that waits is edited in place, so that it keeps its turn, its backoff and its `active`."""
    withdrawn = [Release(wl) for wl in view.owned(api.WORKLOAD) if view.made(wl)]
    if not queue or not workload.pod_sets:
        return Decision(intents=withdrawn, queue=queue)
    if refusal := request.refusal(workload):
        return Decision(intents=withdrawn, verdict=Verdict.REJECT, reason=refusal, queue=queue)
    if missing := request.missing_priority_class(workload, view):
        return Decision(intents=withdrawn, verdict=Verdict.HOLD, reason=missing, queue=queue)

    if _would_be_charged_twice(workload, view):
        reason = f"giving it the label {api.QUEUE_LABEL}: {queue}, so that Kueue does not queue each pod again"
        if view.last_error:
            reason += f". That was refused: {view.last_error}"
        return Decision(labels={api.QUEUE_LABEL: queue}, verdict=Verdict.HOLD, reason=reason, queue=queue)

    name = slices.current["metadata"]["name"] if slices else view.name_for(api.WORKLOAD, request.base_name(workload))
    wanted = request.build(workload, view, queue, name)
    others = [intent for intent in withdrawn if intent.obj["metadata"]["name"] != name]
    if view.last_error:
        reason = f"its Workload for Kueue queue {queue} was refused: {view.last_error}"
    else:
        reason = waits.pending_reason(slices.current if slices else wanted, view)
    warnings = list(request.warnings(workload, view))
    return Decision(
        intents=[Ensure(wanted), *others], verdict=Verdict.HOLD, reason=reason, queue=queue, warnings=warnings
    )


def _would_be_charged_twice(workload: Workload, view: View) -> bool:
    """Kueue's pod integration takes a pod as paid for only if its owner has the queue label."""
    if api.QUEUE_LABEL in workload.labels or any(view.pods()):
        return False
    return view.exists(api.LOCAL_QUEUE, api.IMPLICIT_QUEUE)


def _is_too_small_to_start(workload: Workload, wl: Object) -> bool:
    """The spec was edited after Kueue admitted it."""
    limits = _limits(workload, wl, api.counts(wl))
    return any(request.first_count(workload, pod_set) > limits[pod_set.name] for pod_set in workload.pod_sets)


def _outgrown(workload: Workload, wl: Object) -> PodSet | None:
    """A set that the start waits for, and that webhooks enlarge beyond the request: its first dry run was refused."""
    entries = {entry["name"]: entry for entry in wl["spec"]["podSets"]}
    for pod_set in workload.pod_sets:
        entry = entries.get(request.entry_name(pod_set))
        if entry and pod_set.injected and pod_set.holding < pod_set.reserved and not request.fits(pod_set, entry):
            return pod_set
    return None


def _limits(workload: Workload, wl: Object, counts: Mapping[str, int]) -> dict[str, int]:
    """Zero for a set that is new, or whose pods are now larger than those that Kueue admitted."""
    entries = {entry["name"]: entry for entry in wl["spec"]["podSets"]}
    limits = {}
    for pod_set in workload.pod_sets:
        entry = entries.get(request.entry_name(pod_set))
        limits[pod_set.name] = counts[entry["name"]] if entry and request.fits(pod_set, entry) else 0
    return limits


def _run(workload: Workload, view: View, slices: Slices) -> Decision:
    wl, sizes = slices.current, growth.resize(workload, view, slices)
    limits = _limits(workload, wl, sizes.kept)
    wait = waits.beyond_admission(workload, view, slices, sizes)
    return Decision(
        intents=_intents_while_running(workload, view, slices, sizes, limits),
        limits=limits,
        reason=wait.message if wait else "",
        queue=dig(wl, "spec.queueName", ""),
        recheck_after=sizes.recheck_after,
    )


def _intents_while_running(
    workload: Workload, view: View, slices: Slices, sizes: growth.Sizes, limits: Mapping[str, int]
) -> list[Intent]:
    """One write to each Workload in a pass, since a second would be stale."""
    wl = slices.current
    if slices.holder is not wl:
        return slices.stop_growing()
    for old in slices.stale:
        if carried := conditions.time_carried_over(old, wl, view):
            return [carried, *map(Keep, slices.stale), *map(Keep, filter(None, [slices.next]))]

    intents = slices.release_stale()
    if sizes.kept != api.counts(wl):
        intents.append(Ensure(growth.shrunk(workload, view, wl, sizes)))
    else:
        intents.append(conditions.pods_ready(workload, view, wl, limits) or Keep(wl))
    if sizes.extra:
        intents.append(Ensure(growth.next_slice(workload, view, slices, sizes)))
    elif slices.next:
        intents.append(Release(slices.next, "no longer needed"))
    return intents


def decide_ending(workload: Workload, ending: Ending, view: View, slices: Slices) -> Decision:
    wl = slices.holder
    if ending.cluster_stays and condition(wl, "Evicted"):
        return Decision(intents=slices.stop_growing(), verdict=Verdict.EVICT, reason="Kueue wants its quota back")
    if ending.cluster_stays:
        return _run(workload, view, slices)
    if not ending.over:
        return Decision(intents=slices.stop_growing())
    others = [Release(other) for other in view.owned(api.WORKLOAD) if view.made(other) and other is not wl]
    return Decision(intents=[_free_quota(wl, ending, view), *others])


def _free_quota(wl: Object, ending: Ending, view: View) -> Intent:
    if ending.how in ("succeeded", "failed"):
        return Keep(wl) if condition(wl, "Finished") else conditions.finished(wl, view, ending.how)
    # An evicted Workload is kept, since Kueue counts requeues on it and an administrator may have deactivated it.
    if ending.how == "evicted" and not api.has_reservation(wl):
        return Keep(wl)
    if ending.how == "evicted" and condition(wl, "Evicted"):
        return conditions.requeued(wl, view)
    return Release(wl, f"LocalQueue {dig(wl, 'spec.queueName')}")
