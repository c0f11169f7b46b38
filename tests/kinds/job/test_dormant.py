"""A job with no cluster, finished or suspended, is kept as little more than its JSON, and misses nothing for it."""

import gc

import pytest

from rayop.api import kinds
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.spec import RayJobSpec
from rayop.operator.reconciler import WorkloadState
from rayop.testing import Harness, group, ray_job


@pytest.fixture
def alive():
    """Counts the instances of a class that are made during the test and still exist."""
    gc.collect()
    gc.freeze()  # hides all that exists now from get_objects
    yield lambda cls: sum(type(each) is cls for each in gc.get_objects())
    gc.unfreeze()


def finished(**spec):
    harness = Harness()
    harness.add(ray_job(**spec))
    harness.finish()
    assert (harness.state(), harness.all("RayCluster")) == ("Complete", [])
    return harness


def test_no_state_and_no_parsed_spec_is_kept_for_it(alive):
    harness = finished(shutdownAfterJobFinishes=True)
    harness.add(ray_job("suspended", suspend=True, shutdownAfterJobFinishes=True))
    assert (alive(WorkloadState), alive(RayJobSpec)) == (0, 0)
    harness.add(ray_job("running"))
    assert alive(WorkloadState) > 0
    assert alive(RayJobSpec) == 1


def test_it_is_still_deleted_when_its_rule_says_so():
    rules = [
        {"policy": "DeleteCluster", "condition": {"jobStatus": "SUCCEEDED"}},
        {"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": 600}},
    ]
    cluster = finished(deletionStrategy={"deletionRules": rules}, shutdownAfterJobFinishes=False)._cluster
    (key,) = cluster.workloads()
    cluster.take_requeued()
    cluster.runtime.advance(599)
    assert cluster.take_requeued() == []
    cluster.runtime.advance(2)
    assert cluster.take_requeued() == [key]
    assert [str(write) for write in cluster.reconcile(key).writes] == ["delete RayJob job"]


def test_an_edit_still_wakes_it():
    harness = finished(shutdownAfterJobFinishes=True)
    cluster, job = harness._cluster, harness.one(kinds.RAY_JOB)
    cluster.take_requeued()
    cluster.server.put({**job, "spec": {**job["spec"], "ttlSecondsAfterFinished": 5}})
    assert cluster.take_requeued() == cluster.workloads()


def test_a_job_and_its_cluster_share_one_parsed_spec_and_other_specs_do_not(alive):
    harness = Harness()
    harness.add(ray_job("a", groups=[group(replicas=6)]), ray_job("b", groups=[group(replicas=7)]))
    assert len(harness.pods("workers")) == 6 + 7
    assert alive(RayClusterSpec) == 2


def test_a_pass_leaves_nothing_for_the_garbage_collector(alive):
    gc.disable()
    try:
        harness = finished(shutdownAfterJobFinishes=True)
        assert alive(Attempt) == 0
        del harness
    finally:
        gc.enable()
