"""What a deletion waits for. Its time limits count only the time that an operator spent trying."""

import pytest

import rayop_volcano
from rayop.kube.kinds import dig
from rayop.offline import address
from rayop.testing import Harness, ray_cluster, ray_job

SHARED = {"clusterSelector": {"ray.io/cluster": "cluster"}, "mode": "HTTPMode"}
REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}


def delete_during_an_outage(k8s, obj):
    k8s._server.delete(address(obj))
    k8s._cluster.runtime.advance(3600)
    k8s.restart()


def status_in_ray(k8s):
    (record,) = k8s._ray.session_of("default", "cluster").jobs.values()
    return record["status"]


def test_a_deleted_job_is_stopped_once_its_shared_dashboard_answers_again():
    k8s = Harness()
    k8s.add(ray_cluster(), ray_job(**SHARED))
    k8s._ray.reachable = False
    k8s.delete(k8s.one("RayJob"))
    k8s.advance(200)
    k8s._ray.reachable = True
    k8s.advance(60)
    assert (status_in_ray(k8s), k8s.all("RayJob")) == ("STOPPED", [])


def test_it_gives_up_after_five_minutes_of_trying_and_says_so():
    k8s = Harness()
    k8s.add(ray_cluster(), ray_job(**SHARED))
    k8s._ray.reachable = False
    k8s.delete(k8s.one("RayJob"))
    k8s.advance(299)
    assert k8s.all("RayJob")
    k8s.advance(2)
    assert not k8s.all("RayJob")
    assert k8s.events("DeletionTimedOut")


def test_a_job_that_was_deleted_during_a_long_outage_is_stopped():
    k8s = Harness()
    k8s.add(ray_cluster(), ray_job(**SHARED))
    delete_during_an_outage(k8s, k8s.one("RayJob"))
    assert (status_in_ray(k8s), k8s.all("RayJob")) == ("STOPPED", [])


def test_redis_is_cleaned_after_a_long_outage():
    k8s = Harness()
    k8s.add(ray_cluster(**REDIS))
    delete_during_an_outage(k8s, k8s.one("RayCluster"))
    assert len(k8s.all("Job")) == 1


@pytest.mark.parametrize("make", [ray_cluster, ray_job])
def test_a_gang_outlasts_the_pods_of_a_deleted_workload(make):
    """The job is still starting: its pods have nodes, but its dashboard is silent."""
    k8s = Harness(rayop_volcano)
    k8s._ray.reachable = k8s.removes_pods = False
    k8s.add(workload := make())
    k8s.patch(k8s.one("PodGroup"), {"status": {"phase": "Inqueue"}})
    k8s.advance(6)
    assert dig(k8s.one(workload["kind"]), "status.jobDeploymentStatus", "Initializing") == "Initializing"
    delete_during_an_outage(k8s, workload)
    assert (len(k8s.pods()), len(k8s.all("PodGroup"))) == (3, 1)
    k8s.removes_pods = True
    k8s.settle()
    assert not (k8s.pods() or k8s.all("PodGroup") or k8s.all(workload["kind"]))
