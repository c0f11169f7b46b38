"""The submitter's pod is the only copy of a job's log. It is stopped, and deleted only if it will not stop."""

import pytest

from rayop import Decision, Declaration, hookimpl
from rayop.kube.kinds import job_ended
from rayop.testing import Harness, ray_job
from support.offline import ray_template


def phases(harness):
    return [pod["status"]["phase"] for pod in harness.pods("submittergroup")]


def running(*plugins, **fields):
    harness = Harness(*plugins)
    harness.add(ray_job(**fields))
    assert phases(harness) == ["Running"]
    return harness


def freeze_submitter(harness):
    """Neither it nor its kubelet does anything more."""
    harness._submitters.run = lambda: None


@pytest.mark.parametrize("shutdown", [True, False])
def test_a_job_that_passes_its_deadline_keeps_its_log(shutdown):
    harness = running(activeDeadlineSeconds=60, shutdownAfterJobFinishes=shutdown)
    first = harness.pods("submittergroup")[0]["metadata"]["uid"]
    harness.advance(61)
    harness.advance(3600)
    assert (harness.state(), bool(job_ended(harness.one("Job")))) == ("Failed", True)
    assert first in [pod["metadata"]["uid"] for pod in harness.pods("submittergroup")]
    assert "Running" not in phases(harness)


def test_a_slow_copy_keeps_the_head_and_is_then_stopped_but_not_deleted():
    harness = running()
    run = harness._submitters.run
    freeze_submitter(harness)
    harness.finish()
    harness.advance(290)
    assert (harness.state(), len(harness.pods("headgroup")), phases(harness)) == ("Running", 1, ["Running"])

    harness.advance(20)
    (pod,) = harness.pods("submittergroup")
    assert (harness.state(), pod["spec"]["activeDeadlineSeconds"]) == ("Complete", 1)
    harness._submitters.run = run
    harness.advance(3600)
    assert (phases(harness), job_ended(harness.one("Job"))) == (["Failed"], True)


def test_a_pod_that_will_not_stop_does_not_hold_quota_for_ever():
    harness = running(activeDeadlineSeconds=60)
    freeze_submitter(harness)
    harness.advance(61)
    harness.advance(2)  # for its last lines
    harness.advance(45)  # its grace period, and more
    assert phases(harness) == ["Running"]
    harness.advance(30)
    assert not harness.pods()


class Queue:
    @hookimpl
    def declare(self):
        return Declaration(name="queue", api=1, role="admission")

    @hookimpl
    def on_submission(self):
        return Decision()


def test_under_a_queue_that_would_delete_it_the_pod_is_stopped_before_the_job_fails():
    harness = running(Queue(), activeDeadlineSeconds=60)
    run = harness._submitters.run
    freeze_submitter(harness)
    harness.advance(61)
    assert (harness.state(), harness.pods("submittergroup")[0]["spec"]["activeDeadlineSeconds"]) == ("Running", 1)
    harness._submitters.run = run
    harness.settle()
    assert (harness.one("RayJob")["status"]["reason"], phases(harness)) == ("DeadlineExceeded", ["Failed"])


def test_a_submitter_is_replaced_however_often_it_is_evicted():
    harness = running()
    evicted = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
    for _ in range(4):
        harness.patch(harness.pods("submittergroup")[-1], {"status": {"phase": "Failed", "conditions": [evicted]}})
    harness.finish()
    assert (harness.state(), phases(harness)[4:]) == ("Complete", ["Succeeded"])


def test_a_command_of_the_users_own_is_repeated_only_as_often_as_they_said():
    harness = running(submitterPodTemplate=ray_template(command=["mine"]))
    assert "podFailurePolicy" not in harness.one("Job")["spec"]


def test_a_pod_that_restarts_in_place_gets_no_policy_that_the_api_server_would_refuse():
    harness = running(submitterPodTemplate={"spec": ray_template()["spec"] | {"restartPolicy": "OnFailure"}})
    assert "podFailurePolicy" not in harness.one("Job")["spec"]
