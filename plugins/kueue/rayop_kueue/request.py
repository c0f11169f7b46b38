"""Builds the Workload with which a workload first queues, as Kueue's built-in integration would."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from rayop import Kind, Object, PodSet, Resources, View, Workload, dig, dns_label
from rayop_kueue import api, topology

POD_FIELDS = (
    "affinity",
    "hostNetwork",
    "nodeSelector",
    "overhead",
    "priorityClassName",
    "resourceClaims",
    "resources",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
)
CONTAINER_FIELDS = ("name", "image", "ports", "restartPolicy")
"""With POD_FIELDS, what sizes and places a pod. Commands and variables are left out, since they may hold secrets."""
POD_SIZE = "rayop.io/requests"
"""An annotation in a pod set's template: what one pod requested when the Workload was made, as JSON."""
INJECTED = "rayop.io/injected"
"""Another: the part of that size that webhooks add. An entry without it was made before they were counted."""
PROVISIONING_PREFIX = "provreq.kueue.x-k8s.io/"
MAX_INT32 = 2**31 - 1


def entry_name(pod_set: PodSet) -> str:
    return dns_label(pod_set.name)


def base_name(workload: Workload) -> str:
    return f"{workload.kind.lower()}-{workload.name}"


def _may_vary(workload: Workload) -> bool:
    return workload.elastic or api.is_marked_elastic(workload)


def is_sliced(workload: Workload) -> bool:
    """Whether it grows by slices. Kueue would count a slice's own running pods against a topology domain."""
    return _may_vary(workload) and not topology.is_requested(workload)


def first_count(workload: Workload, pod_set: PodSet) -> int:
    """A workload that can grow queues for its minimum."""
    return max(pod_set.reserved, pod_set.holding) if is_sliced(workload) else pod_set.count


def _listed(workload: Workload) -> list[PodSet]:
    """Kueue matches the pod sets of slices by position, so the first slice lists the empty ones too."""
    return [pod_set for pod_set in workload.pod_sets if pod_set.count or is_sliced(workload)]


def refusal(workload: Workload) -> str:
    """Why the workload can never queue as it is written. Empty if it can."""
    if workload.autoscaling and not api.is_marked_elastic(workload):
        return f'enableInTreeAutoscaling needs the annotation {api.ELASTIC}: "true", which lets its Workload grow'
    if workload.keeps_cluster:
        return "its cluster would hold Kueue's quota for ever: set shutdownAfterJobFinishes"
    if len(_listed(workload)) > api.MAX_POD_SETS:
        return f"Kueue takes at most {api.MAX_POD_SETS} pod sets, the head and the submitter included"
    seconds = workload.labels.get(api.MAX_SECONDS_LABEL)
    if seconds is not None and not (seconds.isdecimal() and 0 < int(seconds) <= MAX_INT32):
        return f"the label {api.MAX_SECONDS_LABEL} must be a whole number from 1 to {MAX_INT32}, not {seconds!r}"
    for pod_set in _listed(workload):
        try:
            topology.request(pod_set, pod_set.count)
        except ValueError as error:
            return f"in the template of {pod_set.name}, {error}"
    return ""


def warnings(workload: Workload, view: View) -> Iterator[str]:
    yield from topology.warnings(workload, built_in=False)
    if _may_vary(workload) and not is_sliced(workload):
        yield "Kueue cannot grow a Workload that has a topology, so it queues for all of `replicas` and gets no more"
    kind, name = _named_priority_class(workload)
    if name and kind is api.POD_PRIORITY_CLASS and not view.knows(kind):
        yield f"PriorityClass {name} cannot be read, so the Workload has no priority"


def build(workload: Workload, view: View, queue: str, name: str) -> dict[str, Any]:
    """For a workload that has no `refusal` and no `missing_priority_class`."""
    spec: dict[str, Any] = {
        "queueName": queue,
        "podSets": [_entry(pod_set, first_count(workload, pod_set)) for pod_set in _listed(workload)],
        **_priority_fields(workload, view),
    }
    if seconds := workload.labels.get(api.MAX_SECONDS_LABEL):
        spec["maximumExecutionTimeSeconds"] = int(seconds)
    annotations = {key: text for key, text in workload.annotations.items() if key.startswith(PROVISIONING_PREFIX)}
    if is_sliced(workload):
        annotations[api.ELASTIC] = "true"
    return manifest(workload, view, name, annotations, spec)


