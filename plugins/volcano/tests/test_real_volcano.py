"""The plugin under the real vc-scheduler."""

import pytest

from rayop.kube.quantity import Resources
from support import group, never, template, until
from support.plane.cluster import setup_of
from support.queues import VOLCANO_GROUP, volcano_queue
from support.reading import bound, event, says, uids

pytestmark = [pytest.mark.slow, pytest.mark.plane(real=["volcano"], flags=["--batch-scheduler=volcano"])]


def test_a_gang_is_placed_whole_and_spare_cpu_workers_do_not_stand_in_for_a_gpu_worker(ns):
    ns.node()
    groups = [group("cpu", 3, minReplicas=1), group("gpu", 1, template=template(gpus=1))]
    ns.node(cpu="500m", gpus=1)  # so that the gang is admitted, and still its GPU worker fits nowhere
    ns.ray_cluster(groups=groups, enableInTreeAutoscaling=True)

    says(ns, "Volcano cannot place the gang: gpu does not fit", "c", seconds=30)
    never("part of the gang is placed", lambda: bound(ns.pods()))

    ns.node(gpus=1)
    ns.ready(pods=5)


def test_quota_goes_to_the_waiting_job_of_the_highest_priority(ns):
    ns.node()
    ns.labels = volcano_queue(ns)
    ns.create({"kind": "PriorityClass", "metadata": {"name": ns.name}, "value": 1000})
    ns.job("first", "serve")
    running = ns.in_ray("first")
    asked = ns.get(VOLCANO_GROUP, "ray-first-pg")["spec"]
    assert (asked["minMember"], Resources(asked["minResources"])) == (3, Resources({"cpu": 3.5, "memory": "4296Mi"}))
    ns.job("low", "serve")
    says(ns, "insufficient cpu", "low")
    ns.job("high", "serve", labels={"ray.io/priority-class-name": ns.name})
    says(ns, "insufficient cpu", "high")

    ns.finish(running)

    running = ns.in_ray("high")
    assert not bound(ns.pods(of="low"))
    assert {pod["spec"]["priority"] for pod in ns.pods(of="high")} == {1000}
    assert "quota" not in ns.status("high")["message"]
    assert f"queue {ns.name}, 3 pods" in event(ns, "BatchSchedulerCleanedUp", "first")["message"]
    ns.finish(running)
    ns.in_ray("low")


def test_a_suspended_cluster_holds_nothing_and_resumes_in_its_new_queue(ns):
    ns.node()
    ns.labels = volcano_queue(ns)
    ns.ray_cluster()
    ns.ready()
    ns.job("j", "serve")
    says(ns, "insufficient cpu")

    ns.edit("RayCluster", "c", suspend=True)
    ns.in_ray()

    moved = {"metadata": {"labels": {"volcano.sh/queue-name": "default"}}, "spec": {"suspend": None}}
    ns.patch("RayCluster", "c", moved)
    ns.ready()
    assert ns.get(VOLCANO_GROUP, "ray-c-pg")["spec"]["queue"] == "default"


def test_a_missing_queue_is_named_and_the_job_runs_once_it_exists(ns):
    ns.node()
    ns.job(labels={"volcano.sh/queue-name": ns.name})
    says(ns, f"Volcano queue {ns.name} does not exist")
    volcano_queue(ns)
    ns.reaches("Complete")


def test_a_hard_topology_keeps_the_gang_in_one_rack(ns):
    def hyper_node(name, tier, kind, members):
        selectors = [{"type": kind, "selector": {"exactMatch": {"name": member}}} for member in members]
        return {"kind": "HyperNode", "metadata": {"name": name}, "spec": {"tier": tier, "members": selectors}}

    left, right = (ns.node(cpu="2")["metadata"]["name"] for _ in range(2))
    ns.create_all([hyper_node("left", 1, "Node", [left]), hyper_node("right", 1, "Node", [right])])
    ns.create(hyper_node("spine", 2, "HyperNode", ["left", "right"]))
    ns.ray_cluster(labels={"volcano.sh/network-topology-highest-tier-allowed": "1"})
    until("its pods exist", lambda: len(ns.pods()) == 3)
    assert ns.get(VOLCANO_GROUP, "ray-c-pg")["spec"]["networkTopology"] == {"mode": "hard", "highestTierAllowed": 1}
    never("it is spread over both racks", lambda: bound(ns.pods()), 5)

    extra = ns.node(cpu="1")["metadata"]["name"]
    ns.edit("HyperNode", "right", **hyper_node("right", 1, "Node", [right, extra])["spec"])

    ns.ready()
    assert {pod["spec"]["nodeName"] for pod in ns.pods()} == {right, extra}


@pytest.mark.plane(operator=False)
def test_changing_the_default_moves_no_running_workload(cluster, ns):
    ns.node()
    before = cluster.operator("--batch-scheduler=volcano")
    ns.ray_cluster("old")
    ns.ready("old")
    before.kill()
    pods = uids(ns.pods())

    cluster.operator("--batch-scheduler=scheduler-plugins", "--also-enabled=volcano")
    ns.edit("RayCluster", "old", workerGroupSpecs=[group(replicas=3)])
    ns.ray_cluster("new")

    ns.ready("old", pods=4)
    ns.ready("new")
    assert pods < uids(ns.pods(of="old"))
    assert {pod["spec"]["schedulerName"] for pod in ns.pods(of="old")} == {"volcano"}
    assert {pod["spec"]["schedulerName"] for pod in ns.pods(of="new")} == {"scheduler-plugins-scheduler"}
    assert ns.get(VOLCANO_GROUP, "ray-old-pg")["spec"]["minMember"] == 4


@pytest.mark.plane(real=[], crds=[], private=True, flags=["--batch-scheduler=volcano", "--also-enabled=default"])
def test_a_missing_crd_holds_only_its_own_workloads_until_it_arrives(cluster, operator, ns):
    assert "podgroups" in operator.log()
    ns.job("held")
    ns.job("free", labels={"ray.io/scheduler-name": "default"})
    ns.reaches("Complete", "free")
    says(ns, "podgroups", "held")
    assert not ns.pods(of="held", ever=True)

    cluster.apply_crds(setup_of("volcano").crds())

    ns.reaches("Complete", "held", seconds=120)
