"""Each release's own operator starts workloads, and today's takes over from it without restarting a pod."""

import json
import os
import shlex
import sys

import pytest

from support import cluster_spec, dig, group, never, ray_service, serve_config, template, until
from support.queues import VOLCANO_GROUP
from support.reading import condition, uids
from support.releases import RELEASES, extract_release, is_in_history

pytestmark = [pytest.mark.slow, pytest.mark.plane(operator=False)]
WITHOUT_SERVICES = "b8b25b5"
MODES = ("K8sJobMode", "HTTPMode", "SidecarMode")
PODS = 4
"""Of each cluster: a head, a worker, and a replica of two hosts."""


def groups(workers=1, cpu="1"):
    gpus = template(cpu, gpus=1, terminationGracePeriodSeconds=45)
    gpus["spec"]["containers"][0]["env"] = [{"name": "DATA", "value": "s3://bucket"}]
    return [group("plain", workers), group("wide", 1, numOfHosts=2, template=gpus, rayStartParams={"num-cpus": "1"})]


def start_release(cluster, release, folder, flags):
    if not is_in_history(release):
        pytest.skip(f"commit {release} is not in this checkout's history: fetch all of it")
    extract_release(folder, release)
    env = {"PYTHONPATH": os.pathsep.join(map(str, [folder / "core", *folder.glob("plugins/*")]))}
    where = "import rayop, rayop_volcano; print(rayop.__file__, rayop_volcano.__file__)"
    assert cluster.run(sys.executable, "-c", where, env=env).stdout.count(str(folder)) == 2
    return cluster.operator(*flags, command=shlex.join([sys.executable, "-m", "rayop", "run"]), env=env)


def serving(ns):
    service = ns.get("RayService", "s")
    return condition(service, "Ready") and dig(service, "status.activeServiceStatus.rayClusterName")


def staying(ns):
    return uids(pod for pod in ns.all("Pod") if "deletionTimestamp" not in pod["metadata"])


@pytest.mark.parametrize("scheduler", ["default", "volcano"])
@pytest.mark.parametrize("release", RELEASES)
def test_an_upgrade_restarts_no_pod(cluster, ns, tmp_path, release, scheduler):
    # The key that signs records lives beside the Lease, and no other case's may be found there.
    flags = [f"--leader-election-namespace={ns.name}", f"--batch-scheduler={scheduler}"]
    old = start_release(cluster, release, tmp_path, flags)
    for mode in MODES:
        ns.job(mode.lower(), "serve", mode=mode, groups=groups())
    recreated = {"groups": groups(), "upgradeStrategy": {"type": "Recreate"}}
    ns.ray_cluster("c", **recreated)
    ns.ray_cluster("autoscaled", **recreated, enableInTreeAutoscaling=True)
    if has_service := release != WITHOUT_SERVICES:
        ns.create(ray_service(rayClusterConfig=cluster_spec(groups())))
        active = until("the service is ready", lambda: serving(ns))
    runs = {mode.lower(): ns.in_ray(mode.lower()) for mode in MODES}
    count = len(MODES) + 2 + has_service
    until("all pods run", lambda: len(ns.running()) == PODS * count and ns.submitters())
    pods, gangs = staying(ns), uids(ns.all(VOLCANO_GROUP))
    assert len(gangs) == (count if scheduler == "volcano" else 0)

    assert old.terminate() == 0
    cluster.operator(*flags)

    # Each workload gets work to do, so that a quiet operator cannot pass.
    heads = [each for each in ns.all("Service") if each["metadata"]["name"].endswith("-head-svc")]
    assert len(heads) >= count
    services = len(ns.ever("Service"))
    for service in heads:
        ns.delete("Service", service["metadata"]["name"])
    until("the Services are back", lambda: len(ns.ever("Service")) == services + len(heads))
    if has_service:
        ns.edit("RayService", "s", serveConfigV2=serve_config("two"))
        until("Serve has the edit", lambda: '"two"' in json.dumps(ns.ray.heads[active].serve.config))
    never("a pod came or went", lambda: staying(ns) ^ pods, 5)
    assert (uids(ns.ever("Pod")), uids(ns.ever(VOLCANO_GROUP)), len(ns.ever("RayCluster"))) == (pods, gangs, count)
    assert not has_service or serving(ns) == active

    ns.edit("RayCluster", "c", workerGroupSpecs=groups(workers=2))
    ns.ready("c", PODS + 1)
    assert pods < staying(ns), "scaling restarted a pod"
    before = uids(ns.pods(of="c"))
    ns.edit("RayCluster", "c", workerGroupSpecs=groups(workers=2, cpu="2"))
    until("an edit still recreates the cluster", lambda: not before & uids(ns.pods()))
    for name, run in runs.items():
        ns.finish(run)
        assert ns.reaches("Complete", name)["failed"] == 0
    assert len(ns.ray.runs) == len(MODES)