def manifest(workload: Workload, view: View, name: str, annotations: Mapping[str, str], spec: Object) -> dict[str, Any]:
    metadata = {"name": name, "labels": {api.PREFIX + "job-uid": workload.uid}, "annotations": dict(annotations)}
    return {"apiVersion": view.api_version(api.WORKLOAD), "kind": "Workload", "metadata": metadata, "spec": spec}


def _entry(pod_set: PodSet, count: int) -> dict[str, Any]:
    """Containers stay apart, since Kueue checks each against the namespace's LimitRanges."""
    pod = {**pod_set.template["spec"], **pod_set.dry_run}
    spec = {key: pod[key] for key in POD_FIELDS if pod.get(key)}
    for key in api.CONTAINER_LISTS:
        if pod.get(key):
            spec[key] = [_container(container) for container in pod[key]]
    sizes = {POD_SIZE: pod_set.requests, INJECTED: pod_set.injected}
    metadata = {"annotations": {key: json.dumps(size.as_json()) for key, size in sizes.items()}}
    entry = {"name": entry_name(pod_set), "count": count, "template": {"metadata": metadata, "spec": spec}}
    if topology_request := topology.request(pod_set, count):
        entry["topologyRequest"] = topology_request
    return entry


def _container(container: Object) -> dict[str, Any]:
    """A limit with no request is the request, as on a pod. Kueue would first fill it from a LimitRange."""
    resources = dig(container, "resources", {})
    limits = _as_text(dig(resources, "limits", {}))
    sized = {**resources, "limits": limits, "requests": limits | _as_text(dig(resources, "requests", {}))}
    kept = {key: container[key] for key in CONTAINER_FIELDS if container.get(key)}
    return {**kept, "resources": {key: value for key, value in sized.items() if value}}


def _as_text(amounts: Mapping[str, object]) -> dict[str, str]:
    """Kueue's CRD refuses a number that has a fraction."""
    return {name: str(amount) for name, amount in Resources(amounts).items()}


def fits(pod_set: PodSet, entry: Object) -> bool:
    """Whether the set's pods are no larger than when the entry was made."""
    template = entry["template"]
    annotations = dig(template, "metadata.annotations", {})
    if recorded := annotations.get(POD_SIZE):
        size = Resources(json.loads(recorded))
    else:  # rayop 0.1.0 made it, with one container that stands for the pod
        size = Resources(dig(template["spec"]["containers"][0], "resources.requests"))
    if INJECTED not in annotations:  # it keeps the admission that it has
        size += pod_set.injected
    size += pod_set.requests * 0  # a resource that Kueue was not asked for has a limit of zero
    return not pod_set.requests.over(size)


def _named_priority_class(workload: Workload) -> tuple[Kind, str]:
    """Kueue's own label comes first, then the class of the first pods that have one. The name may be empty."""
    if name := workload.labels.get(api.PRIORITY_LABEL):
        return api.PRIORITY_CLASS, name
    names = (pod_set.template["spec"].get("priorityClassName") for pod_set in workload.pod_sets)
    return api.POD_PRIORITY_CLASS, next(filter(None, names), workload.priority_class)


def missing_priority_class(workload: Workload, view: View) -> str:
    """Why the workload must wait for its priority class. Empty if it need not."""
    kind, name = _named_priority_class(workload)
    if not name or view.get(kind, name):
        return ""
    if view.knows(kind):
        return f"{kind.name} {name} does not exist"
    return f"{kind.name} {name} cannot be read by the operator" if kind is api.PRIORITY_CLASS else ""


def _priority_fields(workload: Workload, view: View) -> dict[str, Any]:
    """Kueue does not look a Workload's class up, so the value goes with the name."""
    kind, name = _named_priority_class(workload)
    if name:
        found = view.get(kind, name)
    else:
        defaults = (candidate for candidate in view.all(kind) if candidate.get("globalDefault"))
        found = min(defaults, key=lambda candidate: candidate["value"], default=None)
    if found is None:
        return {}
    name, value = found["metadata"]["name"], found["value"]
    if view.api_version(api.WORKLOAD) == api.OLD_VERSION:
        source = f"{kind.group}/{kind.name.lower()}"
        return {"priority": value, "priorityClassName": name, "priorityClassSource": source}
    return {"priority": value, "priorityClassRef": {"group": kind.group, "kind": kind.name, "name": name}}
