"""What a Workload of Kueue's own making pays for. Kueue reads the spec as written, and more than that could run."""

from collections.abc import Mapping

from rayop import Object, PodSet, Resources, Workload, dig, pod_requests
from rayop_kueue import api

ENTRY_NAMES = {"head": "head", "submitter": "submitter"}
"""By role. A worker group's entry has the group's name in lower case."""
GATE = {"name": api.ELASTIC}
SIDECAR = "ray-job-submitter"
SIDECAR_SIZE = Resources({"cpu": "500m", "memory": "200Mi"})


def counts(workload: Workload, wl: Object) -> dict[str, int]:
    """How many pods of each set it pays for. A set that it lacks, or whose pods have been made larger, is left out."""
    entries = {entry["name"]: entry for entry in dig(wl, "spec.podSets", ())}
    return {
        pod_set.name: entry["count"]
        for pod_set in workload.pod_sets
        if (entry := entries.get(ENTRY_NAMES.get(pod_set.role, pod_set.name.lower())))
        and _fits(pod_set, entry["template"]["spec"])
    }


def limits(workload: Workload, paid_for: Mapping[str, int]) -> dict[str, int]:
    """Where Kueue gates the pods, it lets through as many as it has admitted. A second gate could pick other ones."""
    gated = (each for each in workload.pod_sets if GATE in each.template["spec"].get("schedulingGates", ()))
    return {**paid_for, **{pod_set.name: pod_set.count for pod_set in gated if pod_set.name in paid_for}}


def _fits(pod_set: PodSet, paid_for: Object) -> bool:
    """Kueue does not watch the templates of a job's or a service's cluster, so they can be edited behind its back."""
    known = {container["name"] for key in api.CONTAINER_LISTS for container in paid_for.get(key, ())}
    pod = dict(pod_set.template["spec"])
    for key in api.CONTAINER_LISTS:
        pod[key] = [each for each in pod.get(key, ()) if each["name"] in known or not _is_rayops(each, pod_set)]
    requests = pod_requests(pod)
    return not requests.over(pod_requests(paid_for) + requests * 0)


def _is_rayops(container: Object, pod_set: PodSet) -> bool:
    """It is no part of what the user wrote, so a Kueue that leaves it out has not been misled."""
    if container["name"] == SIDECAR and pod_set.role == "head":
        return pod_requests({"containers": [container]}) == SIDECAR_SIZE
    return container["name"] in pod_set.added_containers
