"""Scaling and cleanup, decided with no control plane and a clock that the test turns."""

import pytest

from rayop.kube.clock import timestamp
from support import group, ray_cluster, ray_job
from support.offline import Offline
from support.reading import uids

READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
DEAD = {"status": {"phase": "Failed"}}


def labels(cluster, key="ray.io/worker-group-replica-index"):
    return sorted(pod["metadata"]["labels"].get(key, "") for pod in cluster.nodes("worker"))


@pytest.mark.parametrize(
    ("fields", "pods"),
    [
        ({"replicas": None, "minReplicas": 2}, 2),
        ({"replicas": 9, "minReplicas": 0, "maxReplicas": 3, "numOfHosts": 2}, 6),
        ({"replicas": 130}, 130),
        ({"suspend": True}, 0),
    ],
)
def test_the_pods_are_the_clamped_replicas_times_the_hosts(fields, pods):
    assert len(Offline(ray_cluster(groups=[group(**fields)])).nodes("worker")) == pods


def test_a_group_of_many_batches_gets_one_event_each_time_that_it_grows_or_shrinks():
    cluster = Offline(ray_cluster(groups=[group(replicas=130)]))
    cluster.edit(workerGroupSpecs=[group(replicas=10)])
    cluster.reap()
    cluster.edit(workerGroupSpecs=[group(replicas=106)])
    cluster.edit(suspend=True)
    assert not cluster.nodes("worker")
    sent = [reason for reason in cluster.reasons() if "Worker" in reason]
    assert (
        sent
        == [
            "CreatedWorkerPod",
            "DeletedWorkerPod",
        ]
        * 2
    )


def test_a_scale_down_spares_the_ready_pods_and_a_scale_up_takes_the_lowest_free_index():
    cluster = Offline(ray_cluster(groups=[group(replicas=3)]))
    cluster.patch(cluster.nodes("worker")[2], READY)
    cluster.edit(workerGroupSpecs=[group(replicas=1)])
    assert labels(cluster) == ["2"]
    cluster.reap()
    cluster.edit(workerGroupSpecs=[group(replicas=2)])
    assert labels(cluster) == ["0", "2"]


@pytest.mark.parametrize(("random", "left"), [(False, 2), (True, 0)])
def test_under_autoscaling_a_surplus_stays_unless_the_operator_is_told_otherwise(random, left):
    cluster = Offline(ray_cluster(enableInTreeAutoscaling=True), randomPodDelete=random)
    cluster.edit(workerGroupSpecs=[group(replicas=0)])
    assert len(cluster.nodes("worker")) == left


def test_a_pod_that_will_not_go_does_not_block_its_group():
    cluster = Offline(ray_cluster())
    cluster.patch(cluster.pod("worker"), DEAD)
    cluster.edit(workerGroupSpecs=[group(replicas=4)])
    assert labels(cluster) == ["1", "2", "3"]


def test_raising_the_hosts_from_one_replaces_the_old_pods():
    cluster = Offline(ray_cluster())
    cluster.edit(workerGroupSpecs=[group(numOfHosts=2)])
    cluster.reap()
    assert labels(cluster, "ray.io/replica-host-index") == ["0", "0", "1", "1"]


def test_the_pause_after_early_deaths_doubles_up_to_five_minutes():
    cluster, pauses = Offline(ray_cluster(groups=[group(replicas=1)])), []
    for _ in range(12):
        cluster.patch(cluster.pod("worker"), DEAD)
        cluster.reap()
        pauses.append(0 if cluster.nodes("worker") else cluster.plan.wake_at - cluster.now)
        cluster.advance(pauses[-1])
    assert pauses == [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


def test_of_two_ready_heads_the_older_stays():
    cluster = Offline(ray_cluster())
    cluster.patch(cluster.pod("head"), READY)
    old = cluster.pod("head")
    later = {"name": "c-head-zzzzz", "uid": "second", "creationTimestamp": timestamp(cluster.now + 9)}
    cluster.patch(old, {"metadata": later})
    assert uids(cluster.nodes("head")) == uids([old])


def legacy(success, failure):
    return {"deletionStrategy": {"onSuccess": {"policy": success}, "onFailure": {"policy": failure}}}


def rule(policy, **condition):
    return {"deletionStrategy": {"deletionRules": [{"policy": policy, "condition": {"ttlSeconds": 60, **condition}}]}}


TTL = {"ttlSecondsAfterFinished": 60}


@pytest.mark.parametrize(
    ("spec", "state", "verdict", "left"),
    [
        ({}, "Complete", "SUCCEEDED", "everything"),
        (TTL | {"shutdownAfterJobFinishes": True}, "Failed", "", "the job"),
        (TTL | legacy("DeleteSelf", "DeleteNone"), "Complete", "SUCCEEDED", "nothing"),
        (TTL | legacy("DeleteSelf", "DeleteNone"), "Failed", "FAILED", "everything"),
        (TTL | legacy("DeleteNone", "DeleteCluster"), "Complete", "STOPPED", "the job"),
        (TTL | legacy("DeleteNone", "DeleteCluster"), "Failed", "RUNNING", "the job"),
        (rule("DeleteWorkers", jobStatus="SUCCEEDED"), "Complete", "SUCCEEDED", "the head"),
        (rule("DeleteCluster", jobStatus="FAILED"), "Complete", "STOPPED", "the job"),
        (rule("DeleteCluster", jobStatus="FAILED"), "Complete", "SUCCEEDED", "everything"),
        (rule("DeleteSelf", jobDeploymentStatus="Failed"), "Failed", "", "nothing"),
    ],
)
def test_what_is_deleted_after_the_ttl_and_not_before(spec, state, verdict, left):
    def remains():
        if not job.all("RayJob") or not job.all("RayCluster"):
            return "the job" if job.all("RayJob") else "nothing"
        return "everything" if job.nodes("worker") else "the head"

    job = Offline(ray_job(mode="HTTPMode", **{"shutdownAfterJobFinishes": False} | spec))
    job.patch(job.obj, {"status": {"jobDeploymentStatus": state, "jobStatus": verdict, "endTime": timestamp(job.now)}})
    job.advance(59)
    assert remains() == "everything"
    job.advance(1)
    assert remains() == left


def test_a_live_cluster_still_heals_after_an_edit_adds_a_refused_field():
    offline = Offline(ray_cluster())
    offline.edit(networkPolicy={"mode": "DenyAll"})
    lost = offline.pod("worker")
    offline.delete(lost)
    offline.reap()
    assert len(offline.nodes("worker")) == 2 and lost not in offline.nodes("worker")
    assert "networkPolicy" in str(offline.obj["status"]["conditions"])
