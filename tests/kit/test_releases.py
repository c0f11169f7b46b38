"""What a plugin is told of an ending, and that a finished job's release is sent once."""

import json

import pytest

from rayop import Decision, Declaration, Verdict, hookimpl
from rayop.testing import Harness, ray_cluster, ray_job

RECORD = "rayop.io/attempt"


class Broker:
    """Releases a share over the network."""

    def __init__(self, recheck_after=None):
        self.endings, self.sent, self.down, self._recheck_after = [], [], False, recheck_after

    @hookimpl
    def declare(self):
        return Declaration(name="broker", api=1, role="admission")

    @hookimpl
    def on_terminal(self, ending):
        self.endings.append(ending)
        return Decision(request={"how": ending.how}, recheck_after=self._recheck_after) if ending.over else None

    @hookimpl
    async def call_scheduler(self, request):
        if self.down:
            raise RuntimeError("503 from the broker")
        self.sent.append(request["how"])


class Closed:
    @hookimpl
    def declare(self):
        return Declaration(name="closed", api=1, role="admission")

    @hookimpl
    def on_submission(self):
        return Decision(verdict=Verdict.HOLD, reason="closed")


def running(workload, **options):
    harness = Harness(broker := Broker(**options))
    harness.add(workload)
    return harness, broker


def test_a_released_job_is_not_told_of_again_until_it_is_deleted():
    harness, broker = running(ray_job(mode="HTTPMode"))
    harness.finish()
    broker.endings.clear()
    harness.restart()
    assert (broker.sent, broker.endings) == (["succeeded"], [])
    assert json.loads(harness.one("RayJob")["metadata"]["annotations"][RECORD])["released"] == ["broker"]
    harness.delete(harness.one("RayJob"))
    assert (broker.sent, harness.all("RayJob")) == (["succeeded", "deleted"], [])


@pytest.mark.parametrize("restarts", [False, True])
def test_a_tenant_cannot_mark_a_share_as_released(restarts):
    harness, broker = running(ray_job())
    broker.down = True
    harness.finish()
    assert harness.events("ReleaseFailed") == [
        "plugin broker cannot release its share: RuntimeError: 503 from the broker"
    ]
    job = harness.one("RayJob")
    forged = json.dumps(json.loads(job["metadata"]["annotations"][RECORD]) | {"released": ["broker"]})
    harness.patch(job, {"metadata": {"annotations": {RECORD: forged}}})
    if restarts:
        harness.restart()
    broker.down = False
    harness.advance(60)
    harness.restart()
    assert broker.sent == ["succeeded"]


def test_a_plugin_that_asks_to_be_called_again_is_not_done():
    harness, broker = running(ray_job(), recheck_after=30)
    harness.finish()
    harness.advance(30)
    assert broker.sent == ["succeeded", "succeeded"]


def test_a_suspension_that_waits_for_a_failing_release_says_so():
    harness, broker = running(ray_cluster())
    broker.down = True
    harness.patch(harness.one("RayCluster"), {"spec": {"suspend": True}})
    assert "503 from the broker" in harness.message("cluster")
    broker.down = False
    harness.advance(60)
    assert (harness.state("cluster"), harness.message("cluster")) == ("suspended", "")


def test_a_workload_that_an_earlier_plugin_holds_is_called_held():
    harness = Harness(Closed(), broker := Broker())
    harness.add(ray_job())
    assert {ending.how for ending in broker.endings} == {"held"}


def test_an_ending_has_its_cause_and_times_and_they_never_change():
    harness, broker = running(ray_job())
    began = harness.now
    harness.removes_pods = False
    harness.advance(90)
    harness.finish("FAILED")
    harness.advance(20)
    told = {(ending.cause, ending.queued, ending.started, ending.ended) for ending in broker.endings}
    assert told == {("program_failed", began, began, began + 90)}


def test_a_retry_that_waits_for_a_failing_release_says_so():
    harness, broker = running(ray_job(backoffLimit=1))
    broker.down = True
    harness.finish("FAILED")
    assert (harness.state(), harness.message().endswith("503 from the broker")) == ("Retrying", True)
    broker.down = False
    harness.advance(60)
    assert harness.state() == "Running"
