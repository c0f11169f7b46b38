"""Why a workload waits under Volcano: its queue, quota for the gang or for more pods, or nodes."""

from rayop import Object, Pod, PodSet, Quantity, Resources, View, Wait, Workload, condition, dig
from rayop_volcano import quota
from rayop_volcano.api import POD_GROUP, QUEUE, QUEUE_LABEL
from rayop_volcano.pod_groups import gang_name, requests_of
from rayop_volcano.policies import template_labels, topology

QUOTA_ADVICE = "Wait for the queue's other workloads to end, or raise its capability."
MAX_HOLDERS_NAMED = 3
NOT_THIS_POD = ("pod group is not ready", "can possibly be assigned")
"""What Volcano says of a pod that waits only for the rest of its gang, or for a node that is being freed."""


def explain(workload: Workload, view: View, detailed: bool) -> Wait | None:
    if not workload.pod_sets or (group := view.get(POD_GROUP, gang_name(workload, view))) is None:
        return None
    queue_name = dig(group, "spec.queue", "default")
    if not view.exists(QUEUE, queue_name) and view.knows(QUEUE):
        advice = f"Create it, or change {QUEUE_LABEL}."
        return Wait(message=f"Volcano queue {queue_name} does not exist", advice=advice, hopeless=True)
    if (state := view.field(QUEUE, queue_name, "status.state", "Open")) != "Open":
        return Wait(message=f"Volcano queue {queue_name} is {state}", advice="Open it, or use another.")
    if quota.is_pending(group):
        return _wait_for_admission(view, group, queue_name, detailed)
    return _wait_for_more_quota(workload, view, group, detailed) or _wait_for_nodes(workload, view, group)


def _wait_for_admission(view: View, group: Object, queue: str, detailed: bool) -> Wait:
    requests = requests_of(group)
    details = quota.queue_details(view, group, queue, requests) if detailed and quota.capability(view, queue) else []
    # Only an event says why a group is not admitted. Vaguer ones have the same reason, so the text must be read.
    events = [event.get("message", "") for event in view.events(group["metadata"]["uid"])]
    cause = next((text for text in reversed(events) if "quota" in text or "overused" in text), "")
    if message := quota.excess(requests, view, queue):
        if cause:
            message += f" ({cause})"
        advice = "Ask for less, or raise the queue's capability."
        return Wait(message=message, advice=advice, details=details, hopeless=True)
    message = f"waiting in Volcano queue {queue}: {cause or 'not admitted yet'}"
    return Wait(message=message, advice=QUOTA_ADVICE, details=details)


def _wait_for_more_quota(workload: Workload, view: View, group: Object, detailed: bool) -> Wait | None:
    """A gang that Volcano has admitted lacks pods, and its queue has no room for the next of them."""
    started = any(pod_set.placed for pod_set in workload.pod_sets)
    if not started and _misfit(view):
        return None
    queue = dig(group, "spec.queue", "default")
    missing = (pod_set.requests * max(pod_set.minimum - pod_set.placed, 0) for pod_set in workload.pod_sets)
    if any((asked := sum(missing, Resources())).values()):
        refused, what = [], "the rest of the gang" if started else "the gang"
    else:
        spare = [pod_set for pod_set in workload.pod_sets if _has_unplaced_workers(pod_set)]
        refused = [pod_set for pod_set in spare if quota.shortage(pod_set.requests * pod_set.hosts, view, queue)]
        if not refused:
            return None
        asked, what = refused[0].requests * refused[0].hosts, f"another replica of {refused[0].name}"
    if (shortage := quota.shortage(asked, view, queue)) is None:
        return None
    full, short = shortage
    message = f"the quota of Volcano queue {full} has no room for {what}, which asks for {_only(asked, short)}"
    return Wait(
        message=f"{message}: {_who_holds(workload, view, full, short)}",
        advice=QUOTA_ADVICE,
        details=quota.queue_details(view, group, full, asked) if detailed else [],
        refused=[pod_set.name for pod_set in refused],
    )


def _has_unplaced_workers(pod_set: PodSet) -> bool:
    """`count` is not enough: a group whose maxReplicas has fallen has more pods than that."""
    return pod_set.role == "worker" and pod_set.placed < pod_set.holding


def _who_holds(workload: Workload, view: View, queue: str, short: list[str]) -> str:
    """It names only neighbours in the namespace: the status is read by users who may see no other."""
    mine = sum((pod_set.requests * pod_set.placed for pod_set in workload.pod_sets), Resources())
    text = f"of {_only(quota.capability(view, queue), short)}, this workload holds {_only(mine, short)}"
    others = quota.allocated(view, queue) - mine
    if not any(others.get(name, Quantity()) > Quantity() for name in short):
        return text
    own = {group["metadata"]["name"] for group in view.owned(POD_GROUP)}
    neighbours = view.labelled(POD_GROUP, "rayop.io/plugin", "volcano")
    holders = sorted({group["metadata"]["name"] for group in neighbours if quota.holds_quota_of(group, queue)} - own)
    among_them = f", among them {', '.join(holders[:MAX_HOLDERS_NAMED])}" if holders else ""
    return f"{text} and others hold {_only(others, short)}{among_them}"


def _only(amounts: Resources, names: list[str]) -> str:
    return ", ".join(f"{name} {amounts.get(name, 0)}" for name in names)


def _wait_for_nodes(workload: Workload, view: View, group: Object) -> Wait | None:
    cause = condition(group, "Unschedulable").get("message")
    if pod := _misfit(view):
        cause = f"{pod.group} does not fit: {pod.message}"
    if not cause:
        return None
    whole = all(pod_set.placed >= pod_set.minimum for pod_set in workload.pod_sets)
    message = f"Volcano cannot place {'more workers' if whole and workload.elastic else 'the gang'}: {cause}"
    # Volcano never says that a topology is the cause.
    constraints = [_constraint(pod_set) for pod_set in workload.pod_sets if pod_set.placed < pod_set.count]
    return Wait(message="; ".join([message, *filter(None, constraints)]), advice="Add nodes that fit, or ask for less.")


def _misfit(view: View) -> Pod | None:
    """Volcano calls all the pods of an incomplete gang unschedulable. Only the message shows which fits no node."""
    unschedulable = (pod for pod in view.troubled_pods() if pod.reason == "Unschedulable")
    return next((pod for pod in unschedulable if not any(words in pod.message for words in NOT_THIS_POD)), None)


def _constraint(pod_set: PodSet) -> str:
    wanted = topology(template_labels(pod_set)) or {}
    if wanted.get("mode") != "hard" or "highestTierAllowed" not in wanted:
        return ""
    what = f"each replica of {pod_set.name}" if pod_set.hosts > 1 else f"group {pod_set.name}"
    return f"{what} must fit under one HyperNode of tier {wanted['highestTierAllowed']} or lower"
