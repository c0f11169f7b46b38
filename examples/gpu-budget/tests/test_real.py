"""The budget under the real operator and control plane: through crashes, and beside real Kueue and Volcano."""

import json
from collections import Counter
from pathlib import Path

import pytest

from support import dig, group, template, until
from support.installing import as_installed
from support.queues import KUEUE_WORKLOAD, VOLCANO_GROUP, kueue_queue
from support.reading import says

pytestmark = pytest.mark.slow
BUDGET = Path(__file__).parents[1] / "rayop_gpu_budget"
EDIT_PLUGIN = """
from rayop import Declaration, PodEdit, hookimpl

@hookimpl
def declare():
    return Declaration(name="pool", api=1, role="edit")

@hookimpl
def add_metadata_to_pod():
    return PodEdit(labels={"cost-centre": "42"}, node_selector={"pool": "cheap"})
"""


def start(cluster, folder, budgets, *flags, **options):
    (folder / "pool_plugin.py").write_text(EDIT_PLUGIN)
    env = as_installed(folder, "gpu-budget", BUDGET) | as_installed(folder, "pool", folder / "pool_plugin.py")
    config = {"plugins": {"gpu-budget": {"teamLabel": "team", "budgets": budgets}}}
    (folder / "config.yaml").write_text(json.dumps(config))
    return cluster.operator(f"--config={folder}/config.yaml", *flags, env=env, **options)


def gpu_workers(count):
    return [group(replicas=count, template=template(gpus=1))]


def most_gpus_at_once(ns, team_of_cluster):
    """By team, from every event that any pod has had."""
    in_use, most = Counter(), Counter()
    for happening, pod in ns.history("Pod"):
        if dig(pod, "metadata.labels", {}).get("ray.io/node-type") == "worker":
            team = team_of_cluster[pod["metadata"]["labels"]["ray.io/cluster"]]
            in_use[team] += {"ADDED": 1, "DELETED": -1}.get(happening, 0)
            most[team] = max(most[team], in_use[team])
    return most


@pytest.mark.plane(operator=False)
def test_a_burst_and_five_kills_exceed_no_budget_and_keep_the_order(cluster, ns, proxy, tmp_path):
    budgets = {"vision": 4, "speech": 6}
    ns.create({"kind": "PriorityClass", "metadata": {"name": ns.name}, "value": 10})
    teams = {f"j{number}": "vision" if number % 2 else "speech" for number in range(50)}
    urgent = ("j31", "j40", "j47")
    for number, (name, team) in enumerate(teams.items()):
        labels = {"team": team} | ({"ray.io/priority-class-name": ns.name} if name in urgent else {})
        mode = "K8sJobMode" if number % 5 == 0 else "HTTPMode"
        ns.job(name, mode=mode, groups=gpu_workers(1 + number % 3), labels=labels)

    operator = start(cluster, tmp_path, budgets, "--admission=gpu-budget", proxy=proxy, wait=False)
    for writes in (7, 53, 61, 79, 97):
        proxy.after_write(writes, operator.kill, namespace=ns.name)
        until("it is killed", lambda: operator.exit_code, 120)
        operator.start(wait=False)
    for name in teams:
        ns.reaches("Complete", name, seconds=180)

    clusters = {
        dig(each, "metadata.name"): dig(each, "metadata.ownerReferences.0.name") for each in ns.ever("RayCluster")
    }
    assert sorted(clusters.values()) == sorted(teams)
    most = most_gpus_at_once(ns, {name: teams[job] for name, job in clusters.items()})
    assert all(3 <= most[team] <= budget for team, budget in budgets.items()), most  # the largest job has 3
    records = ((job["metadata"]["name"], dig(job, "metadata.annotations", {})) for _, job in ns.history("RayJob"))
    granted = list(dict.fromkeys(name for name, notes in records if "grants" in notes.get("rayop.io/attempt", "")))
    for team in budgets:
        in_order = sorted((name for name in teams if teams[name] == team), key=lambda name: name not in urgent)
        assert [name for name in granted if teams[name] == team] == in_order


@pytest.mark.plane(operator=False, real=["kueue:external", "volcano"])
def test_a_job_passes_an_edit_the_budget_kueue_and_volcano_and_each_says_when_it_holds(cluster, ns, tmp_path):
    flags = ("--edit=pool", "--admission=gpu-budget", "--admission=kueue", "--batch-scheduler=volcano")
    start(cluster, tmp_path, {"vision": 2}, *flags)
    ns.node(gpus=8)  # outside the pool that the edit plugin selects
    queued = kueue_queue(ns, gpus=2)
    ns.job("has-gpus", "serve", groups=gpu_workers(2), labels={"team": "vision"})
    says(ns, "Volcano cannot place the gang", "has-gpus")
    ns.job("has-quota", "serve", labels=queued)
    says(ns, "Volcano cannot place the gang", "has-quota")

    ns.job(groups=gpu_workers(2), labels={"team": "vision", **queued})
    assert says(ns, "next in line").startswith("gpu-budget: ")
    assert len(ns.ever(KUEUE_WORKLOAD)) == 1

    ns.delete("RayJob", "has-gpus")
    assert says(ns, "insufficient unused quota").startswith("kueue: ")
    assert len(ns.ever(VOLCANO_GROUP)) == 2

    ns.delete("RayJob", "has-quota")
    says(ns, "Volcano cannot place the gang")
    (workload,) = (each for each in ns.all(KUEUE_WORKLOAD) if dig(each, "metadata.ownerReferences.0.name") == "j")
    assert {dig(each, "template.spec.nodeSelector.pool") for each in workload["spec"]["podSets"]} == {"cheap"}

    node = ns.node(gpus=2, labels={"pool": "cheap"})["metadata"]["name"]
    ns.reaches("Complete")
    pods = [*ns.pods(of="j", ever=True), *ns.submitters(ever=True)]
    placed = [
        (pod["metadata"]["labels"]["cost-centre"], pod["spec"]["schedulerName"], pod["spec"]["nodeName"])
        for pod in pods
    ]
    assert placed == [("42", "volcano", node)] * 4
