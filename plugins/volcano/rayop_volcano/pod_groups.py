"""A workload's PodGroups: the gang's, and one for each worker group that has a priority of its own.

Between gangs only the PodGroup's priority counts, so a group can be preempted alone only from a PodGroup of its own."""

from collections.abc import Iterator, Sequence

from rayop import Ending, Ensure, Intent, Keep, Object, PodSet, Resources, View, Workload, dig, dns_label
from rayop_volcano.api import API, POD_GROUP, QUEUE_LABEL, VolcanoSettings
from rayop_volcano.policies import SENT_ANNOTATION, policies_for, topology

GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
FULL_SIZE_ANNOTATION = "rayop.io/full-size"
"""On a PodGroup that has shrunk: its queue and size before that, in words, for the event of its release."""
MAX_NAME_CHARS = 57
"""`View.name_for` may add a suffix of six."""


def has_gang(workload: Workload, view: View) -> bool:
    """The submitter of a job on a shared cluster is a gang of one, unless its pod was made outside any."""
    if workload.members:
        return True
    first_pod = next(view.pods(), None)
    return bool(workload.pod_sets) and (first_pod is None or GROUP_ANNOTATION in first_pod.annotations)


def gang_name(workload: Workload, view: View) -> str:
    return view.name_for(POD_GROUP, f"ray-{workload.name}-pg")


def name_for(workload: Workload, pod_set: PodSet, view: View) -> str:
    """The name of the PodGroup that the set's pods join."""
    if not pod_set.priority_class:
        return gang_name(workload, view)
    return view.name_for(POD_GROUP, dns_label(f"ray-{workload.name}-pg-{pod_set.name}", MAX_NAME_CHARS))


def queue_for(workload: Workload, view: View, settings: VolcanoSettings) -> str:
    """Running pods stay in the queue that admitted them, whatever the label says now."""
    wanted = workload.labels.get(QUEUE_LABEL) or settings.default_queue
    current = dig(view.get(POD_GROUP, gang_name(workload, view)), "spec.queue")
    if not current or current == (wanted or "default"):
        return wanted
    first_pod = next(view.pods(), None)
    return str(current) if first_pod and first_pod.placed else wanted


def pod_groups(workload: Workload, view: View, queue: str) -> Iterator[tuple[Object, Sequence[str]]]:
    """Each PodGroup that should exist, with its warnings. The gang's comes first."""
    in_gang = [pod_set for pod_set in workload.pod_sets if not pod_set.priority_class]
    spec = {
        "minMember": workload.members or 1,
        "minTaskMember": {pod_set.name: pod_set.minimum for pod_set in in_gang if pod_set.minimum} or None,
        "minResources": workload.requests.as_json(),
        "priorityClassName": workload.priority_class or None,
        "networkTopology": topology(workload.labels),
    }
    yield _pod_group(workload, view, in_gang, queue, spec)
    for pod_set in workload.pod_sets:
        if pod_set.priority_class:  # with no minimum it holds no quota while it has no pods, and shields none of them
            spec = {"minMember": 0, "priorityClassName": pod_set.priority_class}
            yield _pod_group(workload, view, [pod_set], queue, spec)


def _pod_group(
    workload: Workload, view: View, pod_sets: Sequence[PodSet], queue: str, spec: Object
) -> tuple[Object, Sequence[str]]:
    name = name_for(workload, pod_sets[0], view)
    policies = policies_for(workload, pod_sets, view.get(POD_GROUP, name))
    annotations = {key: text for key, text in workload.annotations.items() if key != SENT_ANNOTATION}
    spec = dict(spec)
    if policies.sent:
        annotations[SENT_ANNOTATION] = "true"
    if policies.items:
        spec["subGroupPolicy"] = policies.items
    if queue:
        spec["queue"] = queue
    metadata = {"name": name, "annotations": annotations}
    return {"apiVersion": API, "kind": "PodGroup", "metadata": metadata, "spec": spec}, policies.warnings


def while_ending(workload: Workload, ending: Ending, view: View) -> Iterator[Intent]:
    """Volcano does not count terminating pods, so it is the gang's own request that holds their share."""
    sizes = {pod_set.name: pod_set.requests for pod_set in workload.pod_sets}
    can_size = bool(ending.remaining) and ending.remaining.keys() <= sizes.keys()
    for group in view.owned(POD_GROUP):
        if can_size and dig(group, "spec.minMember"):
            left = sum((sizes[name] * count for name, count in ending.remaining.items()), Resources())
            yield Ensure(_shrunk(group, sum(ending.remaining.values()), left))
        else:
            yield Keep(group)


def _shrunk(group: Object, members: int, left: Resources) -> Object:
    """With no minimum for a role or a policy: one that asks for more pods than exist makes the group invalid."""
    spec = {"minMember": members, "minTaskMember": None, "subGroupPolicy": None, "minResources": left.as_json()}
    metadata = {"name": group["metadata"]["name"], "annotations": {FULL_SIZE_ANNOTATION: describe(group)}}
    return {"apiVersion": API, "kind": "PodGroup", "metadata": metadata, "spec": {**group["spec"], **spec}}


def requests_of(group: Object) -> Resources:
    return Resources(dig(group, "spec.minResources"))


def describe(group: Object) -> str:
    size = f"queue {dig(group, 'spec.queue', 'default')}, {dig(group, 'spec.minMember', 0)} pods, {requests_of(group)}"
    return str(dig(group, "metadata.annotations", {}).get(FULL_SIZE_ANNOTATION, size))
