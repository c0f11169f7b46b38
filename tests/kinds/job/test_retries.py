"""Whose fault an ending is, and how the next attempt follows."""

import json
from types import SimpleNamespace

import pytest

from rayop import Decision, Declaration, Verdict, hookimpl, timestamp
from rayop.kube.kinds import deleting, dig
from rayop.offline import merge
from rayop.testing import Harness, ray_cluster, ray_job, template
from rayop.testing.standins.kubelet import Exit, set_pod
from rayop.workload.endings import restart_at
from rayop.workload.record import EndedAttempt

IN_PLACE = {"rayop.io/retry": "in-place"}
MODES = ["HTTPMode", "K8sJobMode", "SidecarMode"]
TAKEN = ["PreemptionByScheduler", "EvictionByEvictionAPI", "DeletionByTaintManager", "TerminationByKubelet"]


def running(*plugins, **spec):
    k8s = Harness(*plugins)
    k8s.add(ray_job(**{"mode": "HTTPMode"} | spec))
    k8s.advance(5)
    return k8s


def take(k8s, pod_set, reason="EvictionByEvictionAPI"):
    pod = next(pod for pod in k8s.pods(pod_set) if not deleting(pod))
    said = {"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": timestamp(k8s.now)}
    k8s.patch(pod, {"status": {"conditions": [*pod["status"]["conditions"], said]}})
    k8s.delete(pod)


def fail(k8s, code=1):
    status = k8s.one("RayJob")["status"]
    k8s._ray.finish(k8s._ray.session_of("default", status["rayClusterName"]), status["jobId"], "FAILED", code)
    k8s.advance(1)
    k8s.advance(1)


def outcome(k8s):
    return k8s.state(), k8s.one("RayJob")["status"]["failed"], sum(k8s._ray.runs.values())


def history(k8s):
    return json.loads(k8s.one("RayJob")["metadata"]["annotations"]["rayop.io/attempt"])["history"]


def ray_pods_made(k8s):
    return sum(obj["kind"] == "Pod" for obj in k8s.created)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("reason", TAKEN)
def test_a_head_that_is_taken_costs_no_retry(mode, reason):
    k8s = running(mode=mode)
    take(k8s, "headgroup", reason)
    assert outcome(k8s) == ("Running", 0, 2)
    assert [(ended["cause"], ended.get("failed")) for ended in history(k8s)] == [("disrupted", None)]


def test_a_head_that_outgrows_its_own_disk_is_a_failure():
    k8s = running()
    k8s.patch(k8s.pods("headgroup")[0], {"status": {"phase": "Failed", "reason": "Evicted"}})
    assert outcome(k8s) == ("Failed", 1, 1)


@pytest.mark.parametrize(("later", "expected"), [(30, ("Running", 0, 2)), (3600, ("Failed", 1, 1))])
def test_a_failure_is_put_down_to_a_drained_worker_only_if_it_follows_soon(later, expected):
    k8s = running()
    take(k8s, "workers")
    k8s.restart()
    k8s.advance(later)
    fail(k8s)
    assert outcome(k8s) == expected


def silence_node(k8s, pod):
    """All that the node controller does at first. It evicts the pod five minutes later."""
    conditions = [{"type": "ContainersReady", "status": "True"}, {"type": "Ready", "status": "False"}]
    k8s._server.put(merge(pod, {"spec": {"nodeName": "dead"}, "status": {"conditions": conditions}}))
    k8s.settle()


@pytest.mark.parametrize("mode", MODES)
def test_a_failure_while_a_workers_node_is_silent_costs_no_retry(mode):
    k8s = running(mode=mode)
    silence_node(k8s, k8s.pods("workers")[0])
    k8s.advance(15)
    fail(k8s)
    assert outcome(k8s) == ("Running", 0, 2)
    assert "was on a node that stopped reporting" in history(k8s)[0]["message"]
    assert k8s.one("RayCluster")["metadata"]["annotations"]["rayop.io/avoid-nodes"] == "dead"


