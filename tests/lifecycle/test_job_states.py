"""A RayJob's way through its states, on the real control plane."""

import time

import pytest

from rayop.kube.clock import epoch
from support import dig, never, until
from support.reading import event, moment, says, states, uids

pytestmark = pytest.mark.plane
QUEUE_FREE = {"rayop.io/deadlines-exclude-queue": "true"}


@pytest.mark.parametrize("mode", ["K8sJobMode", "HTTPMode", "SidecarMode"])
def test_a_job_runs_once_and_its_cluster_goes(ns, mode):
    ns.job("j", "serve", mode=mode)
    run = ns.in_ray()
    status = ns.status()
    assert status["dashboardURL"] == f"{status['rayClusterName']}-head-svc.{ns.name}.svc.cluster.local:8265"
    service = until("the job has its Service", lambda: ns.get("Service", "j-head-svc"))
    assert service["spec"]["selector"]["ray.io/cluster"] == status["rayClusterName"]

    ns.finish(run)

    status = ns.reaches("Complete")
    assert (status["jobStatus"], status["succeeded"], status["failed"]) == ("SUCCEEDED", 1, 0)
    assert status["startTime"] <= status["rayJobInfo"]["endTime"] <= status["endTime"]
    assert states(ns) == ["Initializing", "Running", "Complete"]
    until("the cluster is gone", lambda: not ns.all("RayCluster") and not ns.pods())
    assert (len(ns.ray.runs), len(ns.all("Job"))) == (1, mode == "K8sJobMode")
    assert event(ns, "CreatedRayCluster", "j")["reportingComponent"] == "rayjob-controller"


def test_an_interactive_job_waits_for_its_id_and_can_be_suspended_meanwhile(ns):
    ns.job("j", None, mode="InteractiveMode")
    assert "jobId" not in ns.reaches("Waiting")
    ns.edit("RayJob", "j", suspend=True)
    ns.reaches("Suspended")
    ns.edit("RayJob", "j", suspend=False)
    ns.submit(ns.reaches("Waiting")["rayClusterName"], "mine")

    ns.edit("RayJob", "j", jobId="mine")

    assert ns.reaches("Complete")["jobId"] == "mine"


def test_a_retry_starts_only_when_the_last_attempts_pods_are_gone(ns):
    ns.job("j", "serve", backoffLimit=1)
    run, first = ns.in_ray(), ns.pods()

    with ns.lingering(ns.pods("worker")[:1]):
        ns.finish(run, "FAILED")
        ns.reaches("Retrying")
        never("the attempts overlap", lambda: uids(ns.pods()) - uids(first), 1)

    ns.finish(ns.in_ray(), "FAILED", "out of memory")
    status = ns.reaches("Failed")
    assert (status["failed"], status["reason"], status["message"]) == (2, "AppFailed", "out of memory")
    assert states(ns) == ["Initializing", "Running", "Retrying", "Initializing", "Running", "Failed"]
    second = [pod for pod in ns.pods(ever=True) if pod["metadata"]["uid"] not in uids(first)]
    assert max(moment(ns, "Pod", "DELETED", first)) < min(moment(ns, "Pod", "ADDED", second))
    assert len({run.id for run in ns.ray.runs}) == 2


def test_suspension_ends_the_attempt_and_is_no_failure(ns):
    ns.job("j", "serve", suspend=True)
    ns.reaches("Suspended")
    assert not ns.ever("RayCluster")
    ns.edit("RayJob", "j", suspend=None)
    ns.in_ray()

    ns.edit("RayJob", "j", suspend=True)

    status = ns.reaches("Suspended")
    assert (status["failed"], status.get("rayClusterName"), status.get("jobStatus")) == (0, None, None)
    assert not ns.list("Pod")
    assert not ns.list("Job")


def test_a_job_that_never_starts_fails_on_its_pre_running_deadline(ns):
    ns.hold()
    ns.job(preRunningDeadlineSeconds=2)
    status = ns.reaches("Failed")
    assert status["reason"] == "PreRunningDeadlineExceeded"
    assert epoch(status["endTime"]) - epoch(status["startTime"]) >= 2


def test_queue_free_deadlines_start_when_the_gang_is_placed(ns):
    ns.hold()
    ns.job("plain", "serve", activeDeadlineSeconds=3, backoffLimit=1)
    ns.job("free", "serve", activeDeadlineSeconds=3, annotations=QUEUE_FREE)
    ns.job("early", "serve", preRunningDeadlineSeconds=1, annotations=QUEUE_FREE)
    assert ns.reaches("Failed", "plain")["failed"] == 1  # a deadline is never retried
    never("the wait counts", lambda: ns.status("free").get("failed") or ns.status("early").get("failed"), 1)

    released = int(time.time())
    ns.release()

    status = ns.reaches("Failed", "free")
    assert status["reason"] == "DeadlineExceeded"
    assert epoch(status["endTime"]) >= released + 3


