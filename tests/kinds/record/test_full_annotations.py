"""A workload whose annotations leave little of the API server's 256 KiB for its record."""

import json

import pytest

from rayop.testing import Harness, ray_cluster, ray_job

LIMIT, RECORD = 256 * 1024, "rayop.io/attempt"
KUBECTLS = "kubectl.kubernetes.io/last-applied-configuration"


def size(obj):
    return sum(len(key) + len(text.encode()) for key, text in obj["metadata"].get("annotations", {}).items())


def fill(harness, obj, room=0):
    harness.patch(obj, {"metadata": {"annotations": {"notes": "x" * (LIMIT - size(obj) - len("notes") - room)}}})


@pytest.mark.parametrize("key", ["notes", KUBECTLS])
@pytest.mark.parametrize(("make", "name"), [(ray_job, "job"), (ray_cluster, "cluster")])
def test_it_gets_no_pod_and_says_why(make, name, key):
    harness = Harness()
    harness.add(make(annotations={key: "x" * (LIMIT - len(key) - 300)}))
    assert (harness.pods(), size(harness.all(make()["kind"])[0]) <= LIMIT) == ([], True)
    assert "metadata.annotations: they leave too little" in harness.message(name) + " ".join(harness.events())


@pytest.mark.parametrize("result", ["SUCCEEDED", "FAILED"])
def test_a_running_job_whose_annotations_fill_up_still_ends_and_frees_its_pods(result):
    harness = Harness()
    harness.add(ray_job(mode="HTTPMode", backoffLimit=1))
    fill(harness, harness.one("RayJob"))
    harness.finish(result)
    assert (harness.pods(), size(harness.one("RayJob")) <= LIMIT) == ([], True)
    assert harness.state() == ("Complete" if result == "SUCCEEDED" else "ValidationFailed")


def test_a_running_cluster_whose_annotations_fill_up_can_be_suspended():
    harness = Harness()
    harness.add(ray_cluster())
    fill(harness, harness.one("RayCluster"))
    harness.patch(harness.one("RayCluster"), {"spec": {"suspend": True}})
    assert (harness.state("cluster"), size(harness.one("RayCluster")) <= LIMIT) == ("suspended", True)


def test_the_oldest_attempts_leave_the_history_to_make_room():
    harness = Harness()
    harness.add(ray_job(mode="HTTPMode", backoffLimit=9, annotations={"notes": "x" * (LIMIT - 4200)}))
    for _ in range(9):
        status = harness.one("RayJob")["status"]
        harness._ray.session_of("default", status["rayClusterName"]).jobs[status["jobId"]]["message"] = "m" * 600
        harness.finish("FAILED")
    job = harness.one("RayJob")
    attempts = [each["attempt"] for each in json.loads(job["metadata"]["annotations"][RECORD])["history"]]
    assert (harness.state(), size(job) <= LIMIT, attempts[-1], 1 in attempts) == ("Running", True, 9, False)