def test_a_troubled_pod_does_not_hide_the_programs_error_while_the_submitter_is_awaited():
    k8s = running(mode="K8sJobMode", shutdownAfterJobFinishes=False)
    run_submitters, k8s._submitters.run = k8s._submitters.run, lambda: None
    silence_node(k8s, k8s.pods("workers")[0])
    (session,) = k8s._ray.sessions.values()
    (record,) = session.jobs.values()
    record |= {"status": "FAILED", "message": "ActorDiedError", "end_time": k8s.now * 1000}
    for _ in range(10):
        k8s.advance(1)
    k8s._submitters.run = run_submitters
    k8s.settle()
    assert history(k8s)[0]["message"].startswith("ActorDiedError\nBefore that, pod ")


@pytest.mark.parametrize(("later", "expected"), [(30, ("Running", 0, 2)), (3600, ("Failed", 1, 1))])
def test_a_failure_is_put_down_to_a_node_that_came_back_only_if_it_follows_soon(later, expected):
    k8s = running()
    worker = k8s.pods("workers")[0]
    silence_node(k8s, worker)
    k8s.patch(k8s.one("Pod", worker["metadata"]["name"]), {"status": worker["status"]})
    k8s.restart()
    k8s.advance(later)
    fail(k8s)
    assert outcome(k8s) == expected


def test_a_success_while_a_worker_drains_stands():
    k8s = running()
    k8s.removes_pods = False
    take(k8s, "workers")
    k8s.finish()
    assert outcome(k8s) == ("Complete", 0, 1)


def test_restarts_slow_down_when_disruptions_repeat():
    k8s, pauses = running(), []
    for _ in range(4):
        take(k8s, "headgroup")
        began = k8s.now
        while k8s.state() != "Running":
            assert "runs again at" in k8s.message()
            k8s.advance(5)
        pauses.append(k8s.now - began)
    assert pauses == [0, 10, 20, 40]


def test_an_attempt_that_was_disrupted_before_its_program_started_was_a_short_one():
    history = [EndedAttempt(attempt=n, reason="", cause="disrupted", queued=0, ended=9000) for n in (1, 2)]
    assert restart_at(history) == 9000 + 10


@pytest.mark.parametrize(
    "stop", [lambda k8s: take(k8s, "headgroup"), lambda k8s: k8s.patch(k8s.one("RayJob"), {"spec": {"suspend": True}})]
)
def test_a_job_that_must_not_run_twice_fails_when_it_is_interrupted(stop):
    k8s = running(annotations={"rayop.io/count-interruptions": "true"})
    stop(k8s)
    assert outcome(k8s) == ("Failed", 1, 1)
    assert "rayop.io/count-interruptions" in k8s.message()


def seats():
    def on_submission(view):
        if view.line.mine.admitted or not view.line.holders:
            return None
        return Decision(verdict=Verdict.HOLD, reason="no seat")

    def declare():
        return Declaration(name="seats", api=1, role="admission", shares_out=True)

    return SimpleNamespace(declare=hookimpl(declare), on_submission=hookimpl(on_submission))


@pytest.mark.parametrize(("plugins", "workers"), [((), 3), ((seats(),), 2)])
def test_a_draining_worker_gets_its_successor_at_once_unless_its_gang_was_admitted_beforehand(plugins, workers):
    k8s = running(*plugins)
    k8s.removes_pods = False
    take(k8s, "workers")
    assert len(k8s.pods("workers")) == workers


@pytest.mark.parametrize("job_id", [None, "mine"])
@pytest.mark.parametrize("mode", MODES)
def test_a_retry_in_place_keeps_its_pods_and_its_share(mode, job_id):
    k8s = running(seats(), mode=mode, annotations=IN_PLACE, backoffLimit=2, jobId=job_id)
    k8s.add(ray_cluster("rival"))
    for _ in range(2):
        fail(k8s)
        k8s.restart()
    assert (*outcome(k8s), ray_pods_made(k8s)) == ("Running", 2, 3, 3)
    assert set(k8s._ray.runs.values()) == {1}
    k8s.finish()
    assert (k8s.state(), k8s.state("rival")) == ("Complete", "ready")


def test_a_retry_in_place_waits_for_a_whole_gang_and_costs_nothing_after_a_drain():
    k8s = running(annotations=IN_PLACE)
    k8s.starts_pods = False
    take(k8s, "workers")
    fail(k8s)
    assert outcome(k8s) == ("Initializing", 0, 1)
    k8s.starts_pods = True
    k8s.settle()
    assert (*outcome(k8s), ray_pods_made(k8s)) == ("Running", 0, 2, 4)


