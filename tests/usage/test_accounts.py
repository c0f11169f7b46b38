"""What an attempt held, by arithmetic. A worker has 1 GPU, and the head none."""

import functools
import json

import pytest

from rayop import Decision, Declaration, Verdict, Wait, hookimpl
from rayop.offline import Fault, address
from rayop.testing import Harness, group, ray_cluster, ray_job, template
from support.usage import GPU, USAGE, accounts, gpu_seconds

IDLE_LIMIT = "rayop.io/suspend-after-idle-seconds"


def workers(replicas=2):
    return [group(replicas=replicas, minReplicas=1, template=template(gpus=1))]


def job(**spec):
    return ray_job(groups=workers(), **{"mode": "HTTPMode", **spec})


def resize(harness, replicas):
    harness.patch(harness.one("RayCluster"), {"spec": {"workerGroupSpecs": workers(replicas)}})


def remove_pods_after(harness, seconds):
    harness.advance(seconds)
    harness.removes_pods = True
    harness.settle()


def ledger_writes(harness):
    """A list that gains an entry for each write that changes the ledger and not the record."""
    writes, last = [], {}

    def note(obj, gone):
        annotations = obj["metadata"].get("annotations", {})
        before, last[address(obj)] = last.get(address(obj), {}), annotations
        if {key for key in annotations if annotations[key] != before.get(key)} == {USAGE}:
            writes.append(annotations[USAGE])

    harness._server.watchers.append(note)
    return writes


def note_life(harness, lives, obj, gone):
    """From when each worker was made until its last change."""
    if obj["metadata"].get("labels", {}).get("ray.io/node-type") == "worker":
        start, _ = lives.get(obj["metadata"]["uid"], (harness.now, 0))
        lives[obj["metadata"]["uid"]] = start, harness.now


@pytest.fixture(params=[False, True], ids=["", "restarts"])
def harness(request):
    """With restarts, the operator is replaced each time that the clock has moved."""
    harness = Harness()
    if request.param:
        advance = harness.advance
        harness.advance = lambda seconds: (advance(seconds), harness.restart())
    return harness


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode", "SidecarMode"])
def test_a_retried_job_has_an_account_of_each_attempt_for_at_most_one_write_each(harness, mode):
    writes = ledger_writes(harness)
    harness.starts_pods = harness.removes_pods = False
    harness.add(job(backoffLimit=1, mode=mode))
    harness.advance(30)
    harness.starts_pods = True
    harness.settle()
    harness.advance(100)
    assert writes == []
    harness.finish("FAILED")
    remove_pods_after(harness, 7)
    harness.advance(50)
    harness.removes_pods = False
    harness.finish()
    remove_pods_after(harness, 3)
    harness.advance(1000)
    first, second = accounts(harness)
    assert (first.waited, first.cause, second.waited, second.cause) == (30, "program_failed", 0, "succeeded")
    assert gpu_seconds(first) == {"failed": 200, "stopping": 14}
    assert gpu_seconds(second) == {"succeeded": 100, "stopping": 6}
    assert len(writes) == 1  # the last attempt's account is stored with the job's result


def test_the_time_before_ray_has_the_job_is_starting(harness):
    harness.starts_pods = False
    harness.add(job())
    for pod in harness.pods():
        harness.patch(pod, {"spec": {"nodeName": "node"}, "status": {"phase": "Pending"}})
    harness.advance(40)
    harness.starts_pods = True
    harness.settle()
    harness.advance(10)
    (account,) = accounts(harness)
    assert gpu_seconds(account) == {"starting": 80, "running": 20}
    assert account.held["starting"] == {"cpu": 3 * 40, "memory": 4 * 2**30 * 40, GPU: 80}


def test_a_suspended_attempt_was_interrupted_and_the_pause_costs_nothing(harness):
    harness.add(job())
    harness.advance(60)
    harness.patch(harness.one("RayJob"), {"spec": {"suspend": True}})
    harness.advance(500)
    harness.patch(harness.one("RayJob"), {"spec": {"suspend": False}})
    harness.advance(5)
    first, second = accounts(harness)
    assert (gpu_seconds(first), gpu_seconds(second), second.waited) == ({"interrupted": 120}, {"running": 10}, 0)
    assert (first.last - first.placed, second.placed - first.last) == (60, 500)


