"""A RayJob in each submission mode, with real Ray."""

import pytest

from e2e.kube import wait
from e2e.workloads import cluster_spec, manifest, programs

pytestmark = pytest.mark.usefixtures("operator")
ENTRYPOINT = "python /programs/job.py"
SQUARES = """
import ray
square = ray.remote(lambda number: number * number)
assert sum(ray.get([square.remote(number) for number in range(11)])) == 385
"""


def job(ns, mode, cluster, **spec):
    spec |= {"submissionMode": mode, "rayClusterSpec": cluster, "shutdownAfterJobFinishes": True}
    ns.apply(programs(job=SQUARES), manifest("RayJob", "job", spec=spec))


def assert_it_succeeds_and_frees_its_pods(ns):
    status = ns.reaches("rayjob/job", "status.jobDeploymentStatus", "Complete", "Failed")["status"]
    assert status["jobStatus"] == "SUCCEEDED", status
    assert status["rayClusterStatus"]["state"] == "ready"
    wait("Ray's pods are gone", lambda: not ns.list("pods", "ray.io/node-type"))


@pytest.mark.parametrize("mode", ["HTTPMode", "SidecarMode"])
def test_a_job_succeeds(ns, mode):
    job(ns, mode, cluster_spec(), entrypoint=ENTRYPOINT)
    assert_it_succeeds_and_frees_its_pods(ns)


def test_a_job_with_a_submitter_pod_succeeds_on_an_isolated_cluster(ns):
    """Only a network plugin that enforces NetworkPolicies shows that they let the submitter and the operator in."""
    job(ns, "K8sJobMode", cluster_spec(1, networkPolicy={"mode": "DenyAllIngress"}), entrypoint=ENTRYPOINT)
    wait("the head and the group have a policy", lambda: len(ns.list("networkpolicies")) == 2)
    assert_it_succeeds_and_frees_its_pods(ns)
    wait("the policies are gone", lambda: not ns.list("networkpolicies"))


def test_a_job_that_its_user_submits_succeeds(ns):
    job(ns, "InteractiveMode", cluster_spec())
    ns.reaches("rayjob/job", "status.jobDeploymentStatus", "Waiting")
    submit = ["ray", "job", "submit", "--address=http://127.0.0.1:8265", "--submission-id=mine", "--no-wait"]
    ns.kubectl("exec", ns.head(), "--", *submit, "--", *ENTRYPOINT.split())
    ns.patch("rayjob/job", jobId="mine")
    assert_it_succeeds_and_frees_its_pods(ns)
