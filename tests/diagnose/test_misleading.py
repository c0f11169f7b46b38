"""What `explain` says of a job's past, and the cases in which the obvious message would mislead."""

import pytest

import rayop_volcano
from diagnose.offline_snapshot import explained, snapshot_of
from rayop.diagnose.doctor.specs import check_parents
from rayop.diagnose.explain.nodes import NODE
from rayop.kube.clock import timestamp
from rayop.testing import Harness, group, manifest, ray_cluster, ray_cron_job, ray_job, template


def node(name, gpus, labels=None):
    allocatable = {"cpu": "64", "memory": "256Gi", "nvidia.com/gpu": str(gpus)}
    return manifest(NODE, name, labels=labels, status={"allocatable": allocatable})


def under_volcano(workers, *nodes):
    harness = Harness(rayop_volcano)
    harness.starts_pods = False
    harness.add(manifest(rayop_volcano.QUEUE, "default"), *nodes, ray_job(groups=[workers]))
    return harness


def test_every_attempt_is_shown_after_the_cluster_is_gone():
    harness = Harness()
    harness.add(ray_job(mode="HTTPMode", backoffLimit=1))
    began = harness.now
    harness.advance(10)
    harness.finish("FAILED")
    harness.advance(20)
    harness.finish()
    report = explained(harness)
    assert [(each.attempt, each.reason, each.queued, each.ended) for each in report.attempts] == [
        (1, "AppFailed", timestamp(began), timestamp(began + 10)),
        (2, "Succeeded", timestamp(began + 10), timestamp(began + 30)),
    ]
    assert (report.succeeded, harness.all("RayCluster")) == (True, [])


def test_a_job_that_failed_without_rays_verdict_is_not_said_to_run_there():
    harness = Harness()
    harness.add(ray_job(mode="HTTPMode"))
    assert explained(harness).tree.text.endswith("Running, RUNNING in Ray")
    harness.delete(harness.pods("headgroup")[0])
    assert harness.one("RayJob")["status"]["jobStatus"] == "RUNNING"
    assert explained(harness).tree.text.endswith(": Failed")


@pytest.mark.parametrize(
    ("workers", "said"),
    [
        (
            group(replicas=1, template=template(gpus=16)),
            "a pod of workers asks for nvidia.com/gpu 16, and no node has more than nvidia.com/gpu 8",
        ),
        (
            group(replicas=1, template=template(gpus=8, nodeSelector={"size": "small"})),
            "a pod of workers asks for nvidia.com/gpu 8, and no node that its nodeSelector matches has more than "
            "nvidia.com/gpu 4",
        ),
        (
            group(replicas=4, template=template(gpus=4)),
            "the gang asks for nvidia.com/gpu 16, and all nodes together have nvidia.com/gpu 12",
        ),
    ],
)
def test_what_no_nodes_could_hold_is_not_told_to_wait_for_its_queue(workers, said):
    blocker = explained(under_volcano(workers, node("a", 8), node("b", 4, {"size": "small"}))).blocker
    assert blocker.message.splitlines() == [said, "waiting in Volcano queue default: not admitted yet"]
    assert blocker.advice.startswith("Waiting will not help")


@pytest.mark.parametrize("nodes", [[], [node("a", 16)]])
def test_the_queue_is_blamed_if_it_would_fit_or_no_node_can_be_seen(nodes):
    blocker = explained(under_volcano(group(replicas=1, template=template(gpus=16)), *nodes)).blocker
    assert blocker.advice.startswith("Wait for the queue's other workloads")


def test_volcano_blames_the_pod_that_fits_no_node_and_not_one_that_would():
    harness = under_volcano(group(replicas=1, template=template(gpus=1)))
    harness.patch(harness.one(rayop_volcano.POD_GROUP), {"status": {"phase": "Inqueue"}})
    harness.refuse(harness.pods("headgroup")[0], "Pod default/h can possibly be assigned to a, once resource is free")
    harness.refuse(harness.pods("workers")[0], "0/1 nodes are unavailable: 1 Insufficient nvidia.com/gpu.")
    assert "workers does not fit: 0/1 nodes are unavailable: 1 Insufficient nvidia.com/gpu" in harness.message()


def test_a_pod_that_has_restarted_is_not_said_to_be_starting():
    harness = Harness()
    harness.add(ray_cluster())
    killed = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": timestamp(harness.now)}}
    container = {"name": "ray", "restartCount": 2, "state": {"running": {}}, "lastState": killed}
    unready = [{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]
    harness.patch(harness.pods("workers")[0], {"status": {"containerStatuses": [container], "conditions": unready}})
    said = "container ray exited with code 137 (OOMKilled), and has restarted 2 times"
    assert said in harness.message("cluster")
    assert said in explained(harness, "cluster").blocker.message


def test_a_wait_is_timed_from_its_own_start_and_not_the_jobs():
    harness = Harness()
    harness.add(ray_job(mode="HTTPMode"))
    harness.advance(221)
    harness.starts_pods = False
    harness.delete(harness.pods("workers")[0])
    harness.advance(60)
    assert explained(harness).waited == 60
    harness.patch(harness.one("RayJob"), {"spec": {"suspend": True}})
    harness.advance(7)
    assert explained(harness).waited == 7


def test_an_invalid_schedule_shows_in_explain_and_doctor_even_beside_an_old_job():
    harness = Harness()
    harness.add(ray_cron_job(mode="HTTPMode"))
    harness.advance(3600)
    assert explained(harness, "cron").kind == "RayJob"
    assert list(check_parents(snapshot_of(harness))) == []
    harness.patch(harness.one("RayCronJob"), {"spec": {"schedule": "61 * * * *"}})
    assert "spec.schedule: '61 * * * *' is not a schedule" in explained(harness, "cron").blocker.message
    (finding,) = check_parents(snapshot_of(harness))
    assert (finding.about, "spec.schedule" in finding.text) == ("RayCronJob default/cron", True)
