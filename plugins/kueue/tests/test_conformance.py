"""The plugin passes the conformance suite with Workloads of its own."""

import rayop_kueue
from rayop import condition, dig
from rayop.testing import Conformance
from rayop_kueue.api import WORKLOAD


def conditions(*names):
    return [{"type": name, "status": "True", "reason": "Preempted" if name == "Evicted" else name} for name in names]


class TestConformance(Conformance):
    plugin = rayop_kueue
    labels = {"kueue.x-k8s.io/queue-name": "research"}

    def holds(self, obj):
        return bool(dig(obj, "status.admission")) and not condition(obj, "Finished")

    def schedule(self, harness):
        for workload in harness.all(WORKLOAD):
            if not dig(workload, "status.admission"):
                status = {"admission": {"clusterQueue": "all"}, "conditions": conditions("QuotaReserved", "Admitted")}
                harness.patch(workload, {"status": status})

    def evict(self, harness):
        workload = harness.one(WORKLOAD)
        harness.patch(workload, {"status": {"conditions": workload["status"]["conditions"] + conditions("Evicted")}})