def test_an_attempt_that_hung_is_stalled():
    harness = Harness()
    harness.add(job(annotations={"rayop.io/stall-seconds": "600"}))
    status = harness.one("RayJob")["status"]
    harness._ray.session_of("default", status["rayClusterName"]).logs[status["jobId"]] = b"step 1\n"
    harness.settle()
    harness.advance(600)
    assert (harness.state(), gpu_seconds(*accounts(harness))) == ("Failed", {"stalled": 1200})


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Fault.CRASH, Fault.REFUSED])
def test_a_fault_at_any_write_loses_no_second(fault):
    for write in range(48):
        harness = Harness()
        harness._cluster.transport.faults[write] = fault
        harness._server.watchers.append(functools.partial(note_life, harness, lives := {}))
        harness.add(job(backoffLimit=1))
        for result in ("FAILED", "SUCCEEDED"):
            harness.advance(5)
            harness.advance(100)
            harness.finish(result)
        harness.advance(5)
        counted = sum(sum(gpu_seconds(account).values()) for account in accounts(harness))
        assert counted == sum(end - start for start, end in lives.values()), write
    assert harness._cluster.transport.faults, "the job makes more writes than were tried"


def test_a_ledger_that_is_refused_holds_up_no_retry_and_is_stored_later():
    harness = Harness()
    harness.add(job(backoffLimit=1))
    harness.advance(100)
    harness.removes_pods = False
    harness.finish("FAILED")
    transport = harness._cluster.transport
    harness.advance(7)
    transport.faults[transport.writes] = Fault.REFUSED
    remove_pods_after(harness, 0)
    assert (harness.state(), len(harness.events("FailedToUpdateRayJob"))) == ("Running", 1)
    harness.restart()
    assert gpu_seconds(accounts(harness)[0]) == {"failed": 200, "stopping": 14}


def test_a_cluster_that_is_kept_is_idle_until_its_ttl(harness):
    writes = ledger_writes(harness)
    harness.add(job(ttlSecondsAfterFinished=600, mode="K8sJobMode"))
    harness.advance(10)
    harness.finish()
    harness.advance(400)
    assert gpu_seconds(*accounts(harness)) == {"succeeded": 20, "idle": 800}
    harness.removes_pods = False
    harness.advance(200)
    remove_pods_after(harness, 4)
    harness.advance(1000)
    assert (gpu_seconds(*accounts(harness)), len(writes)) == ({"succeeded": 20, "idle": 1200, "stopping": 8}, 1)


def test_a_retry_in_place_shares_the_pods_between_its_attempts(harness):
    harness.add(job(backoffLimit=1, annotations={"rayop.io/retry": "in-place"}))
    pods = harness.pods()
    harness.advance(100)
    harness.finish("FAILED")
    harness.advance(30)
    assert harness.pods("workers") == pods[1:]
    harness.finish()
    assert list(map(gpu_seconds, accounts(harness))) == [{"failed": 200}, {"succeeded": 60}]


def test_growth_costs_no_write_and_pods_that_go_together_cost_one(harness):
    writes = ledger_writes(harness)
    harness.add(ray_cluster(groups=workers(1)))
    harness.advance(100)
    resize(harness, 5)
    harness.advance(10)
    assert (gpu_seconds(*accounts(harness)), writes) == ({"running": 100 + 5 * 10}, [])
    harness.removes_pods = False
    resize(harness, 2)
    remove_pods_after(harness, 6)
    harness.advance(1000)
    assert (gpu_seconds(*accounts(harness)), len(writes)) == ({"running": 100 + 5 * 16 + 2 * 1000}, 1)


def test_a_cluster_is_idle_while_ray_is_known_to_run_nothing():
    harness = Harness()
    harness.add(ray_cluster(groups=workers(), annotations={IDLE_LIMIT: "600"}))
    harness.advance(400)
    session = harness._ray.session_of("default", "cluster")
    session.actors = [{"state": "ALIVE", "ray_namespace": "mine"}]
    harness.advance(0)
    harness.restart()
    harness.advance(50)
    assert gpu_seconds(*accounts(harness)) == {"idle": 800, "running": 100}


def test_a_clusters_suspension_ends_its_attempt(harness):
    harness.add(ray_cluster(groups=workers()))
    harness.advance(100)
    harness.removes_pods = False
    harness.patch(harness.one("RayCluster"), {"spec": {"suspend": True}})
    remove_pods_after(harness, 5)
    harness.advance(500)
    harness.patch(harness.one("RayCluster"), {"spec": {"suspend": False}})
    harness.advance(20)
    assert list(map(gpu_seconds, accounts(harness))) == [{"running": 200, "stopping": 10}, {"running": 40}]


