"""Every wait is named on the user's object, with current numbers, and the deadlines cover it."""

import pytest

from rayop.kube.errors import ApiError
from rayop.kube.kinds import Kind
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, standins, template


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
def test_a_message_takes_the_schedulers_new_numbers_within_a_minute_and_not_at_once(workload):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(workload("w", groups=[]))
    k8s.refuse(k8s.pods()[0], "0/3 nodes are available")
    delays = []
    apply = k8s._cluster.reconcile

    def reconcile(key):
        plan = apply(key)
        delays.extend(write.max_delay for write in plan.writes)
        return plan

    k8s._cluster.reconcile = reconcile
    k8s.refuse(k8s.pods()[0], "0/14 nodes are available")
    assert "0/14 nodes" in k8s.message("w")
    assert delays and all(10 < delay < 60 for delay in delays)


@pytest.mark.parametrize("workload", [ray_job, ray_cluster])
@pytest.mark.parametrize(("phase", "words"), [("Pending", "pulling images"), ("Running", "readiness probe")])
def test_a_worker_that_never_gets_ready_is_named_once_that_has_lasted(workload, phase, words):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(workload("w", groups=[group(replicas=1)]))
    head, worker = k8s.pods()
    k8s.patch(head, {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})
    k8s.patch(worker, {"spec": {"nodeName": "n"}, "status": {"phase": phase}})
    assert k8s.message("w") == ""
    k8s.advance(30)
    assert worker["metadata"]["name"] in k8s.message("w") and words in k8s.message("w")


def with_refused_submitter(monkeypatch, **fields):
    monkeypatch.setattr(standins, "run_jobs", lambda server: None)
    k8s = Harness()
    k8s.add(ray_job(**fields))
    return k8s


def test_a_submitter_with_no_pod_is_named_and_then_the_job_controllers_reason(monkeypatch):
    k8s = with_refused_submitter(monkeypatch)
    assert k8s.message() == ""
    k8s.advance(10)
    assert "the submitter's Job has no pod" in k8s.message()
    about = {"kind": "Job", "uid": k8s.one("Job")["metadata"]["uid"]}
    k8s.add(manifest(Kind.events(""), "e", involvedObject=about, reason="FailedCreate", message="violates PodSecurity"))
    assert "violates PodSecurity" in k8s.message()
    monkeypatch.undo()
    k8s.settle()
    assert k8s.message() == ""


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
def test_a_submitter_that_runs_and_submits_nothing_is_named(monkeypatch, mode):
    monkeypatch.setattr(standins.Submitters, "run", lambda self: None)
    k8s = Harness()
    k8s.add(ray_job(mode=mode))
    k8s.advance(60)
    assert "has not handed the job to Ray" in k8s.message()


def test_the_pre_running_deadline_covers_a_submitter_that_never_starts(monkeypatch):
    k8s = with_refused_submitter(monkeypatch, preRunningDeadlineSeconds=100)
    k8s.advance(99)
    assert k8s.state() == "Running"
    k8s.advance(1)
    assert k8s.one("RayJob")["status"]["reason"] == "PreRunningDeadlineExceeded"
    assert "submitter" in k8s.message() and not k8s.pods()


def test_the_pre_running_deadline_spares_a_job_that_ray_has():
    k8s = Harness()
    k8s.add(ray_job(preRunningDeadlineSeconds=100))
    k8s.advance(200)
    assert k8s.state() == "Running"


def test_a_refused_group_does_not_starve_the_next():
    def quota(obj):
        if obj["kind"] == "Pod" and obj["metadata"]["labels"]["ray.io/group"] == "gpu":
            raise ApiError(403, "exceeded quota")
        return obj

    k8s = Harness()
    k8s._server.webhooks.append(quota)
    k8s.add(ray_cluster(groups=[group("gpu", 60, template=template(gpus=1)), group("cpu", 2)]))
    k8s.advance(1)
    assert len(k8s.pods("cpu")) == 2
    assert "exceeded quota" in k8s.message("cluster")
