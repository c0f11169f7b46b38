"""A stored Suspending condition tells a plugin whether its cluster was evicted, whichever operator stored it."""

import pytest

from rayop import Declaration, hookimpl
from rayop.testing import Harness, ray_cluster


class Recorder:
    def __init__(self):
        self.endings = set()

    @hookimpl
    def declare(self):
        return Declaration(name="recorder", api=1)

    @hookimpl
    def on_terminal(self, ending):
        self.endings.add(ending.how)


@pytest.mark.parametrize(
    ("stored", "how"),
    [
        pytest.param({}, "suspended", id="KubeRay's suspension"),
        pytest.param({"message": ""}, "suspended", id="the first release's suspension"),
        pytest.param({"message": "Evicted: preempted"}, "evicted", id="the first release's eviction"),
        pytest.param({"message": "The queue took its quota back"}, "evicted", id="an eviction in other words"),
    ],
)
def test_a_suspending_condition_with_a_message_is_an_eviction(stored, how):
    k8s = Harness(plugin := Recorder())
    k8s.add(cluster := ray_cluster())
    k8s.removes_pods = False
    suspending = {
        "type": "RayClusterSuspending",
        "status": "True",
        "reason": "RayClusterSuspending",
        "lastTransitionTime": "2027-01-01T00:00:00Z",
    }
    k8s.patch(cluster, {"status": {"conditions": [suspending | stored]}})
    assert plugin.endings == {how}
