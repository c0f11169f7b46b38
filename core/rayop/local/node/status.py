"""A pod's phase and conditions, from the state of its containers."""

from collections.abc import Sequence

from rayop.kube.kinds import Obj
from rayop.local.api import now
from rayop.local.node.container import Container


def describe(containers: Sequence[Container], pod: Obj, before: Obj, *, finished: bool) -> Obj:
    """`finished` means that no process is left and none will start. `before` is what was last written."""
    inits = [container for container in containers if container.init]
    mains = sorted((container for container in containers if not container.init), key=lambda c: c.name)
    if finished:
        phase = "Succeeded" if all(container.succeeded for container in mains) else "Failed"
    else:
        phase = "Running" if all(container.runs for container in mains) else "Pending"

    incomplete = [c.name for c in inits if not (c.lets_next_start.is_set() if c.sidecar else c.succeeded)]
    unready = [c.name for c in containers if (c.sidecar or not c.init) and not c.ready]
    passed = {c["type"] for c in pod["status"].get("conditions", []) if c["status"] == "True"}
    gates = [
        gate["conditionType"] for gate in pod["spec"].get("readinessGates", []) if gate["conditionType"] not in passed
    ]
    containers_ready = _true_unless(unready, "ContainersNotReady", "containers with unready status")
    if finished:
        reason = "PodCompleted" if phase == "Succeeded" else "PodFailed"
        containers_ready = {"status": "False", "reason": reason, "message": None}
    gates_passed = _true_unless(gates, "ReadinessGatesNotReady", "readiness gates that are not true")
    conditions = {
        "PodReadyToStartContainers": {"status": str(not finished and any(c.runs for c in containers))},
        "Initialized": _true_unless(incomplete, "ContainersNotInitialized", "containers with incomplete status"),
        "Ready": gates_passed if containers_ready["status"] == "True" else containers_ready,
        "ContainersReady": containers_ready,
    }
    since = {(c["type"], c["status"]): c["lastTransitionTime"] for c in before.get("conditions", [])}
    return {
        "phase": phase,
        "observedGeneration": pod["metadata"].get("generation"),
        "conditions": [
            {"type": kind, "lastTransitionTime": since.get((kind, condition["status"]), now()), **condition}
            for kind, condition in conditions.items()
        ],
        "initContainerStatuses": [container.status() for container in inits],
        "containerStatuses": [container.status() for container in mains],
    }


def _true_unless(names: list[str], reason: str, what: str) -> Obj:
    if names:
        return {"status": "False", "reason": reason, "message": f"{what}: [{' '.join(names)}]"}
    return {"status": "True", "reason": None, "message": None}  # in a patch, null removes what was there
