"""A new operator gives no pass to a finished job that has nothing left to be done, and misses no duty for it."""

import pytest

import rayop_volcano
from rayop import Declaration, hookimpl
from rayop.kinds.job import kind
from rayop.offline import address, merge
from rayop.testing import Harness, ray_cluster, ray_job
from support.done import done_jobs
from support.driver import Driver

RECORD, USAGE = "rayop.io/attempt", "rayop.io/usage"
SHARED = {"clusterSelector": {"ray.io/cluster": "shared"}}


class Listener:
    def __init__(self):
        self.down, self.types = False, []

    @hookimpl
    def declare(self):
        return Declaration(name="listener", api=1, role="observer")

    @hookimpl
    async def on_event(self, event):
        if self.down:
            raise RuntimeError("503 from the chat")
        self.types.append(event.type)


def finished(*plugins, **options):
    harness = Harness(*plugins, **options)
    harness.add(ray_job())
    harness.finish()
    return harness


def test_a_job_whose_cluster_was_deleted_before_its_ttl_is_done():
    driver = Driver(rayop_volcano)
    driver.add(ray_job(mode="HTTPMode", ttlSecondsAfterFinished=1000))
    driver.run(25)
    driver.finish("SUCCEEDED")
    driver.run(10)
    driver.server.delete(address(driver.server.all("RayCluster")[0]))
    driver.run(25)
    assert done_jobs(driver.op) == ["job"]


@pytest.mark.parametrize(
    ("spec", "stalled", "result"),
    [
        ({}, "stop_pods", "SUCCEEDED"),
        ({}, "run_jobs", "FAILED"),
        ({}, "tell_observers", "SUCCEEDED"),
        ({"mode": "HTTPMode"}, "collect_garbage", "FAILED"),
        ({"mode": "HTTPMode", "ttlSecondsAfterFinished": 5}, "stop_pods", "SUCCEEDED"),
        (SHARED, "run_submitters", "SUCCEEDED"),
        (SHARED, "run_jobs", "FAILED"),
    ],
)
def test_at_no_step_of_its_end_would_a_new_operator_skip_a_duty(spec, stalled, result):
    driver = Driver(rayop_volcano, Listener())
    driver.chores["tell_observers"] = driver.op.deliveries.send
    driver.after_pass = driver.after_chore = lambda: done_jobs(driver.op)
    driver.add(ray_job(**spec), *([ray_cluster("shared")] if spec is SHARED else []))
    driver.run(25)
    assert done_jobs(driver.op) == []
    driver.finish(result)
    driver.run(10, stalled=[stalled])
    driver.run(25)
    assert done_jobs(driver.op) == ["job"]


@pytest.mark.parametrize("ran_under_kuberay", [False, True])
def test_a_restart_decides_nothing_for_it(monkeypatch, ran_under_kuberay):
    harness = finished(rayop_volcano)
    job = harness.one("RayJob")
    if ran_under_kuberay:
        job = merge(job, {"metadata": {"annotations": {RECORD: None, USAGE: None}}})
    monkeypatch.setattr(kind, "decide_job", lambda *_: pytest.fail("it got a whole pass"))
    harness.restart(job)
    assert harness.state() == "Complete"


def test_it_is_deleted_by_an_operator_that_deletes_finished_jobs():
    before = finished()
    harness = Harness(config={"deleteFinishedRayJobs": True})
    harness._server.objects.update(before._server.objects)
    harness._server.version = before._server.version
    harness.restart()
    assert harness.all("RayJob") == []


def test_its_rule_still_deletes_it_after_a_restart():
    rules = [
        {"policy": "DeleteCluster", "condition": {"jobStatus": "SUCCEEDED"}},
        {"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": 600}},
    ]
    harness = Harness()
    harness.add(ray_job(deletionStrategy={"deletionRules": rules}, shutdownAfterJobFinishes=False))
    harness.finish()
    harness.restart()
    assert (harness.state(), harness.all("RayCluster")) == ("Complete", [])
    harness.advance(601)
    assert harness.all("RayJob") == []


def test_an_observer_that_was_down_gets_its_last_events_from_the_next_operator():
    listener = Listener()
    listener.down = True
    harness = finished(listener, strict=False)
    listener.down = False
    harness.restart()
    assert listener.types[-2:] == ["Finished", "Accounted"]


def test_a_gang_that_appears_later_is_released():
    harness = Harness(rayop_volcano)
    harness.add(ray_job())
    gang = harness.one("PodGroup")
    harness.finish()
    harness.restart()
    cluster = harness._cluster
    cluster.take_requeued()
    cluster.server.put(merge(gang, {"metadata": {"resourceVersion": None, "uid": None}}))
    (key,) = cluster.take_requeued()
    assert [str(write) for write in cluster.reconcile(key).writes] == [f"delete PodGroup {gang['metadata']['name']}"]


def test_it_gives_its_services_name_up_to_a_cluster():
    harness = finished()
    harness.restart(ray_cluster("job"))
    assert harness.one("Service", "job-head-svc")["metadata"]["ownerReferences"][0]["kind"] == "RayCluster"


@pytest.mark.parametrize(
    "change", [{"spec": {"ttlSecondsAfterFinished": 5}}, {"status": {"conditions": []}}], ids=["spec", "CRD"]
)
def test_its_status_follows_a_change_made_while_no_operator_ran(change):
    harness = finished()
    harness.restart(merge(harness.one("RayJob"), change))
    job = harness.one("RayJob")
    assert job["status"]["observedGeneration"] == job["metadata"]["generation"]
    assert [each["type"] for each in job["status"]["conditions"]] == ["Complete"]


def test_it_can_be_deleted():
    harness = finished()
    harness.restart()
    harness.delete(harness.one("RayJob"))
    assert harness.all("RayJob") == []


def test_a_submitter_that_outlives_it_is_stopped():
    harness = finished()
    submitter, (pod,) = harness.one("Job"), harness.pods("submittergroup")
    harness._server.put(merge(submitter, {"status": {"conditions": None}}))
    harness._server.put(merge(pod, {"status": {"phase": "Running", "containerStatuses": None}}))
    cluster = harness._cluster
    cluster.restart()
    cluster.deliver()
    (key,) = cluster.take_requeued()
    assert [write.body["spec"] for write in cluster.reconcile(key).writes] == [{"activeDeadlineSeconds": 1}]


def test_accounts_that_the_last_operator_left_open_are_closed():
    harness = Harness()
    harness.add(ray_job(mode="HTTPMode"))
    open_ledger = harness.one("RayJob")["metadata"]["annotations"][USAGE]
    harness.finish()
    harness.restart(merge(harness.one("RayJob"), {"metadata": {"annotations": {USAGE: open_ledger}}}))
    assert '"holding"' in open_ledger
    assert '"holding"' not in harness.one("RayJob")["metadata"]["annotations"][USAGE]
