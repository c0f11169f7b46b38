"""RayServices and the real KubeRay: taking over, handing back, and running beside it. No cluster may be replaced."""

import shutil

import pytest

from support import cluster_spec, dig, group, never, ray_service, serve_config, template, until
from support.reading import uids

pytestmark = [
    pytest.mark.slow,
    pytest.mark.plane(operator=False),
    pytest.mark.skipif(not shutil.which("kuberay-operator"), reason="kuberay-operator is not on PATH"),
]
LARGER = cluster_spec([group(template=template(cpu="1500m"))])


def role(ns, name, part="active"):
    return dig(ns.status(name, "RayService"), f"{part}ServiceStatus.rayClusterName")


def version_on(ns, cluster):
    config = cluster in ns.ray.heads and ns.ray.heads[cluster].serve.config
    return config and config["applications"][0]["args"]["version"]


def addresses(ns):
    services = (
        service for service in ns.all("Service") if "ray.io/originated-from-crd" in service["metadata"]["labels"]
    )
    return {service["metadata"]["name"]: service["metadata"]["uid"] for service in services}


def is_ours(ns, name):
    cluster = ns.get("RayCluster", role(ns, name))
    has_record = "rayop.io/service" in dig(cluster, "metadata.annotations", {})
    return has_record and not ns.get("RayService", name)["metadata"].get("finalizers")


@pytest.mark.parametrize("first", ["kuberay-operator", None], ids=["takeover", "the way back"])
def test_the_other_operator_keeps_a_steady_service_and_finishes_an_upgrade(cluster, ns, first):
    operator = cluster.operator(command=first)
    ns.create_all(ray_service(name, rayClusterDeletionDelaySeconds=1) for name in ("steady", "moving"))
    until("both serve", lambda: role(ns, "steady") and role(ns, "moving") and len(addresses(ns)) == 4)
    serving = {role(ns, "steady"), role(ns, "moving")}
    ns.ray.deploys = serving.__contains__
    ns.edit("RayService", "moving", rayClusterConfig=LARGER, serveConfigV2=serve_config("two"))
    pending = until("a second cluster", lambda: role(ns, "moving", "pending"))
    until("it has its pods and its config", lambda: len(ns.running()) == 9 and version_on(ns, pending))
    pods, services, old = uids(ns.pods()), addresses(ns), role(ns, "moving")

    operator.kill()
    cluster.operator(command=None if first else "kuberay-operator")
    never("a pod came or went", lambda: uids(ns.pods()) ^ pods, 12)
    assert version_on(ns, old) == "one"
    ns.ray.deploys = bool
    ns.edit("RayService", "steady", serveConfigV2=serve_config("two"))

    until("the upgrade ends", lambda: role(ns, "moving") == pending and not ns.get("RayCluster", old))
    until("the edit is applied", lambda: version_on(ns, role(ns, "steady")) == "two")
    assert (len(ns.ever("RayCluster")), uids(ns.pods(ever=True)), addresses(ns)) == (3, pods, services)


def test_a_service_that_a_running_kuberay_watches_is_left_to_it_until_it_stops(cluster, ns):
    theirs = cluster.operator(command="kuberay-operator")
    ns.create(ray_service())
    active = until("it serves", lambda: role(ns, "s"))

    cluster.operator()
    until("rayop has tried", lambda: "rayop.io/takeover" in dig(ns.get("RayService", "s"), "metadata.annotations", {}))
    never("rayop took it", lambda: is_ours(ns, "s"), 15)
    conditions = {c["type"] for _, service in ns.history("RayService") for c in dig(service, "status.conditions", ())}
    assert conditions == {"Ready", "UpgradeInProgress"}

    theirs.kill()
    until("rayop has taken it", lambda: is_ours(ns, "s"), 80)
    assert role(ns, "s") == active and len(ns.ever("RayCluster")) == 1
