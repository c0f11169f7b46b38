"""Segments and refused growth under the real KAI. Each worker asks for 1 CPU."""

from collections import defaultdict

import pytest

from support import group, never, template, until
from support.reading import bound, says

pytestmark = [pytest.mark.slow, pytest.mark.plane(real=["kai"], flags=["--batch-scheduler=kai-scheduler"])]
RACK, INDEX = "example.com/rack", "ray.io/worker-group-replica-index"


def add_racks(ns, **sizes):
    """Returns the rack of each node. A node holds one worker, and is too small for a head."""
    nodes = [(ns.node(cpu="1", labels={RACK: rack}), rack) for rack, size in sizes.items() for _ in range(size)]
    return {node["metadata"]["name"]: rack for node, rack in nodes}


def add_topology(ns):
    levels = [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]
    ns.create({"kind": "Topology.kai.scheduler", "metadata": {"name": ns.name}, "spec": {"levels": levels}})


def head_apart(ns):
    ns.node(cpu="2", labels={"head": ns.name}, memory="3Gi")
    return {"template": template(memory="2560Mi", nodeSelector={"head": ns.name})}


@pytest.mark.parametrize(("replicas", "hosts"), [(3, 2), (6, 1)])
def test_each_segment_lies_in_one_rack_and_the_gang_waits_until_all_do(ns, replicas, hosts):
    add_topology(ns)
    racks = add_racks(ns, a=3, b=3)
    annotations = {
        "kai.scheduler/topology": ns.name,
        "kai.scheduler/segment-size": "2",
        "kai.scheduler/segment-topology-required-placement": RACK,
    }
    workers = group(
        replicas=replicas, numOfHosts=hosts, template={"metadata": {"annotations": annotations}, **template()}
    )
    ns.ray_cluster(groups=[workers], head=head_apart(ns))
    says(ns, "waiting in KAI queue", "c")
    never("part of the gang is placed", lambda: bound(ns.pods()), seconds=3)
    racks |= add_racks(ns, c=2)
    ns.ready(pods=7)
    by_segment = defaultdict(set)
    for pod in ns.pods("worker"):
        by_segment[int(pod["metadata"]["labels"][INDEX]) * hosts // 2].add(racks[pod["spec"]["nodeName"]])
    assert sorted(map(sorted, by_segment.values())) == [["a"], ["b"], ["c"]]


def test_growth_falls_back_at_the_queues_limit_and_its_spare_segments_do_not_make_the_gang_stale(ns):
    for rack in "ab":  # with one node in the topology, KAI finds no room in its rack
        ns.node(labels={RACK: rack})
    add_topology(ns)
    free = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    resources = {"cpu": {**free, "quota": 6500, "limit": 6500}, "gpu": free, "memory": free}
    spec = {"parentQueue": "default-parent-queue", "resources": resources}
    ns.create({"kind": "Queue.scheduling.run.ai", "metadata": {"name": ns.name}, "spec": spec})
    ns.labels = {"kai.scheduler/queue": ns.name}
    segments = {"kai.scheduler/topology": ns.name, "kai.scheduler/segment-topology-required-placement": RACK}
    racked = {"metadata": {"annotations": segments}, **template()}
    groups = [group("wide", 1, numOfHosts=2, template=racked), group("other", 0)]
    ns.ray_cluster(
        groups=groups,
        enableInTreeAutoscaling=True,
        annotations={"rayop.io/fall-back-after-seconds": "5", "kai.scheduler/staleness-grace-period": "3s"},
    )
    ns.ready(pods=3)
    ns.patch("RayCluster", "c", [{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 4}])
    says(ns, "OverLimit", "c")
    until("the group is capped", lambda: ns.get("RayCluster", "c")["spec"]["workerGroupSpecs"][0]["maxReplicas"] == 2)
    never("a pod is evicted", lambda: len(ns.pods(ever=True)) != 9, seconds=8)
    assert len(bound(ns.pods("worker"))) == 5
