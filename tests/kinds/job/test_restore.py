"""A RayJob that is restored as Velero restores it, and one that a user copies to run it again."""

import copy
import json

import pytest

import rayop_volcano
from rayop.kinds.job.restore import CLUSTER_LAG_SECONDS
from rayop.kube.kinds import controller
from rayop.testing import Harness, ray_job

ORDER = ("Secret", "Pod", "Service", "Job", "PodGroup", "RayCluster", "RayJob")


def backup(harness, kinds=ORDER):
    return copy.deepcopy([obj for kind in kinds for obj in harness.all(kind)])


def as_new(obj, restore="", **changes):
    meta = obj["metadata"]
    kept = {key: meta[key] for key in ("name", "namespace", "annotations", "finalizers") if key in meta}
    labels = meta.get("labels", {}) | ({"velero.io/restore-name": restore} if restore else {})
    return {key: value for key, value in obj.items() if key != "status"} | {
        "metadata": kept | {"labels": labels} | changes
    }


def lose_and_restore(harness, restore="", kinds=ORDER):
    saved = backup(harness, kinds)
    harness.delete(harness.one("RayJob"))
    harness.advance(600)
    harness.created.clear()
    harness.restart(*(as_new(obj, restore) for obj in saved))
    harness.advance(CLUSTER_LAG_SECONDS)


def started(**spec):
    harness = Harness(rayop_volcano)
    harness.add(ray_job(**{"mode": "HTTPMode", **spec}))
    return harness


@pytest.mark.parametrize("result", ["SUCCEEDED", "FAILED", "STOPPED"])
def test_a_finished_job_gets_its_result_back_and_does_not_run_again(result):
    harness = started()
    harness.finish(result)
    before = harness.one("RayJob")["status"]
    for restore in ("monday", "tuesday"):
        lose_and_restore(harness, restore)
        after = harness.one("RayJob")["status"]
        for field in ("jobDeploymentStatus", "jobStatus", "reason", "jobId", "startTime", "endTime", "failed"):
            assert after.get(field) == before.get(field)
        assert harness.created == []


def test_a_restored_cluster_is_not_left_running_if_the_news_of_it_comes_after_its_job():
    harness = started()
    *children, job = backup(harness)
    old = harness.one("RayCluster")["metadata"]["name"]
    harness.delete(harness.one("RayJob"))
    harness.advance(600)
    harness.add(as_new(job, "monday"))
    harness.advance(1)
    harness.add(*(as_new(child, "monday") for child in children))
    harness.advance(60)
    assert harness.one("RayCluster")["metadata"]["name"] == harness.one("RayJob")["status"]["rayClusterName"] != old


def test_a_job_whose_pods_are_slow_to_go_has_its_result_in_a_backup():
    harness = started()
    harness.removes_pods = False
    harness.finish()
    harness.advance(6)
    assert harness.pods()
    harness.removes_pods = True
    lose_and_restore(harness, "monday", kinds=["RayJob"])
    assert (harness.state(), harness.created) == ("Complete", [])


@pytest.mark.parametrize("name", ["job", "again"])
@pytest.mark.parametrize("once_restored", [False, True])
def test_a_copy_of_a_finished_job_runs(name, once_restored):
    harness = started()
    harness.finish()
    if once_restored:
        lose_and_restore(harness, "monday")
    (saved,) = backup(harness, ["RayJob"])
    harness.delete(saved)
    harness.add(as_new(saved, name=name))
    harness.advance(CLUSTER_LAG_SECONDS if once_restored else 0)
    assert harness.state(name) == "Running"


def test_a_finished_job_is_known_by_its_restored_cluster_too_and_owns_it_again():
    harness = started(shutdownAfterJobFinishes=False)
    harness.finish()
    lose_and_restore(harness)
    assert (harness.state(), controller(harness.one("RayCluster"))["name"]) == ("Complete", "job")
    assert (len(harness.pods()), len(harness.all("PodGroup"))) == (3, 1)
    harness.delete(harness.one("RayJob"))
    assert backup(harness, ORDER[1:]) == []


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode"])
@pytest.mark.parametrize("restore", ["", "monday"])
def test_a_running_job_starts_a_new_attempt_and_leaves_no_cluster_behind(mode, restore):
    harness = started(mode=mode)
    old = harness.one("RayCluster")["metadata"]["name"]
    lose_and_restore(harness, restore)
    job = harness.one("RayJob")
    assert (harness.state(), job["status"]["jobStatus"]) == ("Running", "RUNNING")
    assert harness.one("RayCluster")["metadata"]["name"] != old
    assert not [pod for pod in harness.pods() if pod["metadata"]["labels"].get("ray.io/cluster") == old]
    assert json.loads(job["metadata"]["annotations"]["rayop.io/attempt"])["attempt"] == 2
    assert (len(harness.all("PodGroup")), harness.events("NameTaken")) == (1, [])


def test_a_job_that_was_saved_before_its_first_record_leaves_no_cluster_behind():
    harness = Harness()
    harness.starts_pods = False
    harness.add(ray_job(mode="HTTPMode"))
    lose_and_restore(harness, "monday")
    assert (len(harness.all("RayCluster")), len(harness.pods())) == (1, 3)


def test_a_copy_leaves_alone_the_cluster_that_an_orphaning_deletion_kept():
    harness = started()
    (saved,), cluster = backup(harness, ["RayJob"]), harness.one("RayCluster")
    harness.patch(cluster, {"metadata": {"ownerReferences": None}})
    harness.delete(saved)
    harness.add(as_new(saved))
    assert (harness.state(), controller(harness.one("RayCluster", cluster["metadata"]["name"]))) == ("Running", {})


def test_a_stored_result_stays_readable():
    record = (
        '{"v":1,"of":"old","key":"job-abcde 2026-01-01T00:00:00Z","sent":true,"result":{"name":"job","status":'
        '{"jobDeploymentStatus":"Failed","jobStatus":"FAILED","reason":"AppFailed","endTime":"2026-01-01T01:00:00Z"}}}'
    )
    harness = Harness()
    harness.add(ray_job(annotations={"rayop.io/attempt": record}, labels={"velero.io/restore-name": "monday"}))
    harness.advance(CLUSTER_LAG_SECONDS)
    status = harness.one("RayJob")["status"]
    assert (harness.state(), status["reason"], status["rayClusterName"]) == ("Failed", "AppFailed", "job-abcde")
    assert harness.created == []
