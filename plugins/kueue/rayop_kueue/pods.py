"""What the admission of our own Workload means for pods: the flavors' nodes, the checks' updates, and any topology."""

from rayop import Object, PodEdit, PodSet, View, dig
from rayop_kueue import api, request, topology


def flavor_names(wl: Object, entry_name: str = "") -> list[str]:
    """Those assigned to one pod set, or to any."""
    chosen = (assignment for assignment in api.assignments(wl) if entry_name in ("", assignment["name"]))
    return sorted({flavor for assignment in chosen for flavor in dig(assignment, "flavors", {}).values()})


def edit(pod_set: PodSet, view: View, wl: Object) -> PodEdit:
    name = request.entry_name(pod_set)
    flavors = [dig(view.get(api.FLAVOR, flavor), "spec", {}) for flavor in flavor_names(wl, name)]
    checks = dig(wl, "status.admissionChecks", ())
    updates = [update for check in checks for update in check.get("podSetUpdates", ()) if update["name"] == name]
    sources = [*flavors, *updates]

    def merged(*fields: str) -> dict[str, str]:
        return {key: value for source in sources for field in fields for key, value in source.get(field, {}).items()}

    labels, annotations = merged("labels"), merged("annotations")
    gates = []
    if any(each["name"] == name and each.get("topologyAssignment") for each in api.assignments(wl)):
        gates.append(api.PREFIX + "topology")
        labels[api.POD_SET_LABEL] = name
        annotations[api.PREFIX + "workload"] = wl["metadata"]["name"]
        if not any(key in topology.MODES for key in topology.annotations_of(pod_set)):
            annotations[topology.UNCONSTRAINED] = "true"
    tolerations = [toleration for source in sources for toleration in source.get("tolerations", ())]
    selector = merged("nodeLabels", "nodeSelector")
    return PodEdit(
        labels=labels,
        annotations=annotations,
        node_selector=selector,
        tolerations=tolerations,
        gates=gates,
        without_gates=[api.ELASTIC],  # a service's template has it, and Kueue lifts it only for its own Workload
    )
