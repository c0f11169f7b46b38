"""The figures that `rayop top` gets from Kueue's objects."""

import rayop_kueue
from diagnose.offline_snapshot import top
from rayop.testing import Harness, manifest, ray_job, template
from rayop_kueue import api


def flavors(field, *amounts):
    return [{"name": f"f{n}", "resources": [{"name": "cpu", field: amount}]} for n, amount in enumerate(amounts)]


def workload(name, count, annotations=None, status=None, **spec):
    spec = {"queueName": "team", "podSets": [{"name": "main", "count": count, "template": template()}], **spec}
    return manifest(api.WORKLOAD, name, annotations=annotations, spec=spec, status=status or {})


def test_a_cluster_queue_sums_its_flavors_and_counts_what_each_pending_workload_adds():
    harness = Harness(rayop_kueue)
    reserved = {"admission": {"clusterQueue": "gpus"}, "conditions": [{"type": "QuotaReserved", "status": "True"}]}
    harness.add(
        manifest(
            api.CLUSTER_QUEUE,
            "gpus",
            spec={"resourceGroups": [{"flavors": flavors("nominalQuota", 4, 2)}]},
            status={"flavorsReservation": flavors("total", 4, 1)},
        ),
        manifest(api.LOCAL_QUEUE, "team", spec={"clusterQueue": "gpus"}),
        workload("running", 5, status=reserved),
        workload("grown", 7, {api.REPLACES: "default/running"}),
        workload("off", 50, active=False),
        ray_job(mode="HTTPMode", labels={api.QUEUE_LABEL: "team"}),
    )
    report = top(harness)
    (queue,) = report.queues
    assert (queue.quota, queue.used, queue.waiting["cpu"], queue.waiters) == ({"cpu": 6}, {"cpu": 5}, 2 + 3, 2)
    assert [(row.plugin, row.queue, row.position) for row in report.workloads] == [("kueue", "gpus", 1)]
