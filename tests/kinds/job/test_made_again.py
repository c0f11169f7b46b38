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


def test_a_fixed_id_is_not_sent_unchecked_while_the_dashboard_is_away():
    harness = Harness()
    harness.add(ray_cluster(), ray_job(jobId="nightly", **SHARED))
    harness.finish("SUCCEEDED")
    harness.delete(harness.one("RayJob"))

    harness._ray.reachable = False
    harness.add(ray_job(jobId="nightly", **SHARED))
    harness.advance(60)
    assert "waiting for Ray's dashboard" in harness.message()
    harness._ray.reachable = True
    harness.advance(5)
    assert (harness.state(), harness.one("RayJob")["status"]["reason"]) == ("Failed", "SubmissionFailed")
