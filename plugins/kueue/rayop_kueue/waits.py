"""Why Kueue has not let a workload run or grow, including the cases in which Kueue itself says nothing."""

from dataclasses import replace

from rayop import Object, PodSet, Resources, View, Wait, Workload, condition, dig
from rayop_kueue import api, growth, quota, request
from rayop_kueue.slices import Slices

SUSPENDED_SUBMITTER = Wait(
    message="Kueue suspended the submitter Job, since it knows of no admitted Workload for its RayJob. "
    "In Kueue's configuration, add ray.io/rayjob to integrations.frameworks, "
    "or RayJob.v1.ray.io to integrations.externalFrameworks",
    advice="Change Kueue's configuration, then submit the job again.",
)


def _queue_is_missing(wl: Object, view: View) -> bool:
    """Only for an active Workload: a deactivated one waits whatever its queue is."""
    if dig(wl, "spec.active") is False:
        return False
    return view.knows(api.LOCAL_QUEUE) and not view.exists(api.LOCAL_QUEUE, dig(wl, "spec.queueName", ""))


def pending_reason(wl: Object, view: View) -> str:
    queue = dig(wl, "spec.queueName", "")
    if _queue_is_missing(wl, view):
        return f"Kueue LocalQueue {queue} does not exist"
    checks = [
        f"{c['name']} is {c.get('state')}: {c.get('message', '')}"
        for c in dig(wl, "status.admissionChecks", ())
        if c.get("state") != "Ready"
    ]
    cause = condition(wl, "QuotaReserved", "False").get("message") or condition(wl, "Evicted").get("message")
    if dig(wl, "spec.active") is False:
        why = f" ({cause})" if cause else ""
        cause = f"its Workload is deactivated{why}: set the Workload's spec.active to true"
    elif condition(wl, "QuotaReserved") and checks:
        cause = "admission check " + "; ".join(checks)
    elif requeue_at := dig(wl, "status.requeueState.requeueAt"):
        cause = f"{cause}. It is requeued at {requeue_at}"
    return f"waiting in Kueue queue {queue}: {cause or 'not admitted yet'}"


def explain_own(workload: Workload, view: View, slices: Slices, detailed: bool) -> Wait | None:
    if not api.is_admitted(slices.current):
        return before_admission(workload, view, slices.current, detailed)
    wait = beyond_admission(workload, view, slices, growth.resize(workload, view, slices))
    return with_advice(wait, view, slices.next, detailed) if wait and slices.next else wait


def before_admission(workload: Workload, view: View, wl: Object, detailed: bool) -> Wait:
    message = pending_reason(wl, view)
    if _queue_is_missing(wl, view):
        return Wait(message=message, advice=f"Create it, or change {api.QUEUE_LABEL}.", hopeless=True)
    wait = with_advice(Wait(message=message), view, wl, detailed)
    if not detailed or (queue := quota.cluster_queue(wl, view)) is None:
        return replace(wait, hopeless=_says_it_never_fits(message))
    asked = Resources()
    for pod_set in workload.pod_sets:
        asked += pod_set.requests * (request.first_count(workload, pod_set) if view.made(wl) else pod_set.count)
    return _unless_hopeless(replace(wait, details=[f"asked: {asked}", *wait.details]), wl, asked, queue)


def _says_it_never_fits(message: str) -> bool:
    """The operator does not read the ClusterQueue, which changes often. Kueue gives a sentence for each flavor."""
    too_large = "maximum capacity" in message or "unavailable in ClusterQueue" in message
    return too_large and "unused quota" not in message


def _unless_hopeless(wait: Wait, wl: Object, asked: Resources, queue: Object) -> Wait:
    name, nominal = queue["metadata"]["name"], quota.nominal(queue)
    uncovered = [resource for resource in asked.as_json() if resource not in nominal]
    # Kueue can be set to ignore or rename a resource. So once it has answered, only one that it names counts.
    if dig(wl, "status.conditions"):
        uncovered = [resource for resource in uncovered if resource in wait.message]
    if uncovered:
        message = f"ClusterQueue {name} does not cover {', '.join(uncovered)} ({wait.message})"
        advice = "Use a queue that does, or add it to coveredResources with a quota."
        return replace(wait, message=message, advice=advice, hopeless=True)
    if (exceeded := asked.over(nominal)) and not quota.can_borrow(queue):
        sizes = ", ".join(f"{resource} {asked[resource]} of {nominal[resource]}" for resource in exceeded)
        message = f"it asks for more than the whole quota of ClusterQueue {name}: {sizes} ({wait.message})"
        return replace(wait, message=message, advice="Ask for less, or raise the quota.", hopeless=True)
    return wait


def with_advice(wait: Wait, view: View, wl: Object, detailed: bool) -> Wait:
    """For a pending Workload: what to do and, if `detailed`, who holds the quota."""
    queue = quota.cluster_queue(wl, view) if detailed else None
    details = quota.details(wl, view, queue) if queue else []
    return replace(wait, advice="Wait for the queue's other workloads to end, or raise its quota.", details=details)


def beyond_admission(workload: Workload, view: View, slices: Slices, sizes: growth.Sizes) -> Wait | None:
    """Why a workload whose own Workload is admitted cannot have all the pods that it wants. None if it can."""
    entries = {entry["name"]: entry for entry in slices.current["spec"]["podSets"]}
    obstacle = growth.obstacle(slices.current)
    growing: list[PodSet] = []
    stuck: list[PodSet] = []
    for pod_set in workload.pod_sets:
        entry = entries.get(request.entry_name(pod_set))
        if entry is None or not request.fits(pod_set, entry):
            if pod_set.count:
                stuck.append(pod_set)
        elif pod_set.count > entry["count"]:
            (stuck if obstacle else growing).append(pod_set)
    if not growing and not stuck:
        return None

    wants = "; ".join(f"{each.name} wants {each.count} pods of {each.requests}" for each in growing or stuck)
    if not growing:
        obstacle = obstacle or "A slice cannot add a group or enlarge its pods"
        cause = f"{obstacle}: suspend and resume to queue again"
    elif slices.next:
        cause = f"It is {pending_reason(slices.next, view)}"
    else:
        cause = "Kueue is being asked for them"
    refused = [*stuck, *(pod_set for pod_set in growing if request.entry_name(pod_set) in sizes.refused)]
    return Wait(message=f"{wants}, more than Kueue admitted. {cause}", refused=[pod_set.name for pod_set in refused])


def gated_pods(view: View) -> Wait | None:
    for pod in view.troubled_pods():
        if gate := next((gate for gate in pod.gates if gate.startswith(api.PREFIX)), None):
            advice = "If it stays so, list the Ray kinds in Kueue's integrations.frameworks or externalFrameworks."
            return Wait(message=f"Kueue has not lifted the gate {gate} from the pods of {pod.group}", advice=advice)
    return None
