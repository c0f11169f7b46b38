"""Each plugin's objects against the CRDs of its scheduler's older releases, with the real API server as the judge.

$RIG_SCHEDULER_CRDS names a folder that holds them as PLUGIN/RELEASE/*.yaml, such as `kueue/v0.14.8/workloads.yaml`.
No scheduler runs. YuniKorn is left out, since it has no CRD."""

import os
import re
from pathlib import Path

import pytest
import yaml

from rayop.testing import template
from support import GANG, cluster_spec, dig, group, never, until
from support.kueue import admitted

FOLDER = os.environ.get("RIG_SCHEDULER_CRDS")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.plane(crds=[], operator=False),
    pytest.mark.skipif(not FOLDER, reason="$RIG_SCHEDULER_CRDS does not name a folder of the schedulers' CRDs"),
]
KUEUE, KAI, VOLCANO = "kueue.x-k8s.io/", "kai.scheduler/", "volcano.sh/"


def releases(plugin):
    """Runs a test once for each release, with its CRDs installed and its number as `release`."""
    folders = sorted(Path(FOLDER).glob(f"{plugin}/*")) if FOLDER else []
    return pytest.mark.parametrize("release", folders, ids=[folder.name for folder in folders], indirect=True)


@pytest.fixture
def release(request, cluster):
    crds = [yaml.load(path.read_text(), yaml.CSafeLoader) for path in request.param.glob("*.yaml")]
    for crd in crds:  # no conversion webhook runs, so only the newest version is kept
        crd["spec"].pop("conversion", None)
        crd["spec"]["versions"] = [{**crd["spec"]["versions"][-1], "storage": True}]
    cluster.apply_crds(crds)
    yield tuple(map(int, re.findall(r"\d+", request.param.name)[:2]))
    cluster.stop_operators()
    cluster.kubectl("delete", "customresourcedefinitions", *(crd["metadata"]["name"] for crd in crds))


def versions(cluster, path):
    return [item["metadata"]["resourceVersion"] for item in cluster.request("GET", path)["items"]]


def comes_to_rest(cluster, path):
    """A field that the CRD prunes or defaults must not make the operator write again and again."""
    before = versions(cluster, path)
    assert before
    never("the operator keeps writing", lambda: versions(cluster, path) != before, seconds=2)


def runs_common_workloads(ns):
    ns.job("plain", "serve", groups=[group(), group("Empty", 0), group("resting", suspend=True)])
    ns.ray_cluster("wide", groups=[group(replicas=1, numOfHosts=2)], enableInTreeAutoscaling=True)
    ns.in_ray("plain")
    ns.ready("wide")


def warnings(ns, name):
    return " ".join(event.get("note") or event.get("message", "") for event in ns.events(name))


@releases("scheduler-plugins")
def test_coscheduling(cluster, ns, release):
    cluster.operator("--batch-scheduler=scheduler-plugins")
    ns.labels = GANG
    runs_common_workloads(ns)
    comes_to_rest(cluster, f"/apis/scheduling.x-k8s.io/v1alpha1/namespaces/{ns.name}/podgroups")


@releases("volcano")
def test_volcano(cluster, ns, release):
    queues = "/apis/scheduling.volcano.sh/v1beta1/queues"
    queue = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "default"}}
    cluster.request("POST", queues, queue)
    cluster.request("PATCH", f"{queues}/default/status", {"status": {"state": "Open"}})
    cluster.operator("--batch-scheduler=volcano")
    runs_common_workloads(ns)
    rack = {VOLCANO + "network-topology-mode": "hard", VOLCANO + "network-topology-highest-tier-allowed": "1"}
    ns.ray_cluster("soft", labels={VOLCANO + "network-topology-mode": "soft"})
    ns.ray_cluster("racks", groups=[group(replicas=1, numOfHosts=2, template=template(labels=rack))])
    ns.ready("soft")
    ns.ready("racks")
    if release < (1, 14):
        until("it is told that its topology has no effect", lambda: "1.14" in warnings(ns, "racks"))
    comes_to_rest(cluster, f"/apis/scheduling.volcano.sh/v1beta1/namespaces/{ns.name}/podgroups")


