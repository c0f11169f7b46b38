"""The budget under the operator's own decisions, with no cluster. Each worker has one GPU."""

import rayop_gpu_budget
from rayop import Kind, dig
from rayop.testing import Conformance, Harness, group, manifest, ray_cluster, ray_job, template

PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
CLASSES = [manifest(PRIORITY_CLASS, name, value=value) for name, value in {"low": -1, "high": 100}.items()]


def labels(team="vision", priority=None):
    return {"team": team, **({"ray.io/priority-class-name": priority} if priority else {})}


def workers(count, gpus=1, **more):
    return [group(replicas=count, template=template(gpus=gpus), **more)]


def job(name, gpus, team="vision", priority=None, **spec):
    return ray_job(name, groups=workers(gpus), labels=labels(team, priority), **spec)


def gpus_in_use(k8s):
    containers = (container for pod in k8s.pods() for container in pod["spec"]["containers"])
    return sum(int(dig(container, "resources.limits", {}).get("nvidia.com/gpu", 0)) for container in containers)


def budget(*arrivals, most=4):
    """Team vision has 4 GPUs, and speech 2. No more than `most` are ever in use."""

    def check(k8s):
        assert gpus_in_use(k8s) <= most

    settings = {"teamLabel": "team", "budgets": {"vision": 4, "speech": 2}}
    k8s = Harness(rayop_gpu_budget, settings=settings, scheduler=check)
    for arrival in (*CLASSES, *arrivals):
        k8s.add(arrival)
        k8s.advance(1)
    return k8s


def running(k8s):
    return [name for job in k8s.all("RayJob") if k8s.state(name := job["metadata"]["name"]) == "Running"]


def finish(k8s, name, status="SUCCEEDED"):
    k8s.finish(status, name)
    k8s.advance(5)


class TestConformance(Conformance):
    plugin = rayop_gpu_budget
    settings = {"resource": "cpu", "defaultBudget": 8}  # the suite's workloads have no GPUs
    objects = CLASSES

    def evict(self, harness):
        harness.add(ray_job("urgent", groups=[group(replicas=6)], labels=labels(priority="high")))
        harness.delete(harness.one("RayJob", "urgent"))


def test_jobs_start_in_order_and_a_small_one_does_not_overtake():
    k8s = budget(job("a", 3), job("b", 2), job("c", 1), job("d", 2))
    assert running(k8s) == ["a"]
    assert k8s.message("b") == "next in line for 2 GPUs of team vision's GPU budget of 4"
    assert k8s.message("c") == "waiting behind other workloads for team vision's GPU budget of 4"
    finish(k8s, "a")
    assert running(k8s) == ["b", "c"]


def test_teams_do_not_share_and_work_without_gpus_never_waits():
    k8s = budget(job("a", 4), job("b", 1), job("c", 2, "speech"), ray_job("cpu", labels=labels()), most=6)
    assert running(k8s) == ["a", "c", "cpu"]


def test_without_a_label_the_team_is_the_namespace():
    k8s = Harness(rayop_gpu_budget, settings={"budgets": {"default": 2}})
    k8s.add(job("a", 2), job("b", 2, "speech"))
    assert running(k8s) == ["a"]


def test_a_job_that_can_never_fit_says_so_and_blocks_no_other():
    k8s = budget(job("huge", 5), job("stranger", 1, "unlisted"), job("a", 4))
    assert running(k8s) == ["a"]
    assert k8s.message("huge") == "it needs 5 GPUs, more than all of team vision's GPU budget of 4"
    assert k8s.message("stranger") == "it needs 1 GPUs, more than all of team unlisted's GPU budget of 0"


def test_gpus_are_free_only_when_the_last_pod_is_gone():
    k8s = budget(job("a", 4), job("b", 4))
    k8s.removes_pods = False
    k8s.delete(k8s.one("RayJob", "a"))
    k8s.restart()
    assert k8s.state("b") == "Initializing"
    k8s.removes_pods = True
    k8s.advance(5)
    assert running(k8s) == ["b"]


def test_a_higher_priority_evicts_only_what_it_must_and_the_victim_keeps_its_place():
    k8s = budget(
        job("old", 1), job("low", 1, priority="low"), job("new", 2), job("later", 2), job("urgent", 1, priority="high")
    )
    assert running(k8s) == ["old", "new", "urgent"]
    k8s.add(job("urgent2", 2, priority="high"))
    assert running(k8s) == ["old", "urgent", "urgent2"]
    assert k8s.events("Evicted")[-1].startswith("RayJob default/urgent2 has a higher priority")
    assert not dig(k8s.one("RayJob", "new"), "status.failed")
    finish(k8s, "urgent2")
    assert running(k8s) == ["old", "new", "urgent"]


def test_nothing_is_evicted_for_a_job_that_would_still_not_fit():
    k8s = budget(job("a", 2, priority="high"), job("b", 2), job("c", 3, priority="high"))
    assert (running(k8s), k8s.events("Evicted")) == (["a", "b"], [])


def test_a_retry_keeps_its_place():
    k8s = budget(job("a", 4, backoffLimit=1), job("b", 4))
    finish(k8s, "a", "FAILED")
    assert running(k8s) == ["a"]


def test_a_cluster_grows_only_as_far_as_the_budget_and_gives_back_what_it_sheds():
    k8s = budget(job("a", 1), ray_cluster(groups=workers(1), labels=labels()))
    k8s.patch(k8s.one("RayCluster", "cluster"), {"spec": {"workerGroupSpecs": workers(9)}})
    assert gpus_in_use(k8s) == 4
    assert "some of its pods wait for room" in k8s.message("cluster")
    k8s.add(job("b", 2))
    k8s.patch(k8s.one("RayCluster", "cluster"), {"spec": {"workerGroupSpecs": workers(1)}})
    assert running(k8s) == ["a", "b"]


def test_an_autoscaling_cluster_starts_at_no_gpus_and_its_surplus_pods_are_gated():
    cluster = ray_cluster(groups=workers(3, minReplicas=0), labels=labels(), enableInTreeAutoscaling=True)
    k8s = budget(job("a", 3), cluster, most=6)
    assert sum(bool(pod["spec"].get("schedulingGates")) for pod in k8s.pods()) == 2
    finish(k8s, "a")
    assert not any(pod["spec"].get("schedulingGates") for pod in k8s.pods())


def test_editing_a_running_workload_frees_none_of_its_gpus():
    k8s = budget(ray_cluster(groups=workers(2, gpus=2), labels=labels()), job("a", 2))
    changes = {"metadata": {"labels": labels("speech")}, "spec": {"workerGroupSpecs": workers(2, gpus=0)}}
    k8s.patch(k8s.one("RayCluster"), changes)
    assert running(k8s) == []


def test_a_cluster_that_outlives_its_job_keeps_its_gpus():
    k8s = budget(job("a", 4, shutdownAfterJobFinishes=False), job("b", 1))
    finish(k8s, "a")
    assert running(k8s) == []
    k8s.delete(k8s.one("RayCluster"))
    assert running(k8s) == ["b"]


def test_a_burst_after_a_restart_is_admitted_by_priority_and_then_by_age():
    k8s = budget()
    k8s.restart(*(job(name, 1, priority="high" if name in "tu" else None) for name in "zyxwvutsr"))
    assert (running(k8s), k8s.events("Evicted")) == (["z", "y", "u", "t"], [])
