"""A dashboard that only the operator cannot reach fails no job."""

import pytest

from rayop.kube.clock import timestamp
from rayop.testing import Harness, ray_job

TIMEOUT = 300


def cut_off(mode):
    harness = Harness()
    harness.add(ray_job(mode=mode))
    harness._ray.reachable = False
    harness.advance(30)
    harness.advance(10 * TIMEOUT)
    return harness


def set_head_ready(harness, status):
    ready = {"type": "Ready", "status": status, "reason": "Probe", "lastTransitionTime": timestamp(harness.now)}
    harness.patch(harness.pods("headgroup")[0], {"status": {"conditions": [ready]}})


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode", "SidecarMode"])
def test_a_job_whose_head_is_ready_shows_the_silence_and_waits(mode):
    harness = cut_off(mode)
    assert (harness.state(), harness.message()) == ("Running", "Ray's dashboard does not answer: connection refused")
    harness._ray.reachable = True
    harness.finish()
    assert harness.state() == "Complete"


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
def test_a_job_that_its_submitter_follows_gets_its_result_from_there(mode):
    harness = cut_off(mode)
    set_head_ready(harness, "False")
    harness.advance(10 * TIMEOUT)
    assert harness.state() == "Running"
    harness.finish()
    assert (harness.state(), harness.one("RayJob")["status"]["jobStatus"]) == ("Complete", "SUCCEEDED")


def test_a_job_that_nobody_reaches_fails_once_its_head_has_been_unready_for_the_timeout():
    harness = cut_off("HTTPMode")
    set_head_ready(harness, "False")
    harness.advance(TIMEOUT - 10)
    assert harness.state() == "Running"
    harness.advance(20)
    assert (harness.state(), harness.one("RayJob")["status"]["reason"]) == ("Failed", "JobStatusCheckTimeoutExceeded")
