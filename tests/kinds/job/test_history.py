"""A RayJob's history of attempts, its events, its conditions, and the attempt's number in the program's environment."""

import json

import pytest

from rayop.kinds.job.report import history as job_history
from rayop.kinds.job.spec import RayJobStatus
from rayop.kinds.job.status import Status
from rayop.kube.clock import timestamp
from rayop.kube.kinds import condition
from rayop.offline import merge
from rayop.testing import Harness, ray_job
from rayop.testing.standins.kubelet import env
from rayop.workload.record import EndedAttempt

MODES = ("HTTPMode", "K8sJobMode", "SidecarMode")


def started(mode="HTTPMode", **spec):
    harness = Harness()
    harness.add(ray_job(mode=mode, **spec))
    return harness


def history(harness):
    return json.loads(harness.one("RayJob")["metadata"]["annotations"]["rayop.io/attempt"]).get("history", [])


def fail(harness, message):
    status = harness.one("RayJob")["status"]
    harness._ray.session_of("default", status["rayClusterName"]).jobs[status["jobId"]]["message"] = message
    harness.finish("FAILED")


def oom_killed(harness, state, restarts=0):
    exited = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": timestamp(harness.now)}}
    return {"containerStatuses": [{"name": "ray", "restartCount": restarts, "state": {"running": {}}, state: exited}]}


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_attempt_outlives_its_cluster_and_the_success_after_it(mode):
    harness = started(mode, backoffLimit=1)
    began = harness.now
    harness.advance(90)
    fail(harness, "x" * 5000 + "\nKeyError: 'label'")
    harness.finish()
    assert (harness.state(), harness.all("RayCluster")) == ("Complete", [])
    (entry,) = history(harness)
    assert entry.pop("message") == "..." + "x" * 582 + "\nKeyError: 'label'"
    assert entry == {
        "attempt": 1,
        "queued": began,
        "started": began,
        "ended": began + 90,
        "failed": True,
        "reason": "AppFailed",
        "cause": "program_failed",
    }
    (warning,) = harness.events("AttemptFailed")
    assert warning.startswith("Attempt 1 failed (AppFailed) and will be retried") and warning.endswith("'label'")
    assert harness.events("RayJobCompleted") == ["Attempt 2 succeeded"]


def test_a_final_failure_is_an_event():
    harness = started()
    fail(harness, "boom")
    harness.advance(60)
    assert harness.events("RayJobFailed") == ["Attempt 1 failed (AppFailed) and was the last: boom"]


def test_a_failure_before_anything_was_recorded_is_attempt_1():
    harness = Harness()
    harness.starts_pods = False
    harness.add(ray_job(backoffLimit=1, preRunningDeadlineSeconds=5))
    harness.advance(5)
    harness.advance(5)
    assert [(entry["attempt"], entry.get("started")) for entry in history(harness)] == [(1, None)]
    assert harness.events("RayJobFailed")[0].startswith("Attempt 2 failed (PreRunningDeadlineExceeded)")


def test_a_head_that_was_killed_and_restarted_is_named_with_its_exit():
    harness = started()
    head = harness.pods("headgroup")[0]
    harness.patch(head, {"status": oom_killed(harness, "lastState", restarts=1)})
    assert (harness.state(), harness.pods()) == ("Failed", [])
    died = {"pod": head["metadata"]["name"], "name": "ray", "code": 137, "reason": "OOMKilled"}
    assert history(harness)[0]["died"] == died
    assert "exited with code 137 (OOMKilled)" in harness.events("RayJobFailed")[0]


@pytest.mark.parametrize(("seconds_before", "blamed"), [(5, True), (601, False)])
def test_a_worker_that_was_killed_and_replaced_is_blamed_only_if_that_was_recent(seconds_before, blamed):
    harness = started(backoffLimit=1)
    worker = harness.pods("workers")[0]
    harness.patch(worker, {"status": {"phase": "Failed", **oom_killed(harness, "state")}})
    assert worker["metadata"]["name"] not in [pod["metadata"]["name"] for pod in harness.pods()]
    harness.advance(seconds_before)
    fail(harness, "a task's worker died")
    assert history(harness)[0].get("died", {}).get("pod") == (worker["metadata"]["name"] if blamed else None)


def test_a_container_that_the_cleanup_killed_is_not_blamed():
    harness = started()
    harness.removes_pods = False
    fail(harness, "boom")
    harness.patch(harness.pods("headgroup")[0], {"status": oom_killed(harness, "state")})
    assert history(harness) == []


