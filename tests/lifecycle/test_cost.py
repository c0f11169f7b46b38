"""What one pod's change costs, counted in lines of Python run, so that no clock is involved."""

import sys

import pytest

from rayop.config.settings import Config
from rayop.kube.kinds import Key
from rayop.offline import OfflineCluster, address
from rayop.scheduling.registry import activate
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


def cost_of_one_change(make, plugin, hosts, workers):
    config = Config.model_validate({"batchScheduler": plugin})
    cluster = OfflineCluster(config, activate(config))
    workload = make(groups=[group(replicas=workers // hosts, maxReplicas=workers, numOfHosts=hosts)], labels=GANG)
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
