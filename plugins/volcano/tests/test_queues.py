"""The figures that `rayop top` gets from Volcano's objects."""

import rayop_volcano
from diagnose.offline_snapshot import top
from rayop.testing import Harness, manifest, ray_cluster


def test_a_queue_shows_volcanos_use_and_the_demand_of_every_gang_that_waits():
    harness = Harness(rayop_volcano)
    harness.starts_pods = False
    spec, status = {"capability": {"cpu": "10", "memory": "0"}}, {"allocated": {"cpu": "9500m"}}
    other = manifest(rayop_volcano.POD_GROUP, "spark", spec={"queue": "a", "minResources": {"cpu": "2"}})
    harness.add(manifest(rayop_volcano.QUEUE, "a", spec=spec, status=status), other)
    harness.add(ray_cluster(labels={"volcano.sh/queue-name": "a"}))
    report = top(harness)
    (queue,) = report.queues
    assert (queue.quota, queue.used, queue.waiting["cpu"], queue.waiters) == ({"cpu": 10}, {"cpu": 9.5}, 2 + 3, 2)
    assert [(row.queue, row.position, row.waiting["cpu"]) for row in report.workloads] == [("a", 1, 3)]
