"""The plugin passes the conformance suite with Workloads of its own."""

import rayop_kueue
from rayop.testing import Conformance
from support import kueue


class TestConformance(Conformance):
    plugin = rayop_kueue
    labels = {"kueue.x-k8s.io/queue-name": "research"}

    def holds(self, obj):
        return kueue.holds_quota(obj)

    def schedule(self, harness):
        kueue.Kueue()(harness)

    def evict(self, harness):
        kueue.evict(harness)
