"""Stands in for Kueue. `Harness(scheduler=Kueue())` plays it between passes; the functions play it by hand."""

import json

from rayop import Resources, condition, dig, timestamp

REPLACES = "kueue.x-k8s.io/workload-slice-replacement-for"


class Kueue:
    """Reserves quota for a Workload that fits, finishes the slice that it replaces, and admits it one step later."""

    def __init__(self):
        self.quota = {}
        """The most that one Workload may ask for. What it does not name has no limit."""
        self.checks_pass = True
        self.assignment = {}
        """More fields for each pod set's assignment."""
        self.answers = 0
        """How many versions of Workloads it has decided on."""

    def __call__(self, k8s):
        for workload in k8s.all("Workload"):
            if condition(workload, "Finished"):
                continue
            if not dig(workload, "status.admission"):
                self._reserve(k8s, workload)
            elif self.checks_pass and not condition(workload, "Admitted"):
                say(k8s, workload, "Admitted")

    def _reserve(self, k8s, workload):
        meta = workload["metadata"]
        if condition(workload, "QuotaReserved", "False").get("observedGeneration") != meta["generation"]:
            self.answers += 1
        if self.quota and (short := size(workload).over(Resources(self.quota))):
            say(k8s, workload, "QuotaReserved", "False", "Pending", f"insufficient unused quota for {short[0]}")
            return
        say(k8s, workload, "Evicted", "False")
        say(k8s, workload, "QuotaReserved", admission=_admission(workload, self.assignment))
        if replaced := meta.get("annotations", {}).get(REPLACES):
            say(k8s, k8s.one("Workload", replaced.split("/")[1]), "Finished", reason="WorkloadSliceReplaced")


def holds_quota(workload):
    return bool(dig(workload, "status.admission")) and not condition(workload, "Finished")


def size(workload):
    """Of a Workload that rayop made."""
    entries = workload["spec"]["podSets"]
    pods = (json.loads(entry["template"]["metadata"]["annotations"]["rayop.io/requests"]) for entry in entries)
    return sum((Resources(pod) * entry["count"] for pod, entry in zip(pods, entries, strict=True)), Resources())


def say(k8s, workload, name, status="True", reason="", message="", **fields):
    """Set a condition and these fields of the status, unless the condition already says so."""
    workload = k8s.one("Workload", workload["metadata"]["name"])
    stamp = {"observedGeneration": workload["metadata"]["generation"], "lastTransitionTime": timestamp(k8s.now)}
    new = {"type": name, "status": status, "reason": reason or name, "message": message, **stamp}
    if condition(workload, name, None) | {"lastTransitionTime": ""} != new | {"lastTransitionTime": ""}:
        kept = [entry for entry in dig(workload, "status.conditions", []) if entry["type"] != name]
        k8s.patch(workload, {"status": {"conditions": [*kept, new], **fields}})


def admitted(workload, **assignment):
    """The status of a Workload that was admitted in one step. A real API server accepts it."""
    met = {"status": "True", "message": "", "lastTransitionTime": "2027-01-01T00:00:00Z"}
    conditions = [{"type": name, "reason": name, **met} for name in ("QuotaReserved", "Admitted")]
    return {"admission": _admission(workload, assignment), "conditions": conditions}


def admit(k8s, checks=None, **assignment):
    """Admit the only Workload."""
    workload = k8s.one("Workload")
    k8s.patch(workload, {"status": admitted(workload, **assignment) | {"admissionChecks": checks}})


def evict(k8s):
    """Preempt every Workload that holds quota."""
    for workload in filter(holds_quota, k8s.all("Workload")):
        say(k8s, workload, "Evicted", reason="Preempted", message="preempted")


def _admission(workload, assignment):
    assignments = [{"name": entry["name"], **assignment} for entry in workload["spec"]["podSets"]]
    return {"clusterQueue": "all", "podSetAssignments": assignments}
