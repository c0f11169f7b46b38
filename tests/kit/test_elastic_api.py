"""What the hooks show of a workload's pods, and edits that differ from replica to replica."""

import pytest

from rayop import EACH_REPLICA, REPLICA_INDEX_LABEL, Declaration, Pod, PodEdit, hookimpl
from rayop.testing import Harness, group, ray_cluster


class Segments:
    def __init__(self, roles=("worker",)):
        self.roles = roles

    @hookimpl
    def declare(self):
        return Declaration(name="segments", api=1)

    @hookimpl
    def on_submission(self, workload):
        self.workload = workload

    @hookimpl
    def add_metadata_to_pod(self, pod_set):
        return PodEdit(labels={"segment": f"s-{EACH_REPLICA}"}) if pod_set.role in self.roles else None


def test_an_edit_can_differ_from_replica_to_replica():
    harness = Harness(Segments())
    harness.add(ray_cluster(groups=[group(numOfHosts=2)]))
    labels = [pod["metadata"]["labels"] for pod in harness.pods("workers")]
    found = sorted((each[REPLICA_INDEX_LABEL], each["segment"]) for each in labels)
    assert found == [("0", "s-0"), ("0", "s-0"), ("1", "s-1"), ("1", "s-1")]


def test_such_an_edit_is_refused_for_pods_that_have_no_index():
    with pytest.raises(AssertionError, match="the pods of headgroup have no index"):
        Harness(Segments(roles=("head",))).add(ray_cluster())


def test_a_terminating_pod_is_holding_but_not_placed():
    plugin = Segments()
    harness = Harness(plugin)
    harness.add(ray_cluster())
    harness.removes_pods = False
    harness.delete(harness.pods("workers")[0])
    workers = plugin.workload.pod_sets[1]
    assert (workers.holding, workers.placed) == (2, 1)


@pytest.mark.parametrize(("status", "expected"), [("True", "PreemptionByScheduler"), ("False", "")])
def test_a_pod_shows_why_it_is_disrupted(status, expected):
    said = {"type": "DisruptionTarget", "status": status, "reason": "PreemptionByScheduler"}
    assert Pod.of({"metadata": {"name": "p"}, "status": {"conditions": [said]}}).disruption == expected