def test_pods_that_went_while_no_operator_ran_had_their_grace_period():
    harness = Harness()
    harness.add(job())
    harness.advance(10)
    harness.removes_pods = False
    harness.finish()
    harness._cluster.runtime.advance(3600)
    for pod in harness.pods():
        harness._server.patch(address(pod), {"metadata": {"deletionGracePeriodSeconds": 0}})
    harness.restart()
    assert gpu_seconds(*accounts(harness)) == {"succeeded": 20, "stopping": 60}


def test_a_pod_that_is_resized_counts_once():
    harness = Harness()
    harness.add(ray_cluster(groups=workers()))
    harness.advance(100)
    pod = harness.pods("workers")[0]
    harness.patch(pod, {"spec": {"containers": template(cpu="2", gpus=1)["spec"]["containers"]}})
    assert gpu_seconds(*accounts(harness)) == {"running": 200}


def test_the_oldest_of_many_attempts_are_added_up():
    harness = Harness()
    harness.add(job(backoffLimit=20))
    for _ in range(14):
        harness.advance(10)
        harness.finish("FAILED")
    kept = accounts(harness)
    assert [account.attempt for account in kept] == list(range(6, 16))
    assert (kept[0].merged, gpu_seconds(kept[0])) == (5, {"failed": 6 * 20})
    assert len(harness.one("RayJob")["metadata"]["annotations"][USAGE]) < 3000


class JobQueue:
    is_open = False

    @hookimpl
    def declare(self):
        return Declaration(name="line", api=1, role="admission")

    @hookimpl
    def on_submission(self):
        return Decision(queue="night") if self.is_open else Decision(verdict=Verdict.HOLD, reason="full")

    @hookimpl
    def explain_wait(self):
        return None if self.is_open else Wait(message="full")


@pytest.mark.parametrize("suspend", [False, True])
def test_the_wait_in_a_job_queue_counts_even_if_that_suspends_the_job(suspend):
    harness = Harness(queue := JobQueue())
    harness.add(job(suspend=suspend))
    harness.advance(70)
    harness.restart()
    queue.is_open = True
    harness.advance(0)
    harness.patch(harness.one("RayJob"), {"spec": {"suspend": False}})
    (account,) = accounts(harness)
    assert (account.waited, account.queue) == (70, "night")


@pytest.mark.parametrize("edit", [lambda text: None, lambda text: text.replace("200.0", "1.0")])
def test_a_ledger_that_its_tenant_edits_is_put_back(edit):
    harness = Harness()
    harness.add(job(backoffLimit=1))
    harness.advance(100)
    harness.finish("FAILED")
    text = harness.one("RayJob")["metadata"]["annotations"][USAGE]
    assert edit(text) != text
    harness.patch(harness.one("RayJob"), {"metadata": {"annotations": {USAGE: edit(text)}}})
    assert gpu_seconds(accounts(harness)[0]) == {"failed": 200}


def test_a_copy_of_a_job_starts_with_no_account_and_no_child_gets_a_ledger():
    harness = Harness()
    harness.add(job())
    harness.advance(100)
    harness.finish()
    harness.add(job(name="copy", annotations={USAGE: harness.one("RayJob")["metadata"]["annotations"][USAGE]}))
    harness.advance(1)
    assert gpu_seconds(*accounts(harness, "copy")) == {"running": 2}
    assert USAGE not in json.dumps(harness.created)


def test_a_stored_ledger_opens_and_keeps_what_a_later_release_added():
    harness = Harness()
    harness.add(ray_cluster(groups=workers()))
    at, uid = int(harness.now), harness.one("RayCluster")["metadata"]["uid"]
    text = (
        f'{{"of":"{uid}","serial":7,"at":{at},"holding":{{"nvidia.com/gpu":"2"}},"later":1,"accounts":[{{"attempt":1,'
        f'"queue":"q","queued":{at - 9},"placed":{at - 5},"started":{at - 4},"last":{at},"waited":4,"cost":2,'
        '"held":{"starting":{"nvidia.com/gpu":2.0},"running":{"nvidia.com/gpu":8.0}}}]}'
    )
    signed = f"{harness._cluster.signer.sign(f'{USAGE} {text}')} {text}"
    harness.patch(harness.one("RayCluster"), {"metadata": {"annotations": {USAGE: signed}}})
    harness.advance(10)
    resize(harness, 1)
    (account,) = accounts(harness)
    assert (gpu_seconds(account), account.waited, account.queue) == ({"starting": 2, "running": 28}, 4, "q")
    stored = harness.one("RayCluster")["metadata"]["annotations"][USAGE]
    assert ['"serial":8' in stored, '"later":1' in stored, '"cost":2' in stored] == [True] * 3
