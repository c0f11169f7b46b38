"""`rayop doctor`, on an installation made by `rayop manifests` and then broken in each way that it checks."""

import json
import time

import pytest

from rayop.config.settings import Config
from rayop.deploy.manifests import Install, objects
from rayop.kube.clock import timestamp
from rayop.plugin.registry import activate
from support import template, until

pytestmark = pytest.mark.plane(operator=False, private=True, crds=["volcano"])
GROUP = "PodGroup.scheduling.volcano.sh"


def lease(name, holder):
    renewed = timestamp(time.time()).replace("Z", ".000000Z")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 600, "renewTime": renewed}
    return {"kind": "Lease", "metadata": {"name": name}, "spec": spec}


def test_it_passes_a_sound_installation_and_names_each_fault(cluster, ns):
    def doctor(*flags):
        result = cluster.run("rayop", "doctor", "-ojson", *flags)
        items = json.loads(result.stdout or pytest.fail(result.stderr))["items"]
        return result.returncode, [f"{each['level']}: {each['about']}: {each['text']}" for each in items]

    def has(lines, *wanted):
        for words in wanted:
            assert any(line.startswith(words) for line in lines), (words, lines)

    config = Config(batchScheduler="volcano")
    ns.create_all(objects(config, activate(config), Install(image="rayop", namespace=ns.name)))
    counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 1)
    ns.patch("Deployment", "rayop/status", {"status": counts})
    operator = cluster.operator("--batch-scheduler=volcano", f"--leader-election-namespace={ns.name}", elect=True)
    ns.create({"kind": "Pod", "metadata": {"name": "volcano-scheduler-1"}, **template()})
    ns.job("done", "serve", mode="HTTPMode")
    ns.in_ray("done")
    code, lines = doctor()
    assert (code, {line.partition(":")[0] for line in lines}) == (0, {"ok"}), lines
    has(lines, f"ok: config: ConfigMap {ns.name}/rayop-config enables volcano", "ok: operator: rayop holds Lease")

    operator.kill()
    ns.patch("Lease", "ray-operator-leader", {"spec": {"leaseDurationSeconds": 600}})
    ns.patch("RayJob", "done/status", {"status": {"jobDeploymentStatus": "Complete"}})
    for pod in ns.all("Pod"):
        ns.patch("Pod", pod["metadata"]["name"], {"metadata": {"finalizers": None}})
        ns.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
    until("the pods are gone", lambda: not ns.all("Pod"))
    rules = [rule for rule in ns.read("ClusterRole", f"rayop:{ns.name}")["rules"] if "secrets" not in rule["resources"]]
    ns.patch("ClusterRole", f"rayop:{ns.name}", {"rules": rules})
    kuberays = {"name": "s", "finalizers": ["ray.io/rayservice-finalizer"]}
    ns.create({"kind": "RayService", "metadata": kuberays})
    ns.delete("CustomResourceDefinition", "raycronjobs.ray.io")
    until("it is no longer served", lambda: cluster.run("kubectl", "get", "raycronjobs").returncode, every=0.2)
    code, lines = doctor("--admission=kueue")
    assert code == 1
    has(
        lines,
        "warning: CRDs: raycronjobs.ray.io is not installed",
        f"error: permissions: ServiceAccount {ns.name}/rayop may not get, create secrets",
        "error: plugin kueue: the cluster does not serve workloads.kueue.x-k8s.io",
        "error: plugin volcano: no running pod and no held Lease has volcano in its name",
        f"warning: RayServices: rayop has not taken RayService {ns.name}/s over from KubeRay",
        f"warning: idle gangs: PodGroup {ns.name}/ray-done-pg may hold quota, and has no pods: RayJob done is Complete",
    )

    cluster.namespace("kuberay").create(lease("ray-operator-leader", "kuberay-operator-abc_123"))
    cluster.namespace("taken").create(lease("rayop-namespace", "theirs/rayop-1"))
    ns.patch("Deployment", "rayop/status", {"status": {"availableReplicas": 0}})
    ns.edit(GROUP, "ray-done-pg", minMember=0, minResources=None)
    has(
        doctor()[1],
        f"warning: second operator: rayop (Lease {ns.name}/ray-operator-leader) and KubeRay (Lease kuberay/",
        f"error: operator: Deployment {ns.name}/rayop has no available pod",
        f"note: RayServices: KubeRay serves RayService {ns.name}/s",
        "warning: namespaces: rayop stands by in taken, for the rayop whose leader holds Lease theirs/rayop-1",
        "ok: idle gangs",
    )
