"""Specs that are too large, or that point at other people's things, on the real API server."""

import resource

import pytest

from faults.life import POD_GROUP, VOLCANO, says, small_job, unharmed
from fuzz.test_parsers import bomb
from support import dig, group, ray_cluster, ray_job, template, until

pytestmark = pytest.mark.plane(operator=False)
MOST = 2**31 - 1
CAP = 512 * 2**20


def test_absurd_specs_are_refused_under_a_memory_cap_and_delay_no_other(cluster, ns):
    operator = cluster.operator(VOLCANO)
    resource.prlimit(operator.pid, resource.RLIMIT_DATA, (CAP, CAP))
    huge = {"replicas": MOST, "minReplicas": 0, "maxReplicas": MOST}
    many = [group(f"g{n}", 1) for n in range(501)]
    refusals = [
        (ray_cluster("replicas", groups=[group(**huge)]), "limit of 50000"),
        (ray_cluster("hosts", groups=[group(**huge, numOfHosts=MOST)]), "limit of 50000"),
        (ray_cluster("sum", groups=[group(f"g{n}", 10_000) for n in range(6)]), "limit of 50000"),
        (ray_cluster("groups", groups=many), "limit of 500"),
        (ray_job("replicas", groups=[group(**huge)]), "limit of 50000"),
        (ray_job("bomb", runtimeEnvYAML=bomb()), "runtimeEnvYAML"),
        (ray_job("deep", runtimeEnvYAML="a: " + "[" * 200_000), "runtimeEnvYAML"),
        (ray_job("long", runtimeEnvYAML="a: " + "x" * 1_000_000), "runtimeEnvYAML"),
    ]
    ns.create_all(obj for obj, _ in refusals)
    ns.create(small_job())

    ns.reaches("Complete")
    for obj, words in refusals:
        says(ns, words, name=obj["metadata"]["name"], kind=obj["kind"])
    assert (len(ns.pods(ever=True)), len(ns.ever(POD_GROUP))) == (2, 1)

    ns.ray_cluster("grown", groups=[group(replicas=1, maxReplicas=MOST)])
    ns.ready("grown", pods=2)
    ns.edit("RayCluster", "grown", workerGroupSpecs=[group(**huge)])
    says(ns, "limit of 50000", name="grown", kind="RayCluster")
    assert len(ns.running(of="grown")) == len(ns.pods(of="grown", ever=True)) == 2
    unharmed(operator)


def test_no_spec_reaches_another_namespace_or_deletes_a_strangers_object(cluster, proxy, ns, spaces):
    operator, other = cluster.operator(VOLCANO, proxy=proxy), spaces()
    labels = {"ray.io/cluster": "c", "ray.io/node-type": "worker", "ray.io/group": "workers"}
    for each in (ns, other):
        each.create({"kind": "Pod", "metadata": {"name": "stranger", "labels": labels}, **template()})
    abroad = {"metadata": {"namespace": other.name}}
    targets = {"workersToDelete": ["stranger", f"../../{other.name}/pods/stranger"]}
    workers = group(replicas=1, scaleStrategy=targets, template=template() | abroad)
    ns.ray_cluster(groups=[workers], head={"headService": abroad, "template": template() | abroad})
    until("it is ready", lambda: ns.status("c", "RayCluster").get("state") == "ready")
    ns.job("guest", mode="HTTPMode", clusterSelector={"ray.io/cluster": "c"})
    ns.job("astray", clusterSelector={"ray.io/cluster": f"../../{other.name}/rayclusters/c"})
    ns.reaches("Complete", "guest")
    says(ns, "does not exist", name="astray")
    for name in ("guest", "astray"):
        ns.delete("RayJob", name)
    until("the jobs are gone", lambda: not ns.all("RayJob"))
    assert not dig(ns.read("RayCluster", "c"), "metadata.deletionTimestamp")
    ns.edit("RayCluster", "c", suspend=True)
    until("it is suspended", lambda: ns.status("c", "RayCluster").get("state") == "suspended")

    assert not proxy.seen(namespace=other.name) and not proxy.seen(name="stranger")
    for each in (ns, other):
        assert [pod["metadata"]["name"] for pod in each.list("Pod")] == ["stranger"]
    unharmed(operator)
