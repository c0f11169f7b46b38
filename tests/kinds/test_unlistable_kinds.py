"""A child kind that cannot be listed holds the workloads that need it, with the reason, and no others."""

import pytest

import rayop_volcano
from rayop.api import kinds
from rayop.kinds.cron.spec import RAY_CRON_JOB
from rayop.kube.errors import ApiError
from rayop.kube.kinds import condition
from rayop.kube.queue import WorkQueue
from rayop.operator.watching.informed_cache import InformedCache
from rayop.testing import Harness, ray_cluster, ray_cron_job, ray_job

WHY = "the operator may not list it"


def without(kind):
    k8s = Harness(rayop_volcano)
    k8s.withhold(kind, WHY)
    return k8s


def status(k8s, name="job"):
    return k8s.one("RayJob", name)["status"]


def pods_of(k8s, cluster):
    return [pod for pod in k8s.pods() if pod["metadata"]["labels"].get("ray.io/cluster") == cluster]


def cluster_with_every_child(name):
    cluster = ray_cluster(name, enableInTreeAutoscaling=True)
    cluster["spec"]["headGroupSpec"]["enableIngress"] = True
    return cluster


@pytest.mark.parametrize(
    "kind", [kinds.INGRESS, kinds.ROLE, kinds.ROLE_BINDING, kinds.SERVICE_ACCOUNT], ids=lambda kind: kind.name
)
def test_only_the_cluster_that_needs_the_kind_waits_for_it(kind):
    k8s = without(kind)
    k8s.add(cluster_with_every_child("needy"), ray_cluster("plain"))
    assert k8s.one("RayCluster", "plain")["status"]["state"] == "ready"
    assert condition(k8s.one("RayCluster", "needy"), "Waiting")["message"] == WHY
    assert not pods_of(k8s, "needy") and not k8s.all(kind)
    assert not k8s.all(kinds.ROLE_BINDING), "it could bind a Role that is someone else's"

    k8s.withhold(kind, "")
    assert k8s.one("RayCluster", "needy")["status"]["state"] == "ready"
    assert len(k8s.all(kind)) == 1


def test_a_held_cluster_keeps_its_pods_and_can_still_be_suspended():
    k8s = Harness(rayop_volcano)
    k8s.add(cluster := cluster_with_every_child("c"))
    pods = k8s.pods()
    k8s.withhold(kinds.INGRESS, WHY)
    assert k8s.pods() == pods != []
    k8s.patch(cluster, {"spec": {"suspend": True}})
    assert not k8s.pods() and not k8s.all("PodGroup")


def test_without_jobs_only_a_ray_job_with_a_submitter_job_waits():
    k8s = without(kinds.JOB)
    k8s.add(ray_job("needy"), ray_job("http", mode="HTTPMode"))
    assert status(k8s, "http")["jobDeploymentStatus"] == "Running"
    assert status(k8s, "needy") == {"message": WHY}
    assert len(k8s.all("RayCluster")) == len(k8s.all("PodGroup")) == 1

    k8s.withhold(kinds.JOB, "")
    assert status(k8s, "needy")["jobDeploymentStatus"] == "Running"
    assert status(k8s, "needy").get("message") != WHY


@pytest.mark.parametrize("kind", [kinds.JOB, kinds.HEAD_SERVICE], ids=lambda kind: kind.name)
def test_a_running_job_is_held_and_its_verdict_stands(kind):
    k8s = Harness(rayop_volcano)
    k8s.add(ray_job())
    k8s.withhold(kind, WHY)
    k8s.finish()
    assert (status(k8s)["jobDeploymentStatus"], status(k8s)["message"]) == ("Running", WHY)
    k8s.withhold(kind, "")
    assert (status(k8s)["jobDeploymentStatus"], status(k8s)["succeeded"], status(k8s)["failed"]) == ("Complete", 1, 0)


@pytest.mark.parametrize("kind", [kinds.JOB, kinds.HEAD_SERVICE], ids=lambda kind: kind.name)
def test_a_held_job_that_is_suspended_gives_up_its_pods_and_quota_and_runs_again_later(kind):
    k8s = Harness(rayop_volcano)
    k8s.add(job := ray_job())
    k8s.withhold(kind, WHY)
    k8s.patch(job, {"spec": {"suspend": True}})
    assert not k8s.pods() and not k8s.all("PodGroup")
    assert k8s.state() == ("Suspending" if kind is kinds.JOB else "Suspended")
    k8s.patch(job, {"spec": {"suspend": False}})
    assert not k8s.pods() and WHY in k8s.message()
    k8s.withhold(kind, "")
    assert k8s.state() == "Running"


@pytest.mark.parametrize("kind", [kinds.JOB, kinds.HEAD_SERVICE], ids=lambda kind: kind.name)
def test_a_held_job_can_be_deleted(kind):
    k8s = Harness(rayop_volcano)
    k8s.add(job := ray_job())
    k8s.withhold(kind, WHY)
    k8s.delete(job)
    assert not k8s.all("RayJob") and not k8s.pods() and not k8s.all("PodGroup")


def test_a_deleted_job_on_a_shared_cluster_waits_five_minutes_for_a_way_to_stop_it():
    k8s = Harness()
    k8s.add(ray_cluster(), job := ray_job(clusterSelector={"ray.io/cluster": "cluster"}))
    k8s.withhold(kinds.HEAD_SERVICE, WHY)
    k8s.delete(job)
    assert k8s.all("RayJob")
    k8s.advance(300)
    assert not k8s.all("RayJob")


def test_the_redis_cleanup_waits_for_jobs():
    k8s = without(kinds.JOB)
    k8s.add(cluster := ray_cluster(gcsFaultToleranceOptions={"redisAddress": "redis:6379"}))
    k8s.delete(cluster)
    assert k8s.all("RayCluster") and not k8s.pods() and not k8s.all("Job")
    k8s.withhold(kinds.JOB, "")
    assert [obj["metadata"]["name"] for obj in k8s.created if obj["kind"] == "Job"] == ["cluster-redis-cleanup"]


def test_a_cron_job_is_not_decided_from_a_copy_that_may_be_out_of_date():
    k8s = Harness(rayop_volcano)
    k8s.add(ray_cron_job(schedule="0 * * * *"))
    k8s.withhold(RAY_CRON_JOB, WHY)
    k8s.advance(3600)
    assert not k8s.all("RayJob")
    k8s.withhold(RAY_CRON_JOB, "")
    assert len(k8s.all("RayJob")) == 1


def test_a_finished_job_keeps_its_status():
    k8s = Harness(rayop_volcano)
    k8s.add(ray_job())
    k8s.finish("FAILED")
    before = status(k8s)
    k8s.withhold(kinds.JOB, WHY)
    assert status(k8s) == before


@pytest.mark.parametrize(
    ("kind", "stops_all"),
    [
        *((kind, True) for kind in (kinds.POD, kinds.SUBMITTER_POD, kinds.RAY_CLUSTER, kinds.RAY_JOB)),
        *((kind, False) for kind in (kinds.JOB, *kinds.CLUSTER_CHILDREN)),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_only_pods_and_the_ray_kinds_stop_a_whole_namespace(kind, stops_all):
    cache = InformedCache(None, WorkQueue(1, 1), ["a", "b"])
    cache.on_refused(kind, "a", ApiError(403, "forbidden"))
    assert (f"may not list {kind.resource} in namespace a" in cache.why_undecidable("a")) == stops_all
    assert not cache.why_undecidable("b")