def test_the_head_of_a_retry_in_place_still_shows_how_it_ended():
    k8s = running(annotations=IN_PLACE, backoffLimit=1)
    fail(k8s)
    assert k8s.pods("headgroup")[0]["metadata"]["finalizers"] == ["rayop.io/job-tracking"]
    take(k8s, "headgroup")
    assert (*outcome(k8s), ray_pods_made(k8s)) == ("Running", 1, 3, 6)


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode"])
def test_a_job_on_a_shared_cluster_is_retried_in_place(mode):
    k8s = Harness()
    selector = {"ray.io/cluster": "cluster"}
    k8s.add(
        ray_cluster(), ray_job(mode=mode, annotations=IN_PLACE, backoffLimit=1, clusterSelector=selector, jobId="x")
    )
    fail(k8s)
    assert (k8s.state(), dict(k8s._ray.runs)) == ("Running", {"x": 1, "x-2": 1})


def test_a_sidecar_that_uploads_its_own_files_gets_a_new_cluster():
    k8s = running(mode="SidecarMode", annotations=IN_PLACE, backoffLimit=1, runtimeEnvYAML="working_dir: /code")
    fail(k8s)
    assert (*outcome(k8s), ray_pods_made(k8s)) == ("Running", 1, 2, 6)


@pytest.mark.parametrize(("code", "state"), [(64, "Failed"), (3, "Running")])
def test_an_exit_code_can_rule_out_a_retry(code, state):
    k8s = running(annotations={"rayop.io/no-retry-exit-codes": "2, 64"}, backoffLimit=1)
    fail(k8s, code)
    assert (k8s.state(), "exit code 64" in k8s.message()) == (state, code == 64)


def test_a_driver_that_is_killed_is_said_to_have_run_out_of_memory():
    k8s = running()
    fail(k8s, 137)
    assert "memory" in k8s.message()


@pytest.mark.parametrize(
    ("key", "value"), [("retry", "inplace"), ("no-retry-exit-codes", "2,x"), ("count-interruptions", "yes")]
)
def test_a_bad_rule_is_refused_by_name(key, value):
    k8s = running(annotations={f"rayop.io/{key}": value})
    assert k8s.state() == "ValidationFailed"
    assert f"rayop.io/{key} must be" in k8s.message()


@pytest.mark.parametrize(("reason", "avoided"), [("Error", ["node"]), ("OOMKilled", [])])
def test_the_next_attempt_avoids_a_node_on_which_a_pod_crashed(reason, avoided):
    k8s = running(backoffLimit=1)
    exited = {"terminated": {"exitCode": 139, "reason": reason, "finishedAt": timestamp(k8s.now)}}
    k8s.patch(
        k8s.pods("workers")[0], {"status": {"phase": "Failed", "containerStatuses": [{"name": "ray", "state": exited}]}}
    )
    fail(k8s)
    for pod in k8s.pods():
        terms = dig(pod, "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution", [])
        assert [node for term in terms for node in term["preference"]["matchFields"][0]["values"]] == avoided


def test_a_job_whose_head_can_never_start_fails_and_frees_its_workers():
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(ray_job(head=template(restartPolicy="Never")))
    for _ in range(60):
        for head in k8s.pods("headgroup"):
            set_pod(k8s._server, head, "Failed", {"ray": Exit(127)})
        k8s.advance(1)
    assert (k8s.state(), k8s.pods()) == ("Failed", [])
    assert "died 6 times" in k8s.message()


def test_the_submitters_of_the_last_ten_failed_attempts_stay_with_their_logs():
    k8s = running(mode="K8sJobMode", backoffLimit=12, annotations=IN_PLACE)
    for _ in range(12):
        fail(k8s)
    kept = [pod for pod in k8s.all("Pod") if pod not in k8s.pods()]
    assert [pod["metadata"]["labels"]["job-name"] for pod in kept] == [f"job-attempt-{n}" for n in range(3, 13)]
    assert k8s.one("Job")["metadata"]["name"] == "job"
    k8s.delete(k8s.one("RayJob"))
    assert not k8s.all("Pod")
