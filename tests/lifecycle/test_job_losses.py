"""An attempt runs once and Ray's verdict stands, whatever is lost on the way."""

import pytest

from support import cluster_spec, never, template, until
from support.reading import states

pytestmark = pytest.mark.plane
LOSSES = {
    "the head restarts": lambda ns: ns.restart(ns.pods("head")[0]),
    "the head is deleted": lambda ns: ns.delete("Pod", ns.pods("head")[0]["metadata"]["name"]),
    "the cluster is deleted": lambda ns: ns.delete("RayCluster", ns.status()["rayClusterName"]),
}


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode", pytest.param("SidecarMode", marks=pytest.mark.slow)])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_job_whose_ray_is_lost_fails_once_and_does_not_run_again(ns, mode, loss):
    ns.job("j", "serve", mode=mode)
    ns.in_ray()

    LOSSES[loss](ns)

    status = ns.reaches("Failed")
    until("it is cleaned up", lambda: not ns.pods())
    assert (status["failed"], status["reason"]) == (1, "AppFailed")
    assert (len(ns.ray.runs), len(ns.ever("RayCluster"))) == (1, 1)


def test_a_lost_submitter_does_not_fail_a_healthy_job(ns):
    ns.job("j", "serve", submitterConfig={"backoffLimit": 0})
    run = ns.in_ray()
    ns.fail(ns.submitters()[0])
    until("its Job has failed", lambda: "BackoffLimitExceeded" in str(ns.status("j", "Job")))
    never("the job ends", lambda: ns.status()["jobDeploymentStatus"] != "Running", 1)

    ns.finish(run)

    assert ns.reaches("Complete")["succeeded"] == 1


def test_a_job_that_failed_on_its_deadline_is_stopped_in_a_shared_cluster(ns):
    ns.ray_cluster()
    ns.job("j", "serve", mode="HTTPMode", clusterSelector={"ray.io/cluster": "c"})
    run = ns.in_ray()

    ns.edit("RayJob", "j", activeDeadlineSeconds=1)

    assert ns.reaches("Failed")["reason"] == "DeadlineExceeded"
    until("Ray has stopped it", lambda: run.status == "STOPPED")


def test_an_older_job_of_the_same_id_is_not_taken_for_this_one(ns):
    ns.ray_cluster()
    ns.ready()
    ns.submit("c", "nightly")
    ns.job(mode="HTTPMode", jobId="nightly", clusterSelector={"ray.io/cluster": "c"})
    status = ns.reaches("Failed")
    assert (status["reason"], status["succeeded"]) == ("SubmissionFailed", 0)


def test_a_missing_token_does_not_block_deletion(ns):
    ns.job("j", "serve", mode="HTTPMode", rayClusterSpec=cluster_spec(authOptions={"mode": "token"}))
    ns.in_ray()
    assert all(call.headers["x-ray-authorization"].startswith("Bearer ") for call in ns.ray.calls)
    ns.ray.fault = "401"
    ns.delete("Secret", ns.status()["rayClusterName"])

    ns.delete("RayJob", "j")

    until("it is gone", lambda: not ns.all("RayJob") and not ns.pods())


@pytest.mark.slow
def test_a_job_that_succeeds_while_the_operator_is_down_has_succeeded(ns, operator):
    ns.job("j", "serve", backoffLimit=1)
    run = ns.in_ray()
    operator.kill()
    ns.finish(run)
    until("the submitter has ended", lambda: ns.status("j", "Job").get("succeeded"))
    ns.edit("RayJob", "j", activeDeadlineSeconds=1)

    operator.start()

    assert ns.reaches("Complete")["failed"] == 0
    assert states(ns) == ["Initializing", "Running", "Complete"]


@pytest.mark.slow
@pytest.mark.plane(operator=False)
def test_ray_is_reached_through_the_api_servers_proxy(cluster, ns, proxy):
    cluster.operator("-use-kubernetes-proxy", proxy=proxy)
    on_a_node = template(nodeName=ns.node()["metadata"]["name"])  # or its Service has no endpoints
    ns.job(mode="HTTPMode", rayClusterSpec=cluster_spec(head={"template": on_a_node}))
    ns.reaches("Complete")
    assert proxy.writes(resource="services/proxy")
    assert not any(".svc" in call.host for call in ns.ray.calls)
