"""Growth and preemption under the real vc-scheduler, with its preempting actions on. Each worker asks for 1 CPU."""

import pytest

from support import dig, group, never, template, until
from support.queues import volcano_queue
from support.reading import bound, says

pytestmark = [pytest.mark.slow, pytest.mark.plane(real=["volcano:preempt"], flags=["--batch-scheduler=volcano"])]


def scale(ns, group_index, replicas):
    change = {"op": "replace", "path": f"/spec/workerGroupSpecs/{group_index}/replicas", "value": replicas}
    ns.patch("RayCluster", "c", [change])


def test_groups_of_one_host_and_of_two_grow_in_whole_replicas_as_far_as_quota_allows(ns):
    ns.node()
    ns.labels = volcano_queue(ns, cpu="8500m")
    ns.ray_cluster(groups=[group("wide", 1, numOfHosts=2), group("narrow", 0)], enableInTreeAutoscaling=True)
    ns.ready(pods=3)
    scale(ns, 1, 2)
    ns.ready(pods=5)
    scale(ns, 0, 3)
    until("one more replica is placed", lambda: len(bound(ns.pods())) == 7)
    assert "of cpu 8500m, this workload holds cpu 7500m" in says(ns, "holds cpu 7500m", "c")
    never("half a replica is placed", lambda: len(bound(ns.pods())) != 7, seconds=3)
    scale(ns, 1, 4)
    until("the last CPU is used", lambda: len(bound(ns.pods())) == 8)


@pytest.mark.parametrize(
    "elastic",
    [{"enableInTreeAutoscaling": True}, {"annotations": {"rayop.io/start-at-min-replicas": "true"}}],
    ids=["autoscaled", "starts small"],
)
def test_spare_workers_do_not_take_the_quota_that_the_gang_needs(ns, elastic):
    ns.node()
    ns.labels = volcano_queue(ns, cpu="4500m")
    ns.ray_cluster(groups=[group(replicas=30, minReplicas=2)], **elastic)
    until("the head and three workers are placed", lambda: bound(ns.pods("head")) and len(bound(ns.pods())) == 4)
    says(ns, "no room for another replica of workers", "c")


def test_a_preempted_gang_says_so_lets_go_and_runs_again(ns):
    contested = {"contested": ns.name}
    ns.node(cpu="3", labels=contested)
    ns.node()  # Volcano admits no gang to a cluster that is full, and one that is not admitted preempts nobody
    there = template(nodeSelector=contested)
    ns.labels = volcano_queue(ns, cpu="64")
    ns.create({"kind": "PriorityClass", "metadata": {"name": ns.name}, "value": 1000})
    head = {"template": {"metadata": {"annotations": {"volcano.sh/preemptable": "false"}}, **there}}
    spec = {"headGroupSpec": {"rayStartParams": {}, **head}, "workerGroupSpecs": [group(template=there)]}
    ns.job("j", "serve", mode="HTTPMode", rayClusterSpec=spec, annotations={"rayop.io/requeue-after-seconds": "8"})
    ns.in_ray()
    ns.ray_cluster("urgent", groups=[], head={"template": there}, labels={"ray.io/priority-class-name": ns.name})
    says(ns, "of workers was preempted at")
    until("the rest lets go", lambda: not bound(ns.pods(of="j")))
    ns.delete("RayCluster", "urgent")
    until("it runs again", lambda: len(ns.ray.runs) == 2)
    assert not dig(ns.status(), "failed")
