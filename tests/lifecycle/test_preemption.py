"""What preemption does to a workload, with no plugin at all: the rules are the core's."""

import pytest

from rayop import timestamp
from rayop.testing import Harness, group, ray_cluster, ray_job

REQUEUE = "rayop.io/requeue-after-seconds"
FAULT_TOLERANT = {"ray.io/ft-enabled": "true"}


def mark(k8s, pod, reason="PreemptionByScheduler", status="True"):
    said = {"type": "DisruptionTarget", "status": status, "reason": reason, "lastTransitionTime": timestamp(k8s.now)}
    k8s.patch(pod, {"status": {"conditions": [*pod["status"]["conditions"], said]}})


def preempt(k8s, pod, reason="PreemptionByScheduler"):
    """No pod gets a node from here on."""
    k8s.starts_pods = False
    mark(k8s, pod, reason)
    k8s.delete(pod)


def running(workload, config=None):
    k8s = Harness(config=config)
    k8s.add(workload)
    k8s.advance(100)
    return k8s


def placed(k8s):
    return [pod for pod in k8s.pods() if pod["spec"].get("nodeName")]


def make_room(k8s):
    k8s.starts_pods = True
    k8s.settle()


@pytest.mark.parametrize("mode", ["K8sJobMode", "HTTPMode", "SidecarMode"])
def test_a_preempted_head_requeues_its_job_and_counts_as_no_failure(mode):
    k8s = running(ray_job(mode=mode))
    [head] = k8s.pods("headgroup")
    preempt(k8s, head)
    assert k8s.events("Evicted") == [
        f"pod {head['metadata']['name']} of headgroup was preempted at {timestamp(k8s.now)}"
    ]
    assert not placed(k8s)
    make_room(k8s)
    k8s.finish()
    status = k8s.one("RayJob")["status"]
    assert (k8s.state(), status["succeeded"], status["failed"]) == ("Complete", 1, 0)


def test_a_head_that_is_marked_and_gone_between_two_passes_still_counts_as_preempted():
    k8s = running(ray_job(mode="HTTPMode"))

    def all_at_once(k8s):
        k8s.scheduler = None
        preempt(k8s, k8s.pods("headgroup")[0])

    k8s.scheduler = all_at_once
    k8s.settle()
    assert (k8s.state(), k8s.one("RayJob")["status"]["failed"]) == ("Initializing", 0)


def test_a_head_that_is_lost_in_another_way_is_a_failure():
    k8s = running(ray_job(mode="HTTPMode"))
    k8s.delete(k8s.pods("headgroup")[0])
    assert k8s.state() == "Failed"


def test_a_mark_that_the_scheduler_takes_back_evicts_nothing():
    k8s = running(ray_job(mode="HTTPMode"))
    mark(k8s, k8s.pods("headgroup")[0])
    mark(k8s, k8s.pods("headgroup")[0], status="False")
    assert k8s.state() == "Running"
    k8s.delete(k8s.pods("headgroup")[0])
    assert k8s.state() == "Failed"


def test_a_preempted_head_of_a_cluster_frees_its_workers_nodes_once():
    k8s = running(ray_cluster())
    preempt(k8s, k8s.pods("headgroup")[0])
    assert not placed(k8s)
    make_room(k8s)
    assert (k8s.state("cluster"), k8s.message("cluster"), len(k8s.events("Evicted"))) == ("ready", "", 1)


def test_a_job_on_a_shared_cluster_is_requeued_with_it():
    k8s = running(ray_cluster())
    k8s.add(ray_job(mode="HTTPMode", clusterSelector={"ray.io/cluster": "cluster"}))
    k8s.advance(10)
    preempt(k8s, k8s.pods("headgroup")[0])
    make_room(k8s)
    assert (k8s.state(), k8s.one("RayJob")["status"]["failed"]) == ("Running", 0)


def test_a_fault_tolerant_head_counts_as_a_worker():
    k8s = running(ray_cluster(annotations=FAULT_TOLERANT))
    preempt(k8s, k8s.pods("headgroup")[0])
    assert len(placed(k8s)) == 2
    assert "of headgroup was preempted" in k8s.message("cluster")


@pytest.mark.parametrize(("make", "name"), [(ray_job, "job"), (ray_cluster, "cluster")])
def test_a_gang_below_its_minimum_says_that_it_was_preempted_and_when_until_it_is_whole(make, name):
    k8s = running(make())
    victim, when = k8s.pods("workers")[0], timestamp(k8s.now)
    preempt(k8s, victim)
    k8s.advance(3600)
    said = f"the gang is below its minimum: pod {victim['metadata']['name']} of workers was preempted at {when}"
    assert k8s.message(name).startswith(said)
    assert len(k8s.events("Preempted")) == 1
    assert not k8s.events("Evicted")
    make_room(k8s)
    assert "preempted" not in k8s.message(name)


def test_a_preemption_that_was_made_good_is_not_blamed_for_a_later_loss():
    k8s = running(ray_cluster())
    preempt(k8s, k8s.pods("workers")[0])
    k8s.advance(5)
    make_room(k8s)
    k8s.starts_pods = False
    k8s.delete(k8s.pods("workers")[0])
    assert "preempted" not in k8s.message("cluster")


def test_a_preempted_spare_worker_breaks_no_gang():
    groups = [group(replicas=3, minReplicas=2)]
    k8s = running(ray_cluster(groups=groups, enableInTreeAutoscaling=True, annotations={REQUEUE: "5"}))
    preempt(k8s, k8s.pods("workers")[0])
    k8s.advance(60)
    assert len(placed(k8s)) == 3
    assert "minimum" not in k8s.message("cluster")


@pytest.mark.parametrize(("make", "name"), [(ray_job, "job"), (ray_cluster, "cluster")])
@pytest.mark.parametrize("lose", [preempt, Harness.delete], ids=["preempted", "with no cause given"])
def test_a_broken_gang_lets_go_when_its_time_is_up_and_queues_again(make, name, lose):
    k8s = running(make(annotations={REQUEUE: "60"}))
    k8s.starts_pods = False
    lose(k8s, k8s.pods("workers")[0])
    assert f"unless it is whole by {timestamp(k8s.now + 60)}" in k8s.message(name)
    k8s.advance(59)
    assert placed(k8s)
    k8s.advance(1)
    assert not placed(k8s)
    k8s.advance(600)  # a gang that waits to start is not broken
    make_room(k8s)
    assert (k8s.state(name), len(k8s.events("Evicted"))) in (("Running", 1), ("ready", 1))


def test_a_gang_that_is_whole_again_in_time_starts_its_timer_afresh():
    k8s = running(ray_job(), config={"requeueAfterSeconds": 60})
    for _ in range(2):
        preempt(k8s, k8s.pods("workers")[0])
        k8s.advance(40)
        make_room(k8s)
    assert not k8s.events("Evicted")
    preempt(k8s, k8s.pods("workers")[0])
    k8s.advance(60)
    assert k8s.events("Evicted")


def test_the_annotation_can_be_added_to_a_job_that_is_already_broken():
    k8s = running(ray_job())
    preempt(k8s, k8s.pods("workers")[0])
    k8s.patch(k8s.one("RayJob"), {"metadata": {"annotations": {REQUEUE: "10"}}})
    k8s.advance(10)
    assert not placed(k8s)


def test_rays_verdict_stands_against_a_preemption():
    k8s = running(ray_job(mode="HTTPMode", ttlSecondsAfterFinished=600))
    k8s.finish()
    preempt(k8s, k8s.pods("headgroup")[0])
    assert (k8s.state(), k8s.events("Evicted")) == ("Complete", [])
