"""A running cluster that the first release made keeps its pods and its gang.

Each file holds what that release's Harness stored for one cluster. Its templates ask for a topology and for a group's
own priority, both of which that release ignored."""

import json
from pathlib import Path

import pytest

from rayop.config.settings import Config
from rayop.kube.kinds import Key, dig
from rayop.offline import OfflineCluster, address
from rayop.plugin.registry import activate

CLUSTER = Key("RayCluster", "default", "cluster")
JOINS_A_GANG = ("scheduling.k8s.io/group-name", "pod-group-name", "kai.scheduler/subgroup-name")


def upgraded(plugin):
    config = Config.model_validate({"batchScheduler": plugin})
    operator = OfflineCluster(config, activate(config))
    for line in Path(__file__).with_name(f"gang-{plugin}.jsonl").read_text().splitlines():
        operator.server.put(json.loads(line))
    before = {kind: operator.server.all(kind) for kind in ("Pod", "PodGroup")}
    operator.settle(CLUSTER)
    return operator, before


def membership(pod):
    pairs = pod["metadata"]["labels"] | pod["metadata"]["annotations"]
    return [pairs.get(key) for key in JOINS_A_GANG], pod["spec"].get("priorityClassName")


@pytest.mark.parametrize("plugin", ["volcano", "kai"])
def test_no_pod_is_touched_and_the_gang_asks_for_what_it_did(plugin):
    operator, before = upgraded(plugin)
    assert operator.server.all("Pod") == before["Pod"]
    [old], [new] = before["PodGroup"], operator.server.all("PodGroup")
    assert (new["metadata"]["uid"], new["spec"]) == (old["metadata"]["uid"], old["spec"])
    assert dig(operator.server.all("RayCluster")[0], "status.state") == "ready"
    warnings = " ".join(event.message for event in operator.events)
    assert "next attempt" in warnings and "made as part of the gang" in warnings


@pytest.mark.parametrize("plugin", ["volcano", "kai"])
def test_an_added_worker_joins_the_gang_as_its_fellows_did(plugin):
    operator, before = upgraded(plugin)
    [cluster] = operator.server.all("RayCluster")
    groups = [group | {"replicas": 2} for group in cluster["spec"]["workerGroupSpecs"]]
    operator.server.patch(address(cluster), {"spec": {"workerGroupSpecs": groups}})
    operator.settle(CLUSTER)
    old = {pod["metadata"]["labels"]["ray.io/group"]: membership(pod) for pod in before["Pod"]}
    pods = operator.server.all("Pod")
    assert len(pods) == 1 + 2 * (1 + 2 + 1)
    assert all(membership(pod) == old[pod["metadata"]["labels"]["ray.io/group"]] for pod in pods)
