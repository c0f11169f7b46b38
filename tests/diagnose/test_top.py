"""`rayop top`'s figures, with a scheduler that the core has never heard of."""

import asyncio
from types import SimpleNamespace

from diagnose.offline_snapshot import snapshot_of, top
from rayop import Decision, Declaration, Queue, Queues, Resources, Verdict, hookimpl
from rayop.api.kinds import PRIORITY_CLASS
from rayop.diagnose.top import idleness
from rayop.diagnose.top.queues import Described
from rayop.diagnose.top.report import ordered_rows
from rayop.offline.polling import MemoryDashboard
from rayop.testing import Harness, group, manifest, ray_cluster, ray_job, template

GI = 2**30


def scheduler(describe=None):
    """It holds whatever has the label `hold`, and puts everything in the queue `q`."""

    def declare():
        return Declaration(name="stranger", api=1)

    def on_submission(workload):
        if "hold" in workload.labels:
            return Decision(queue="q", verdict=Verdict.HOLD, reason="full")
        return Decision(queue="q")

    hooks = {"declare": declare, "on_submission": on_submission, "describe_queues": describe}
    return SimpleNamespace(__name__="stranger", **{name: hookimpl(hook) for name, hook in hooks.items() if hook})


def gpu_workers(count):
    return [group(replicas=count, template=template(gpus=1))]


def test_holders_come_first_by_size_and_then_waiters_by_priority_and_age():
    harness = Harness(scheduler())
    harness.add(manifest(PRIORITY_CLASS, "high", value=100), ray_job("done", mode="HTTPMode"))
    harness.finish(job="done")
    for workload in (
        ray_cluster("small", groups=gpu_workers(1)),
        ray_job("large", groups=gpu_workers(3)),
        ray_job("z-older", mode="HTTPMode", groups=gpu_workers(2), labels={"hold": ""}),
        ray_job("newer", mode="HTTPMode", groups=[], labels={"hold": ""}),
        ray_cluster("urgent", groups=gpu_workers(4), labels={"hold": "", "ray.io/priority-class-name": "high"}),
        ray_cluster("asleep", suspend=True),
    ):
        harness.add(workload)
        harness.advance(10)
    report = top(harness)
    assert [
        (w.name, w.priority, w.gpus, w.cpus, w.running_seconds, w.waiting_seconds, w.position) for w in report.workloads
    ] == [
        ("large", 0, 3, 4.5, 50, None, None),  # the submitter has half a CPU
        ("small", 0, 1, 2, 60, None, None),
        ("urgent", 100, 0, 0, None, 20, 1),
        ("z-older", 0, 0, 0, None, 40, 2),
        ("newer", 0, 0, 0, None, 30, 3),
        ("asleep", 0, 0, 0, None, None, None),
    ]
    (queue,) = report.queues
    assert (queue.plugin, queue.name, queue.quota, queue.waiters) == ("stranger", "q", {}, 3)
    assert queue.used == {"cpu": 6.5, "memory": 8 * GI + 200 * 2**20, "nvidia.com/gpu": 4}
    assert queue.waiting == {"cpu": 9, "memory": 12 * GI, "nvidia.com/gpu": 6}


def test_workers_above_the_minimum_count_as_held_or_as_waiting():
    harness = Harness(scheduler())
    spare = group(replicas=2, minReplicas=0, template=template(gpus=1))
    harness.add(ray_cluster(groups=[spare], enableInTreeAutoscaling=True))
    harness.starts_pods = False
    harness.patch(harness.one("RayCluster"), {"spec": {"workerGroupSpecs": [spare | {"replicas": 5}]}})
    for pod in harness.pods("workers")[2:]:
        harness.refuse(pod, "no room")
    report = top(harness)
    (row,) = report.workloads
    assert (row.gpus, row.waiting["nvidia.com/gpu"], report.queues[0].waiting["nvidia.com/gpu"]) == (2, 3, 3)


def test_a_plugins_own_figures_are_shown():
    def describe_queues():
        return Queues(
            items=[Queue(name="q", quota=Resources({"cpu": "10", "x/y": 0}), used=Resources({"cpu": "7500m"}))]
        )

    (queue,) = top(Harness(scheduler(describe_queues))).queues
    assert (queue.quota, queue.used) == ({"cpu": 10, "x/y": 0}, {"cpu": 7.5})


def test_a_plugin_that_answers_nonsense_is_named_and_the_rest_is_shown():
    harness = Harness(scheduler(lambda: Queues(items=[Queue(name="q", quota={"cpu": 1})])), strict=False)
    harness.add(ray_cluster())
    report = top(harness)
    assert report.warnings == ["plugin stranger: describe_queues failed: TypeError: quota and used must be Resources"]
    assert report.queues[0].used["cpu"] == 3


def test_idle_time_comes_from_the_operator_where_it_watches_and_else_from_ray(monkeypatch):
    harness = Harness()
    began = harness.now
    harness.add(ray_cluster("watched", annotations={"rayop.io/suspend-after-idle-seconds": "900"}), ray_cluster("busy"))
    harness.add(ray_job("left", mode="HTTPMode", shutdownAfterJobFinishes=False), ray_job("runs", mode="HTTPMode"))
    harness._ray.session_of("default", "busy").actors.append({"state": "ALIVE"})
    harness.advance(100)
    harness.finish(job="left")
    monkeypatch.setattr(idleness.http_dashboard, "HttpDashboard", lambda *_: MemoryDashboard(harness._ray.respond))
    snapshot = snapshot_of(harness)
    rows = ordered_rows(snapshot, Described())
    asyncio.run(idleness.add_idle_times(rows, snapshot, harness._cluster.transport))
    idle = {row.subject.name: row.idle_since for row in rows}
    assert idle == {"watched": began, "left": began + 100, "busy": None, "runs": None}
