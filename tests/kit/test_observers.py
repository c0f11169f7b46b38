"""What observers are told, and that neither a fault nor a tenant changes it."""

import json

import pytest

from rayop import Decision, Declaration, Resources, Verdict, Wait, hookimpl
from rayop.offline import merge
from rayop.offline.transport import Fault
from rayop.plugin.plugin import PluginError
from rayop.testing import Harness, ray_cluster, ray_job
from simulation.shop import NEW, OLD, Shop, config
from support.driver import Driver

OUTBOX = "rayop.io/outbox"
ATTEMPT = ["Queued", "Admitted", "Started", "AttemptEnded"]
LAST_ATTEMPT = [*ATTEMPT, "Finished", "Accounted"]
GANG = Resources({"cpu": "3", "memory": "4Gi"})


class Listener:
    def __init__(self, name="listener", down=False):
        self.name, self.down, self.events = name, down, []

    @hookimpl
    def declare(self):
        return Declaration(name=self.name, api=1, role="observer")

    @hookimpl
    async def on_event(self, event):
        if self.down:
            raise RuntimeError("503 from the chat")
        self.events.append(event)

    @property
    def types(self):
        return [event.type for event in self.events]

    @property
    def causes(self):
        endings = (event for event in self.events if event.type in ("AttemptEnded", "Finished"))
        return [(event.type, event.attempt, event.cause) for event in endings]


class Gate:
    is_open = False

    @hookimpl
    def declare(self):
        return Declaration(name="gate", api=1, role="admission")

    @hookimpl
    def on_submission(self):
        return Decision() if self.is_open else Decision(verdict=Verdict.HOLD, reason="closed")

    @hookimpl
    def explain_wait(self):
        return None if self.is_open else Wait(message="closed")


def observed(*workloads, down=False):
    harness = Harness(listener := Listener(down=down), strict=not down)
    harness.add(*workloads)
    return harness, listener


def outbox_of(obj):
    return obj["metadata"]["annotations"][OUTBOX]


def test_each_attempt_is_told_with_its_times_its_cause_and_what_it_held():
    harness = Harness(gate := Gate(), listener := Listener())
    harness.add(ray_job(mode="HTTPMode", backoffLimit=1))
    began = harness.now
    assert listener.types == ["Queued"]
    gate.is_open = True
    harness.advance(30)
    harness.advance(60)
    harness.finish("FAILED")
    harness.finish()

    assert listener.types == [*ATTEMPT, "Accounted", *LAST_ATTEMPT]
    assert len({event.id for event in listener.events}) == 11
    assert listener.causes == [
        ("AttemptEnded", 1, "program_failed"),
        ("AttemptEnded", 2, "succeeded"),
        ("Finished", 2, "succeeded"),
    ]
    ended = listener.events[3]
    assert (ended.queued, ended.admitted, ended.started, ended.ended) == (began, began + 30, began + 30, began + 90)
    assert [event.resources for event in listener.events[:4]] == [Resources(), GANG, GANG, GANG]


def test_an_attempts_account_comes_once_its_last_pod_has_gone():
    harness = Harness(gate := Gate(), listener := Listener())
    harness.add(ray_job(mode="HTTPMode", ttlSecondsAfterFinished=100))
    gate.is_open = True
    harness.advance(30)
    harness.advance(60)
    harness.finish()
    harness.removes_pods = False
    harness.advance(100)
    harness.restart()
    assert listener.types[-1] == "Finished"
    harness.removes_pods = True
    harness.advance(5)
    event = listener.events[-1]
    cpu_seconds = {use: amounts["cpu"] for use, amounts in event.resource_seconds.items()}
    assert (event.type, event.time, event.queued_seconds) == ("Accounted", harness.now, 30)
    assert cpu_seconds == {"succeeded": 3 * 60, "idle": 3 * 100, "stopping": 3 * 5}


def test_a_retry_in_place_is_another_attempt():
    harness, listener = observed(ray_job(backoffLimit=1, annotations={"rayop.io/retry": "in-place"}))
    harness.finish("FAILED")
    harness.finish()
    assert len([obj for obj in harness.created if obj["kind"] == "RayCluster"]) == 1
    assert listener.types == [*ATTEMPT, "Accounted", *LAST_ATTEMPT]
    assert [event.attempt for event in listener.events] == [1] * 5 + [2] * 6


