"""What one pod's change costs, counted in lines of Python run, so that no clock is involved."""

import sys

import pytest

from rayop import Decision, Declaration, Wait, hookimpl
from rayop.config.settings import Config
from rayop.kube.kinds import Key
from rayop.offline import OfflineCluster, address
from rayop.plugin.plugin import Plugin
from rayop.plugin.registry import Plugins, activate
from rayop.testing import group, ray_cluster, ray_job, standins

UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
GANG = {"ray.io/gang-scheduling-enabled": "true", "kai.scheduler/queue": "q"}


def lines_run(action):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
    return count


def make_elastic(workload):
    """Turn on all that lets a gang grow, keep to a rack and recover."""
    timers = {"rayop.io/fall-back-after-seconds": "30", "rayop.io/requeue-after-seconds": "60"}
    workload["metadata"]["annotations"] = {"rayop.io/start-at-min-replicas": "true", **timers}
    spec = workload["spec"].get("rayClusterSpec", workload["spec"])
    spec["enableInTreeAutoscaling"] = True
    spec["workerGroupSpecs"][0]["minReplicas"] = 2
    spec["workerGroupSpecs"][0]["template"]["metadata"] = {
        "labels": {"volcano.sh/network-topology-highest-tier-allowed": "1"},
        "annotations": {"kai.scheduler/topology": "t", "kai.scheduler/segment-topology-required-placement": "rack"},
    }


def cost_of_one_change(make, plugin, hosts, workers, elastic=False):
    config = Config.model_validate({"batchScheduler": plugin})
    cluster = OfflineCluster(config, activate(config))
    workload = make(groups=[group(replicas=workers // hosts, maxReplicas=workers, numOfHosts=hosts)], labels=GANG)
    if elastic:
        make_elastic(workload)
    key = Key(workload["kind"], "default", cluster.server.put(workload)["metadata"]["name"])
    cluster.settle(key)
    standins.start_pods(cluster.server)
    cluster.settle(key)
    pods = cluster.server.all("Pod")
    assert len(pods) == 1 + workers
    plans = []

    def change():
        cluster.server.patch(address(pods[-1]), UNREADY)
        plans.append(cluster.reconcile(key))

    cost = lines_run(change)
    assert workers - 1 in [write.body["status"].get("readyWorkerReplicas") for write in plans[0].writes]
    return cost


@pytest.mark.parametrize(
    ("make", "plugin", "hosts"),
    [
        (ray_cluster, "default", 1),
        (ray_cluster, "default", 4),
        *((ray_job, plugin, 1) for plugin in ("volcano", "yunikorn", "scheduler-plugins", "kai")),
    ],
)
def test_one_pods_change_costs_the_same_among_5000_pods_as_among_20(make, plugin, hosts):
    # A walk would run at least one line for each pod. The slack is for caches that only the first run fills.
    assert cost_of_one_change(make, plugin, hosts, 5000) < cost_of_one_change(make, plugin, hosts, 20) + 500


@pytest.mark.parametrize(("make", "plugin"), [(ray_cluster, "volcano"), (ray_job, "kai")])
def test_it_still_does_for_an_elastic_gang(make, plugin):
    assert cost_of_one_change(make, plugin, 4, 5000, True) < cost_of_one_change(make, plugin, 4, 48, True) + 500


class HalfOfTheWorkers:
    @hookimpl
    def declare(self):
        return Declaration(name="half", api=1, role="admission")

    @hookimpl
    def on_submission(self, workload):
        return Decision(limits={"headgroup": 1, "workers": workload.pod_sets[1].count // 2})

    @hookimpl
    def explain_wait(self):
        return Wait(message="no quota", refused=["workers"])


def cost_among_gated_workers(workers):
    cluster = OfflineCluster(Config(), Plugins.of(Plugin(HalfOfTheWorkers())))
    workload = ray_cluster(groups=[group(replicas=workers // 4, maxReplicas=workers, numOfHosts=4)])
    make_elastic(workload)
    key = Key("RayCluster", "default", cluster.server.put(workload)["metadata"]["name"])
    cluster.settle(key)
    standins.start_pods(cluster.server)
    cluster.settle(key)
    pods = cluster.server.all("Pod")
    assert sum("schedulingGates" in pod["spec"] for pod in pods) == workers // 2

    def change():
        cluster.server.patch(address(pods[1]), UNREADY)
        cluster.reconcile(key)

    return lines_run(change)


def test_it_still_does_while_half_of_the_workers_are_gated():
    assert cost_among_gated_workers(5000) < cost_among_gated_workers(48) + 500