def test_a_suspension_is_an_ending_but_no_failure():
    harness = started()
    harness.patch(harness.one("RayJob"), {"spec": {"suspend": True}})
    assert [(entry["reason"], entry.get("failed")) for entry in history(harness)] == [("Suspended", None)]
    assert harness.events("AttemptSuspended") == ["Attempt 1 was suspended"]


def test_only_the_last_ten_attempts_are_kept():
    harness = started(backoffLimit=20, groups=[])
    for _ in range(12):
        fail(harness, "boom")
    assert [entry["attempt"] for entry in history(harness)] == list(range(3, 13))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("failures", [0, 2])
def test_the_history_costs_one_write_for_each_failed_attempt_and_none_for_a_success(mode, failures, monkeypatch):
    def writes():
        harness = started(mode, backoffLimit=2)
        for _ in range(failures):
            fail(harness, "boom")
        harness.finish()
        return harness._cluster.transport.writes, [e.reason for e in harness._cluster.events if not e.log_only]

    with_history, events = writes()
    monkeypatch.setattr(job_history, "with_ending", lambda job, record: record)
    monkeypatch.setattr(
        job_history, "ending", lambda job, status: EndedAttempt(attempt=1, queued=0, ended=0, reason="")
    )
    assert with_history == writes()[0] + failures
    assert ("RayJobCompleted" in events) == bool(failures)


@pytest.mark.parametrize("mode", MODES)
def test_the_program_is_told_its_attempt(mode):
    harness = Harness()
    bodies, respond = [], harness._cluster.dashboards
    harness._cluster.dashboards = lambda *request: (bodies.append(request[3]), respond(*request))[1]
    harness.add(ray_job(mode=mode, backoffLimit=1, runtimeEnvYAML="env_vars: {A: b}"))
    fail(harness, "boom")
    if mode == "HTTPMode":
        told = [body["runtime_env"]["env_vars"] for body in bodies if body]
        assert told == [{"A": "b", "RAYOP_ATTEMPT": "1"}, {"A": "b", "RAYOP_ATTEMPT": "2"}]
        return
    containers = (container for pod in harness.pods() for container in pod["spec"]["containers"])
    (submitter,) = [container for container in containers if container["name"] == "ray-job-submitter"]
    assert env(submitter)["RAYOP_ATTEMPT"] == "2"
    assert '{"env_vars":{"A":"b","RAYOP_ATTEMPT":"2"}}' in submitter["args"][0]


def true_conditions(harness):
    return {each["type"]: each["reason"] for each in harness.one("RayJob")["status"]["conditions"]}


@pytest.mark.parametrize(
    ("verdict", "conditions"),
    [
        ("SUCCEEDED", {"Complete": "Succeeded"}),
        ("STOPPED", {"Failed": "Stopped"}),
        ("FAILED", {"Failed": "AppFailed"}),
    ],
)
def test_conditions_follow_the_state(verdict, conditions):
    harness = started(suspend=True)
    assert true_conditions(harness) == {"Suspended": "Suspended"}
    harness.patch(harness.one("RayJob"), {"spec": {"suspend": False}})
    assert true_conditions(harness) == {"Running": "Running"}
    harness.finish(verdict)
    assert true_conditions(harness) == conditions


def test_another_controllers_condition_stays():
    harness = started()
    theirs = {"type": "Audited", "status": "True", "reason": "Fine"}
    harness.patch(harness.one("RayJob"), {"status": {"conditions": [theirs]}})
    harness.finish()
    assert condition(harness.one("RayJob"), "Audited") == theirs


def test_a_crd_that_drops_conditions_is_sent_them_only_once():
    harness = Harness()
    store, sent = harness._server.put, []

    def prune(obj):
        if obj["kind"] == "RayJob" and "conditions" in obj.get("status", {}):
            sent.append(obj)
            obj = merge(obj, {"status": {"conditions": None, "queue": None}})
        return store(obj)

    harness._server.put = prune
    harness.add(ray_job(backoffLimit=1))
    fail(harness, "boom")
    harness.finish()
    assert (harness.state(), len(sent), len(history(harness))) == ("Complete", 1, 1)


def test_the_typed_status_has_the_crds_fields_and_keeps_any_other():
    stored = {field.alias: "x" for field in RayJobStatus.model_fields.values()} | {"later": 1}
    status = Status.of({"status": stored})
    assert (status.unknown, status.dump()) == ({"later": 1}, stored)
    assert len(Status._fields) == len(RayJobStatus.model_fields) + 1
