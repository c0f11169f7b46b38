"""`kubectl drain` under a training job and under a service."""

import os

import pytest

from e2e.kube import wait
from e2e.several_nodes.placing import FIRST_NODE, drain, nodes_of, prefer, with_gpu
from e2e.several_nodes.training import Training
from e2e.test_service import CLIENT
from e2e.workloads import cluster_spec, manifest, pod, programs, template

pytestmark = pytest.mark.usefixtures("operator", "nodes")
APPLICATION = """
import socket, time
from ray import serve

@serve.deployment(num_replicas=2)
def host():
    time.sleep(0.2)
    return socket.gethostname()

application = host.bind()
"""
APPLICATION_STATES = """
from ray import serve

print([application.status for application in serve.status().applications.values()])
"""


def assert_it_goes_on_after_a_drain(job, node, attempt):
    """`attempt` is the one that the drain should begin."""
    drain(job.ns, node)
    first_step, *_ = job.await_steps(attempt)
    assert first_step == job.steps(attempt - 1)[-1] + 1
    assert job.status()["failed"] == 0
    job.ns.kubectl("uncordon", node)


def start_service(ns, cluster):
    config = "applications: [{name: app, import_path: 'application:application'}]"
    spec = {"serveConfigV2": config, "rayClusterConfig": cluster}
    ns.apply(programs(application=APPLICATION), manifest("RayService", "service", spec=spec))
    ns.reaches("rayservice/service", "status.serviceStatus", "Running")


def start_client(ns):
    ns.apply(prefer(pod("client", os.environ["E2E_RAY_IMAGE"], "python", "-uc", CLIENT), "gpu-2"))
    ns.reaches("pod/client", "status.phase", "Running")


def test_ray_train_goes_on_with_the_next_step_after_a_drain_of_its_worker_and_then_of_all_its_pods(ns):
    job = Training(ns, "job", "train.py", head="gpu-2", worker="gpu-1")
    with_gpu(job.workers["template"])
    job.start()
    job.await_steps(attempt=1)
    assert job.nodes() == ("gpu-2", "gpu-1")
    assert_it_goes_on_after_a_drain(job, "gpu-1", attempt=2)
    assert job.nodes() == ("gpu-2", "gpu-2")
    assert_it_goes_on_after_a_drain(job, "gpu-2", attempt=3)
    assert job.nodes() == (FIRST_NODE, "gpu-1")


def test_a_driver_on_a_worker_gets_its_notice_from_a_drain_of_the_head_and_then_of_that_worker(ns):
    job = Training(ns, "job", "plain.py", head="gpu-1", worker="gpu-2")
    with_gpu(job.workers["template"])
    job.spec["entrypointNumGpus"] = 1
    job.start()
    job.await_steps(attempt=1)
    assert job.nodes() == ("gpu-1", "gpu-2")
    (worker,) = ns.list("pods", "ray.io/node-type=worker")
    assert "plain.py" in ns.kubectl("exec", worker["metadata"]["name"], "--", "ps", "-eww", "-o", "args")
    assert_it_goes_on_after_a_drain(job, "gpu-1", attempt=2)
    assert job.nodes() == (FIRST_NODE, "gpu-2")
    assert_it_goes_on_after_a_drain(job, "gpu-2", attempt=3)
    assert job.nodes() == ("gpu-1", "gpu-1")


def test_a_service_drops_no_request_when_a_workers_node_is_drained(ns):
    def replies():
        return ns.kubectl("logs", "client").splitlines()

    def workers():
        return {each["metadata"]["name"] for each in ns.list("pods", "ray.io/node-type=worker")}

    cluster = cluster_spec(1)
    cluster["headGroupSpec"]["template"] = prefer(template(), FIRST_NODE)
    (group,) = cluster["workerGroupSpecs"]
    usual = template()
    del usual["spec"]["terminationGracePeriodSeconds"]
    cluster["workerGroupSpecs"] = [
        group | {"groupName": node, "template": prefer(usual, node)} for node in ("gpu-1", "gpu-2")
    ]
    start_service(ns, cluster)
    start_client(ns)
    before = workers()
    wait("both replicas reply", lambda: before <= set(replies()))
    assert nodes_of(ns, "worker") == ["gpu-1", "gpu-2"]
    asked_before = len(replies())

    drain(ns, "gpu-1")
    (successor,) = workers() - before
    wait("the replica on the new worker replies", lambda: successor in replies())
    assert set(replies()[asked_before:]) <= {*before, successor}


def test_a_service_serves_again_from_the_same_cluster_after_its_heads_node_is_drained(ns):
    def last_reply():
        return ns.kubectl("logs", "client", "--tail=1").strip()

    def pods():
        return {each["metadata"]["name"] for each in ns.list("pods", "ray.io/node-type")}

    cluster = cluster_spec(1)
    cluster["headGroupSpec"]["template"] = prefer(template(), "gpu-1")
    cluster["workerGroupSpecs"][0] |= {"rayStartParams": {"num-cpus": "2"}, "template": prefer(template(), "gpu-2")}
    start_service(ns, cluster)
    (before,) = ns.list("rayclusters")
    assert nodes_of(ns, "head") == ["gpu-1"]

    drain(ns, "gpu-1")
    wait("a new head has a node", lambda: nodes_of(ns, "head") == [FIRST_NODE])
    start_client(ns)
    wait("the application runs under the new head", lambda: "RUNNING" in ns.python(ns.head(), APPLICATION_STATES))
    wait("a replica replies", lambda: last_reply() in pods())
    ns.reaches("rayservice/service", "status.serviceStatus", "Running")
    assert [each["metadata"]["uid"] for each in ns.list("rayclusters")] == [before["metadata"]["uid"]]
