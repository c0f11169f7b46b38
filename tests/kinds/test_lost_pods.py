"""Pods that stay after their grace period of 30 s, as on a dead node. They count as lost 15 s later."""

import pytest

from diagnose.offline_snapshot import explained
from rayop.testing import Harness, group, ray_cluster, ray_job

INDEX = "ray.io/worker-group-replica-index"
NODE_IS_SILENT = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}


def with_stranded(workload, pod_set, **config):
    harness = Harness(config=config)
    harness.add(workload)
    harness.removes_pods = False
    pod = harness.pods(pod_set)[0]
    harness.delete(pod)
    return harness, pod


def staying(harness, pod_set):
    return [pod for pod in harness.pods(pod_set) if "deletionTimestamp" not in pod["metadata"]]


def name(pod):
    return pod["metadata"]["name"]


def test_a_worker_is_replaced_once_and_under_its_own_index():
    harness, pod = with_stranded(ray_cluster(), "workers")
    harness.advance(44)
    assert len(harness.pods("workers")) == 2
    harness.advance(1)
    assert sorted(each["metadata"]["labels"][INDEX] for each in staying(harness, "workers")) == ["0", "1"]
    assert name(pod) in harness.events("PodLost")[0]

    harness.removes_pods = True
    harness.advance(600)
    assert sum(obj["kind"] == "Pod" for obj in harness.created) == 4


def test_a_multi_host_replica_is_replaced_whole():
    harness, lost = with_stranded(ray_cluster(groups=[group(numOfHosts=3)]), "workers")
    for pod in harness.pods("workers"):
        if "deletionTimestamp" in pod["metadata"] and name(pod) != name(lost):
            harness._server.remove(pod)
    harness.advance(44)
    assert len(staying(harness, "workers")) == 3
    harness.advance(1)
    assert sorted(pod["metadata"]["labels"][INDEX] for pod in staying(harness, "workers")) == list("000111")


def test_a_head_keeps_its_place_and_is_named():
    harness, head = with_stranded(ray_cluster(), "headgroup")
    harness.advance(3600)
    assert len(harness.pods("headgroup")) == 1
    assert f"pod {name(head)} on node node" in harness.message("cluster")


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode", "SidecarMode"])
def test_a_job_whose_head_is_lost_is_retried_once_the_pod_has_gone(mode):
    harness, head = with_stranded(ray_job(mode=mode, backoffLimit=1), "headgroup")
    harness.advance(45)
    for pod in harness.pods():
        if name(pod) != name(head):
            harness._server.remove(pod)
    harness.advance(3600)
    assert (harness.state(), len(harness.pods())) == ("Retrying", 1)
    assert f"pod {name(head)} on node node is still terminating" in harness.message()
    assert explained(harness).blocker.message.startswith(f"pod {name(head)} on node node is still terminating")

    harness.removes_pods = True
    harness.settle()
    assert (harness.state(), harness.one("RayJob")["status"]["failed"]) == ("Running", 1)


@pytest.mark.parametrize(("head_changes", "state"), [(NODE_IS_SILENT, "Suspending"), ({}, "Running")])
def test_silence_from_ray_is_retried_only_if_the_heads_node_is_silent_too(head_changes, state):
    """By default the status check times out before Kubernetes evicts the pods of a dead node."""
    harness = Harness()
    harness.add(ray_job(mode="HTTPMode", backoffLimit=1))
    harness.removes_pods = harness._ray.reachable = False
    harness.patch(harness.pods("headgroup")[0], head_changes)
    harness.settle()
    harness.advance(301)
    assert harness.state() == state


def test_a_suspension_names_the_pod_that_it_waits_for():
    harness, pod = with_stranded(ray_cluster(), "workers")
    harness.advance(1)
    harness.patch(harness.one("RayCluster"), {"spec": {"suspend": True}})
    harness.advance(60)
    assert name(pod) in harness.message("cluster")
    assert name(pod) in explained(harness, "cluster").blocker.message
