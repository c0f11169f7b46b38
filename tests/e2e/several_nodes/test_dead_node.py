"""A node that dies with no warning."""

import pytest

from e2e.kube import wait
from e2e.several_nodes.training import Training

pytestmark = pytest.mark.usefixtures("operator", "nodes")
IMPATIENT = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}


def test_jobs_that_lose_a_head_or_a_worker_with_a_node_run_again_and_use_no_retry(ns, nodes):
    loses_head = Training(ns, "loses-head", "plain.py", head="gpu-1", worker="gpu-2")
    loses_head.head["template"]["spec"]["tolerations"] = [IMPATIENT | {"tolerationSeconds": 1}]
    # This one's worker has the usual five minutes, so its program fails long before Kubernetes evicts anything.
    loses_worker = Training(ns, "loses-worker", "plain.py", head="gpu-2", worker="gpu-1")
    jobs = (loses_head, loses_worker)
    for job in jobs:
        for group in (job.head, job.workers):
            group["template"]["spec"]["terminationGracePeriodSeconds"] = 5
        job.start()
    for job in jobs:
        job.await_steps(attempt=1)
    assert [job.nodes() for job in jobs] == [("gpu-1", "gpu-2"), ("gpu-2", "gpu-1")]
    clusters = {job.status()["rayClusterName"] for job in jobs}

    def waits_for_the_node(job):
        status = job.status()
        assert status["jobDeploymentStatus"] != "Failed", status["message"]
        return "on node gpu-1 is still terminating" in status.get("message", "")

    nodes[0].kill()
    wait("each job names its lost pod", lambda: all(map(waits_for_the_node, jobs)))
    # For all that anyone knows, the node is only cut off and still runs them.
    assert {pod["metadata"]["labels"]["ray.io/cluster"] for pod in ns.list("pods", "ray.io/node-type")} <= clusters

    ns.kubectl("taint", "node", "gpu-1", "node.kubernetes.io/out-of-service:NoExecute")
    for job in jobs:
        job.await_steps(attempt=2)
        assert "gpu-1" not in job.nodes()
        assert job.status()["failed"] == 0
