"""A live job's head has a finalizer, so that what became of it is known even if no operator saw it happen."""

import pytest

from rayop.offline import address, merge
from rayop.testing import Harness, ray_cluster, ray_job, standins
from rayop.testing.standins.kubelet import Exit, set_pod

FINALIZER = "rayop.io/job-tracking"


def held(k8s):
    return [pod["metadata"]["name"] for pod in k8s.pods() if FINALIZER in pod["metadata"].get("finalizers", ())]


def lose_unseen(k8s, *pods):
    for pod in pods:
        k8s._server.delete(address(pod))
    standins.remove_pods(k8s._server)
    k8s.restart()


def test_a_head_that_is_preempted_while_no_operator_runs_costs_no_retry():
    k8s = Harness()
    k8s.add(ray_job(mode="HTTPMode"))
    (head,) = k8s.pods("headgroup")
    said = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    k8s._server.put(merge(head, {"status": {"conditions": [said]}}))
    lose_unseen(k8s, head)
    assert (k8s.state(), k8s.one("RayJob")["status"]["failed"]) == ("Running", 0)
    assert sorted(k8s._ray.runs.values()) == [1, 1]


@pytest.mark.parametrize(("left", "state"), [(None, "Failed"), (Exit(0, "ray-job-status=SUCCEEDED"), "Complete")])
def test_a_sidecars_gang_that_comes_and_goes_unseen_does_not_run_again(left, state):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(ray_job(mode="SidecarMode"))
    standins.start_pods(k8s._server)
    if left:
        set_pod(k8s._server, k8s.pods("headgroup")[0], "Running", {"ray-job-submitter": left})
    k8s.starts_pods = True
    lose_unseen(k8s, *k8s.pods())
    assert k8s.state() == state
    assert sum(obj["kind"] == "Pod" for obj in k8s.created) == 3
    assert not k8s.pods()


def test_only_a_live_jobs_head_has_it():
    k8s = Harness()
    k8s.add(ray_job(shutdownAfterJobFinishes=False), ray_cluster())
    assert [name.startswith("job-") and "-head-" in name for name in held(k8s)] == [True]
    k8s.finish()
    assert not held(k8s)
    k8s.delete(next(pod for pod in k8s.pods("headgroup") if pod["metadata"]["name"].startswith("job-")))
    assert (len(k8s.pods("headgroup")), held(k8s)) == (2, [])


def test_a_head_that_is_deleted_before_the_job_is_sent_is_replaced():
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(ray_job())
    (first,) = held(k8s)
    k8s.delete(k8s.one("Pod", first))
    assert len(k8s.pods("headgroup")) == 1
    assert held(k8s) not in ([], [first])


@pytest.mark.parametrize("operator_runs", [True, False])
def test_a_job_that_is_deleted_while_it_starts_leaves_no_pod(operator_runs):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(ray_job())
    k8s._server.delete(address(k8s.one("RayJob")))
    if not operator_runs:
        for step in (standins.collect_garbage, standins.collect_garbage, standins.remove_pods):
            step(k8s._server)
        assert (len(k8s.pods()), k8s.all("RayCluster")) == (1, [])
        k8s.restart()
    k8s.settle()
    assert not k8s.pods()