def test_the_cluster_stays_for_its_ttl(ns):
    ns.job(mode="HTTPMode", ttlSecondsAfterFinished=3)
    ended = epoch(ns.reaches("Complete")["endTime"])
    until("the cluster is deleted", lambda: not ns.all("RayCluster"))
    assert time.time() >= ended + 3


def test_deletion_rules_take_the_workers_and_then_the_job(ns):
    rules = [
        {"policy": policy, "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": seconds}}
        for policy, seconds in (("DeleteWorkers", 0), ("DeleteSelf", 4))
    ]
    ns.job(mode="HTTPMode", shutdownAfterJobFinishes=None, deletionStrategy={"deletionRules": rules})
    until("the job is gone", lambda: ns.ever("RayJob") and not ns.all("RayJob") and not ns.pods())
    workers, heads = (moment(ns, "Pod", "DELETED", ns.pods(role, ever=True)) for role in ("worker", "head"))
    assert max(workers) < min(moment(ns, "RayJob", "DELETED", ns.ever("RayJob"))[0], heads[0])


def test_deleting_a_job_stops_it_in_a_shared_cluster_that_it_first_waited_for(ns):
    ns.job("j", "serve", clusterSelector={"ray.io/cluster": "c"})
    says(ns, "does not exist")
    ns.ray_cluster()
    run = ns.in_ray()

    ns.delete("RayJob", "j")

    until("it is gone", lambda: not ns.all("RayJob"))
    assert run.status == "STOPPED"
    assert len(ns.running()) == 3
    never("a failure is reported", lambda: [e for e in ns.events("j") if e["reason"].startswith("Failed")], 0.5)


def test_a_corrected_spec_recovers_and_a_bad_edit_does_not_end_a_running_job(ns):
    ns.job("j", "serve", runtimeEnvYAML="- a list")
    assert "spec.runtimeEnvYAML" in ns.reaches("ValidationFailed")["message"]
    ns.edit("RayJob", "j", runtimeEnvYAML=None)
    run = ns.in_ray()

    ns.edit("RayJob", "j", backoffLimit=-1)
    says(ns, "spec.backoffLimit")
    ns.finish(run)

    ns.reaches("Complete")
    until("it is cleaned up", lambda: not ns.pods())


def test_a_job_does_without_the_names_that_are_taken(ns):
    service = ns.create({"kind": "Service", "metadata": {"name": "j-head-svc"}, "spec": {"ports": [{"port": 1}]}})
    ns.job("j", "serve")
    ns.finish(ns.in_ray())
    ns.reaches("Complete")
    assert ns.read("Service", "j-head-svc") == service


def test_a_job_and_a_cluster_of_one_name_both_run(ns):
    ns.job("x", "serve")
    run = ns.in_ray("x")
    until("the job has its Service", lambda: ns.get("Service", "x-head-svc"))

    ns.ray_cluster("x")

    until("the cluster is ready", lambda: ns.status("x", "RayCluster").get("state") == "ready")
    assert dig(ns.read("Service", "x-head-svc"), "spec.selector")["ray.io/cluster"] == "x"
    ns.finish(run)
    ns.reaches("Complete", "x")


def test_multikueues_objects_are_left_alone(ns):
    theirs = [make("theirs", managedBy="kueue.x-k8s.io/multikueue") for make in (ns.job, ns.ray_cluster)]
    ns.job(mode="HTTPMode", managedBy="ray.io/kuberay-operator")
    ns.reaches("Complete")
    assert [ns.read(obj["kind"], "theirs") for obj in theirs] == theirs
    assert not ns.pods(of="theirs", ever=True)


def test_a_cron_job_runs_only_the_latest_tick_that_it_missed(ns):
    template = {"entrypoint": "sleep 0.2", "clusterSelector": {"ray.io/cluster": "c"}}
    half_an_hour_away = (time.gmtime().tm_min + 30) % 60
    spec = {"schedule": f"{half_an_hour_away} * * * *", "timeZone": "UTC", "suspend": True, "jobTemplate": template}
    ns.create({"kind": "RayCronJob", "metadata": {"name": "hourly"}, "spec": spec})
    event(ns, "SuspendedRayCronJob", "hourly")
    ns.patch("RayCronJob", "hourly/status", {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}})

    ns.edit("RayCronJob", "hourly", suspend=False)

    until("it notes the tick", lambda: ns.status("hourly", "RayCronJob").get("lastScheduleTime", "") > "2021")
    [job] = ns.list("RayJob")
    tick = ns.status("hourly", "RayCronJob")["lastScheduleTime"]
    assert 0 < time.time() - epoch(tick) < 3600
    assert job["metadata"]["name"] == f"hourly-{int(epoch(tick)) // 60}"
    assert job["metadata"]["annotations"]["ray.io/cronjob-scheduled-timestamp"] == tick
    assert job["metadata"]["ownerReferences"][0]["kind"] == "RayCronJob"
