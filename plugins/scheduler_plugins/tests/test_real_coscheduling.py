"""The plugin under the real kube-scheduler with Coscheduling."""

import pytest

from support import GANG, group, never, template, until
from support.reading import bound, says, uids

pytestmark = [
    pytest.mark.slow,
    pytest.mark.plane(real=["scheduler-plugins"], flags=["--batch-scheduler=scheduler-plugins"]),
]
POD_GROUP = "PodGroup.scheduling.x-k8s.io"


def test_a_jobs_gang_is_placed_whole_and_says_what_does_not_fit(ns):
    ns.node()
    picky = template(nodeSelector={"pool": "big"})
    ns.job(labels=GANG, groups=[group("plain", 1), group("picky", 1, template=picky)])

    says(ns, "picky is unschedulable")
    never("part of the gang is placed", lambda: bound(ns.pods()))

    ns.node(labels={"pool": "big"})
    ns.reaches("Complete")
    until("the group is released", lambda: not ns.all(POD_GROUP))


def test_room_goes_to_the_waiting_gang_with_its_priority(ns):
    ns.node(cpu="4")
    priority = {"kind": "PriorityClass", "metadata": {"name": ns.name}, "value": 9, "preemptionPolicy": "Never"}
    ns.create(priority)
    ns.job("first", "serve", labels=GANG)
    running = ns.in_ray("first")
    ns.job("second", labels=GANG | {"ray.io/priority-class-name": ns.name})
    says(ns, "unschedulable", "second")
    assert not bound(ns.pods(of="second"))

    ns.finish(running)

    ns.reaches("Complete", "second")
    assert {pod["spec"]["priority"] for pod in ns.pods(of="second", ever=True)} == {9}


def test_after_a_scale_down_a_replacement_pod_is_still_placed(ns):
    ns.node()
    ns.ray_cluster(labels=GANG, groups=[group(replicas=4)])
    ns.ready(pods=5)
    ns.edit("RayCluster", "c", workerGroupSpecs=[group(replicas=2)])
    ns.ready(pods=3)
    before = uids(ns.pods())

    ns.fail(ns.pods("worker")[0])

    until("it is replaced", lambda: uids(ns.running()) - before)
    assert ns.get(POD_GROUP, "c")["spec"]["minMember"] == 3