def test_a_cluster_is_told_of_from_its_creation_through_a_suspension_to_its_deletion():
    harness, listener = observed(ray_cluster())
    for suspend in (True, False):
        harness.advance(10)
        harness.patch(harness.one("RayCluster"), {"spec": {"suspend": suspend}})
    harness.delete(harness.one("RayCluster"))
    assert listener.types == [*ATTEMPT, "Accounted", *LAST_ATTEMPT]
    assert listener.causes == [
        ("AttemptEnded", 1, "suspended"),
        ("AttemptEnded", 2, "deleted"),
        ("Finished", 2, "deleted"),
    ]
    assert listener.events[5].queued == harness.now and not harness.all("RayCluster")


def test_a_job_that_a_job_queue_keeps_suspended_is_queued_and_its_deletion_is_told():
    harness = Harness(Gate(), listener := Listener())
    harness.add(ray_job(suspend=True))
    harness.delete(harness.one("RayJob"))
    assert listener.types == ["Queued", "AttemptEnded", "Finished", "Accounted"]


def test_an_observer_that_is_down_holds_up_neither_a_job_nor_another_observer_and_misses_nothing():
    harness = Harness(down := Listener("down", down=True), up := Listener("up"), strict=False)
    harness.add(ray_job(backoffLimit=1))
    harness.finish("FAILED")
    harness.finish()
    assert (harness.state(), harness.pods("workers"), len(up.events)) == ("Complete", [], 11)
    down.down = False
    harness.restart()
    harness.restart()
    assert [(event.id, event.time) for event in down.events] == [(event.id, event.time) for event in up.events]


def test_a_deleted_job_goes_at_once_and_its_events_still_come():
    harness, listener = observed(ray_job(), down=True)
    harness.delete(harness.one("RayJob"))
    assert (harness.all("RayJob"), harness.pods()) == ([], [])
    listener.down = False
    harness.advance(60)
    assert listener.types == LAST_ATTEMPT


def test_an_observer_that_hangs_keeps_only_a_deleted_jobs_object_and_for_ten_seconds():
    driver = Driver(Listener())  # it sends no delivery
    driver.add(ray_job(mode="HTTPMode"))
    driver.run(20)
    driver.delete(driver.one("RayJob"))
    driver.run(9)
    assert driver.all("RayJob") and not driver.pods()
    driver.run(4)
    assert not driver.all("RayJob")


def test_a_deletion_that_orphans_a_cluster_leaves_its_pods_alone():
    driver = Driver(Listener())
    driver.add(ray_cluster())
    driver.run(10)
    cluster = driver.one("RayCluster")
    driver.patch(cluster, {"metadata": {"finalizers": [*cluster["metadata"]["finalizers"], "orphan"]}})
    driver.delete(cluster)
    driver.run(8, stalled=["collect_garbage"])
    assert len(driver.pods()) == 3


@pytest.mark.parametrize("fault", [Fault.CRASH, Fault.REFUSED])
def test_a_fault_at_any_write_loses_no_event(fault):
    for write in range(32):
        harness = Harness(listener := Listener())
        harness._cluster.transport.faults[write] = fault
        harness.add(ray_job(mode="HTTPMode", groups=[]))
        harness.advance(5)
        harness.finish()
        harness.advance(5)
        assert list({event.id: event.type for event in listener.events}.values()) == LAST_ATTEMPT, write
    assert harness._cluster.transport.faults, "the job makes more writes than were tried"


def test_with_no_observer_nothing_is_stored_and_a_later_one_hears_of_no_finished_job():
    before = Harness()
    before.add(ray_job())
    before.finish()
    assert OUTBOX not in before.one("RayJob")["metadata"]["annotations"]
    harness, listener = observed(before.one("RayJob"))
    assert (harness.state(), listener.events) == ("Complete", [])


