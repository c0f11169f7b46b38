"""A job's workers go as soon as Ray's result is stored, while the submitter still copies the log from the head."""

import pytest

from rayop.testing import Harness, manifests
from support.offline import ray_template

ON_SUCCESS = {"deletionRules": [{"policy": "DeleteWorkers", "condition": {"jobStatus": "SUCCEEDED"}}]}
KEPT = {"shutdownAfterJobFinishes": False}


def ends_while_its_submitter_lingers(result, workers=2, driver="headgroup", **spec):
    """Returns the harness 5 s after the job's end, and a function that lets the submitter exit."""
    k8s = Harness()
    job = manifests.ray_job(mode=spec.pop("mode", "K8sJobMode"))
    job["spec"] |= {"shutdownAfterJobFinishes": True, **spec}
    job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0] |= dict.fromkeys(("replicas", "maxReplicas"), workers)
    k8s.add(job)
    k8s.advance(60)
    run_submitters, k8s._submitters.run = k8s._submitters.run, lambda: None
    for pod, address in ((k8s.pods("headgroup")[0], "10.0.0.1"), (k8s.pods("workers")[0], "10.0.0.2")):
        k8s.patch(pod, {"status": {"podIP": address}})
    (session,) = k8s._ray.sessions.values()
    (record,) = session.jobs.values()
    record["driver_agent_http_address"] = f"http://{k8s.pods(driver)[0]['status']['podIP']}:52365"
    k8s.finish(result)
    k8s.advance(5)

    def let_it_exit():
        k8s._submitters.run = run_submitters
        k8s.settle()

    return k8s, let_it_exit


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
@pytest.mark.parametrize(("result", "state"), [("SUCCEEDED", "Complete"), ("FAILED", "Failed")])
def test_the_workers_go_and_the_head_stays_for_the_submitter(mode, result, state):
    k8s, let_it_exit = ends_while_its_submitter_lingers(result, mode=mode)
    assert (k8s.state(), k8s.one("RayJob")["status"]["jobStatus"]) == ("Running", result)
    assert (len(k8s.pods("headgroup")), k8s.pods("workers")) == (1, [])
    k8s.restart()
    assert k8s.pods("workers") == []
    let_it_exit()
    assert (k8s.state(), k8s.pods("headgroup")) == (state, [])


def test_more_workers_go_than_one_pass_deletes():
    k8s, _ = ends_while_its_submitter_lingers("SUCCEEDED", workers=100)
    assert (k8s.state(), k8s.pods("workers")) == ("Running", [])


def test_a_rule_that_deletes_the_workers_does_so_early():
    k8s, let_it_exit = ends_while_its_submitter_lingers("SUCCEEDED", **KEPT, deletionStrategy=ON_SUCCESS)
    assert k8s.pods("workers") == []
    let_it_exit()
    assert (k8s.state(), len(k8s.pods("headgroup")), k8s.pods("workers")) == ("Complete", 1, [])


def test_a_retry_follows_an_early_release_with_all_its_workers():
    k8s, let_it_exit = ends_while_its_submitter_lingers("FAILED", backoffLimit=1)
    assert k8s.pods("workers") == []
    let_it_exit()
    assert (k8s.state(), k8s.one("RayJob")["status"]["failed"], len(k8s.pods("workers"))) == ("Running", 1, 2)


@pytest.mark.parametrize(
    ("result", "case"),
    [
        ("SUCCEEDED", KEPT),
        ("SUCCEEDED", {"ttlSecondsAfterFinished": 60}),
        ("FAILED", {**KEPT, "deletionStrategy": ON_SUCCESS}),
        ("SUCCEEDED", {"driver": "workers"}),
        ("SUCCEEDED", {"submitterPodTemplate": ray_template(command=["mine"])}),
    ],
    ids=["kept", "a TTL", "no rule for this end", "the log is on a worker", "the user's own submitter"],
)
def test_workers_that_may_still_be_of_use_stay(result, case):
    k8s, _ = ends_while_its_submitter_lingers(result, **case)
    k8s.advance(20)
    assert len(k8s.pods("workers")) == 2
