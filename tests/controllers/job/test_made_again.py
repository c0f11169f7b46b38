"""A RayJob takes nothing from what an earlier one of the same name has left."""

import pytest

from rayop.api import kinds
from rayop.offline import merge
from rayop.testing import Harness, ray_cluster, ray_job

SHARED = {"clusterSelector": {"ray.io/cluster": "cluster"}}


@pytest.mark.parametrize("spec", [SHARED, {}], ids=["shared cluster", "own cluster"])
@pytest.mark.parametrize("left", ["its pod", "its Job and pod", "a pod with no owner"])
def test_it_runs_and_gets_its_own_result(spec, left, monkeypatch):
    harness = Harness()
    harness.add(ray_cluster(), ray_job(**spec))
    harness.finish("SUCCEEDED")
    old_job, (old_pod,) = harness.one(kinds.JOB), harness.pods("submittergroup")
    harness.delete(harness.one("RayJob"))
    assert harness.pods("submittergroup") == []

    monkeypatch.setattr("rayop.testing.standins.collect_garbage", lambda server: None)
    if left == "its Job and pod":
        harness.add(old_job)
    harness.add(merge(old_pod, {"metadata": {"ownerReferences": None}}) if left == "a pod with no owner" else old_pod)
    harness.add(ray_job(**spec))

    assert (harness.state(), harness.one("RayJob")["status"]["jobStatus"]) == ("Running", "RUNNING")
    harness.finish("FAILED")
    assert harness.state() == "Failed"
