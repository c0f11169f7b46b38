"""`rayop top` beside the figures of the real Volcano and the real Kueue."""

import json

import pytest

from rayop.kube.quantity import Resources
from support import dig, group, template, until
from support.plane.cluster import OTHER_RAY_CRDS
from support.queues import kueue_queue, volcano_queue
from support.reading import says

pytestmark = pytest.mark.slow
GPU = "nvidia.com/gpu"


def top(cluster, ns, *flags):
    result = cluster.run("rayop", "top", "-n", ns.name, *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def numbers(amounts):
    return {name: float(amount) for name, amount in Resources(amounts).items() if amount and name != "pods"}


def workers(count, **fields):
    return [group(replicas=count, template=template(gpus=1), **fields)]


def fill_the_queue(ns, **annotations):
    """Of 8 GPUs, a job holds 2, an autoscaling cluster grows from 1 to 4, and a job that wants 4 waits."""
    ns.job("train", "serve", groups=workers(2))
    ns.in_ray("train")
    ns.ray_cluster("notebook", groups=workers(1), enableInTreeAutoscaling=True, annotations=annotations)
    ns.ready("notebook", pods=2)
    grown = ns.get("RayCluster", "notebook")["spec"]["workerGroupSpecs"][0] | {"replicas": 4}
    ns.edit("RayCluster", "notebook", workerGroupSpecs=[grown])
    ns.ready("notebook", pods=5)


def check(cluster, ns, schedulers_use):
    until("the scheduler has counted every pod", lambda: schedulers_use().get(GPU) == 6)
    print(top(cluster, ns))
    report = json.loads(top(cluster, ns, "-o", "json"))
    (queue,) = [queue for queue in report["queues"] if queue["name"] == ns.name]
    rows = report["workloads"]
    held = sum((Resources(row["holds"]) for row in rows), Resources())
    assert numbers(queue["used"]) == numbers(held) == schedulers_use()
    assert [(row["name"], row["queue"], row["gpus"], row["position"]) for row in rows] == [
        ("notebook", ns.name, 4, None),
        ("train", ns.name, 2, None),
        ("sweep", ns.name, 0, 1),
    ]
    assert (queue["quota"][GPU], queue["waiting"][GPU], queue["waiters"]) == (8, 4, 1)
    assert ns.status("sweep").get("queue") == (None if OTHER_RAY_CRDS else next(iter(ns.labels.values())))


@pytest.mark.plane(real=["volcano"], flags=["--batch-scheduler=volcano"])
def test_the_figures_are_volcanos_own(cluster, ns):
    ns.node(cpu="64", gpus=16)
    ns.labels = volcano_queue(ns, cpu="32", gpus=8)
    fill_the_queue(ns)
    ns.job("sweep", groups=workers(4))
    says(ns, "Volcano", "sweep")
    check(cluster, ns, lambda: numbers(ns.status(ns.name, "Queue.scheduling.volcano.sh").get("allocated")))


@pytest.mark.plane(real=["kueue:external"], flags=["--admission=kueue"])
def test_the_figures_are_kueues_own(cluster, ns):
    def usage():
        resources = dig(ns.status(ns.name, "ClusterQueue"), "flavorsUsage.0.resources") or ()
        return numbers({resource["name"]: resource["total"] for resource in resources})

    ns.labels = kueue_queue(ns, cpu="32", gpus=8)
    fill_the_queue(ns, **{"kueue.x-k8s.io/elastic-job": "true"})
    ns.job("sweep", groups=workers(4))
    says(ns, "insufficient unused quota", "sweep")
    check(cluster, ns, usage)
    assert ns.status(ns.name, "ClusterQueue")["pendingWorkloads"] == 1