def test_an_outbox_that_a_tenant_has_edited_or_copied_says_nothing():
    harness, listener = observed(ray_job("theirs"), down=True)
    harness.finish(job="theirs")
    theirs = outbox_of(harness.one("RayJob", "theirs"))
    harness.add(ray_job("copy", annotations={OUTBOX: theirs}), ray_job("edited"))
    job = harness.one("RayJob", "edited")
    edited = outbox_of(job).replace('"Started"', '"Finished"')
    listener.down = False
    harness.restart(merge(job, {"metadata": {"annotations": {OUTBOX: edited}}}))
    assert [event.workload.name for event in listener.events if event.type == "Finished"] == ["theirs"]
    assert all(event.id.startswith(event.workload.uid) for event in listener.events)


def test_a_history_that_a_tenant_has_edited_gives_no_cause_or_time_of_their_choosing():
    harness, listener = observed(ray_job())
    job = harness.one("RayJob")
    entry = {"attempt": 1, "queued": 1, "ended": 10**15, "reason": "", "cause": "visit example.com"}
    record = json.loads(job["metadata"]["annotations"]["rayop.io/attempt"]) | {"history": [entry]}
    harness.patch(job, {"metadata": {"annotations": {"rayop.io/attempt": json.dumps(record)}}})
    assert listener.types == ["Queued", "Admitted", "Started"]
    harness.finish()
    assert [(event.cause, event.time) for event in listener.events[3:]] == [("unknown", harness.now)] * 3


def test_an_outbox_that_is_removed_is_put_back_and_is_never_copied_to_a_child():
    harness, listener = observed(ray_job())
    harness.patch(harness.one("RayJob"), {"metadata": {"annotations": {OUTBOX: None}}})
    harness.finish()
    assert listener.types == LAST_ATTEMPT
    assert OUTBOX not in json.dumps(harness.created)


def test_a_job_whose_annotations_leave_no_room_for_the_outbox_still_runs():
    harness, listener = observed(ray_job(annotations={"large": "x" * (256 * 1024 - 4500)}))
    harness.finish()
    assert (harness.state(), listener.types) == ("Complete", LAST_ATTEMPT)


def test_the_outbox_keeps_its_format():
    harness, _ = observed(ray_job(mode="HTTPMode", groups=[]), down=True)
    stored, now = json.loads(outbox_of(harness.one("RayJob")).partition(" ")[2]), harness.now
    resources = {"cpu": "1", "memory": "2Gi"}
    assert stored["told"] == {"attempt": 1, "queued": now, "admitted": now, "started": now, "resources": resources}
    assert stored["entries"][0] == {
        "type": "Queued",
        "time": now,
        "facts": {"attempt": 1, "queued": now},
        "to": ["listener"],
    }


@pytest.mark.parametrize("strategy", ["NewCluster", "Recreate"])
def test_a_services_upgrade_is_told_once(strategy):
    shop, listener = open_shop(upgradeStrategy={"type": strategy})
    shop.edit(rayClusterConfig=config(NEW))
    shop.settles(NEW)
    shop.run(2)
    shop.op.restart()
    shop.run(2)
    assert upgrades(listener) == [("UpgradeStarted", ""), ("UpgradeEnded", "succeeded")]


def test_an_upgrade_that_is_reverted_is_told_as_cancelled():
    shop, listener = open_shop()
    shop.begins_upgrade()
    shop.edit(rayClusterConfig=config(OLD))
    shop.run(5)
    assert upgrades(listener) == [("UpgradeStarted", ""), ("UpgradeEnded", "cancelled")]


def open_shop(**service):
    shop = Shop(listener := Listener(), **service)
    shop.driver.chores["tell"] = lambda: shop.op.deliveries.send()
    return shop.opens(), listener


def upgrades(listener):
    return [(event.type, event.cause) for event in listener.events if event.workload.kind == "RayService"]


def test_a_strict_harness_shows_an_observers_error():
    with pytest.raises(AssertionError, match="plugin listener: on_event failed: RuntimeError: 503"):
        Harness(Listener(down=True)).add(ray_job())


def test_only_an_observer_has_on_event_and_it_has_no_other_hook():
    class Meddler(Listener, Gate):
        pass

    class Eavesdropper(Gate, Listener):
        pass

    with pytest.raises(PluginError, match="on_event and no other"):
        Harness(Meddler())
    with pytest.raises(PluginError, match='declare role="observer"'):
        Harness(Eavesdropper())