@releases("kai")
def test_kai(cluster, ns, release):
    cluster.operator("--batch-scheduler=kai-scheduler")
    runs_common_workloads(ns)
    rack = {KAI + "topology": "dc", KAI + "topology-required-placement": "rack"}
    segments = {KAI + "topology": "dc", KAI + "segment-size": "2", KAI + "segment-topology-required-placement": "rack"}
    ns.ray_cluster(
        "rich",
        groups=[group(template=template(annotations=rack))],
        labels={KAI + "preemptibility": "preemptible"},
        annotations={KAI + "preemption-delay": "90s"},
    )
    ns.ray_cluster("spare", groups=[group(minReplicas=0)], enableInTreeAutoscaling=True)
    ns.ray_cluster("segments", groups=[group(replicas=1, numOfHosts=2, template=template(annotations=segments))])
    ns.ready("rich")
    ns.ready("segments")
    if release < (0, 15):
        until("it is told of the release that it needs", lambda: "KAI 0.15" in warnings(ns, "spare"))
    else:
        ns.ready("spare")
    comes_to_rest(cluster, f"/apis/scheduling.run.ai/v2alpha2/namespaces/{ns.name}/podgroups")


@releases("kueue")
def test_kueue(cluster, ns, release):
    version = KUEUE + ("v1beta1" if release < (0, 15) else "v1beta2")
    workloads = f"/apis/{version}/namespaces/{ns.name}/workloads"

    def create(path, kind, name, **fields):
        cluster.request("POST", path, {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields})

    def pending():
        return [wl for wl in cluster.request("GET", workloads)["items"] if not dig(wl, "status.admission")]

    def admit():
        (wl,) = until("a Workload waits", pending)
        path = f"{workloads}/{wl['metadata']['name']}"
        cluster.request("PATCH", f"{path}/status", {"status": admitted(wl)})
        return path

    def holds(path, name):
        return any(
            c["type"] == name and c["status"] == "True" for c in dig(cluster.request("GET", path), "status.conditions")
        )

    create(f"/apis/{version}/namespaces/{ns.name}/localqueues", "LocalQueue", "q", spec={"clusterQueue": "all"})
    create(f"/apis/{version}/workloadpriorityclasses", "WorkloadPriorityClass", "high", value=7)
    cluster.operator("--admission=kueue")
    ns.job("unqueued")
    ns.reaches("Complete", "unqueued")

    ns.labels = {KUEUE + "queue-name": "q", KUEUE + "priority-class": "high", KUEUE + "max-exec-time-seconds": "600"}
    slices = template(annotations={KUEUE + "podset-slice-required-topology": "rack"})
    ns.job("racks", "serve", groups=[group(replicas=1, numOfHosts=2, template=slices)])
    spec = until("a Workload waits", pending)[0]["spec"]
    assert (spec["priority"], spec.get("priorityClassName") or spec["priorityClassRef"]["name"]) == (7, "high")
    assert spec["podSets"][1]["topologyRequest"]["podSetSliceSize"] == 2
    comes_to_rest(cluster, workloads)
    path = admit()
    run = ns.in_ray("racks")
    until("Kueue is told that it is up", lambda: holds(path, "PodsReady"))
    ns.finish(run)
    until("Kueue is told that it has ended", lambda: holds(path, "Finished"))

    growing = cluster_spec([group(replicas=2, minReplicas=1)], enableInTreeAutoscaling=True)
    ns.job("growing", "serve", rayClusterSpec=growing, annotations={KUEUE + "elastic-job": "true"})
    admit()
    admit()
    until("both workers run", lambda: len(ns.running("worker", of="growing")) == 2)
    until("the first slice is gone", lambda: len(versions(cluster, workloads)) == 2)

    ns.ray_cluster("many", groups=[group(f"g{number}", 1) for number in range(10)])
    if release < (0, 19):
        until("the limit is named", lambda: "must have at most" in str(ns.status("many", "RayCluster")))
    else:
        until("a Workload waits", pending)
