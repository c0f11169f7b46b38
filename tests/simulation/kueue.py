"""A stand-in for Kueue, with quota for everything."""

from rayop.kube.kinds import condition, dig
from rayop.offline import address


def holds_quota(workload):
    return bool(dig(workload, "status.admission")) and not condition(workload, "Finished")


def admit(server):
    for workload in server.all("Workload"):
        if not dig(workload, "status.admission") and not condition(workload, "Finished"):
            conditions = [{"type": name, "status": "True"} for name in ("QuotaReserved", "Admitted")]
            server.patch(address(workload), {"status": {"admission": {"clusterQueue": "q"}, "conditions": conditions}})


def evict(server):
    for workload in server.all("Workload"):
        if holds_quota(workload) and not condition(workload, "Evicted"):
            evicted = {"type": "Evicted", "status": "True", "reason": "Preempted", "message": "preempted"}
            server.patch(address(workload), {"status": {"conditions": [*workload["status"]["conditions"], evicted]}})
