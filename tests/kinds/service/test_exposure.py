"""No Service of a RayService is open to anyone whom the Service that its owner described keeps out."""

import pytest

from rayop.kube.kinds import dig
from simulation.shop import Shop, elastic, incremental

INTERNAL = {"networking.gke.io/load-balancer-type": "Internal"}
RANGES = ["10.0.0.0/8"]
PRIVATE = {"metadata": {"annotations": INTERNAL}, "spec": {"loadBalancerSourceRanges": RANGES}}


def exposure(head, **fields):
    """The type, annotations and source ranges of each Service, with C for the cluster's name."""
    cluster = elastic()
    cluster["headGroupSpec"] |= head
    shop = Shop(upgradeStrategy=incremental(), rayClusterConfig=cluster, **fields).opens()
    return {
        each["metadata"]["name"].replace(shop.active, "C"): (
            each["spec"]["type"],
            {key: text for key, text in dig(each, "metadata.annotations", {}).items() if key != "rayop.io/applied"},
            each["spec"].get("loadBalancerSourceRanges"),
        )
        for each in shop.server.all("Service")
    }


@pytest.mark.parametrize("serve_service", [None, {"metadata": {"labels": {"team": "a"}}}])
def test_every_service_that_takes_the_heads_type_takes_its_restrictions(serve_service):
    found = exposure({"serviceType": "LoadBalancer", "headService": PRIVATE}, serveService=serve_service)

    names = ("C-head-svc", "shop-head-svc", "shop-serve-svc", "C-serve-svc")
    assert found == dict.fromkeys(names, ("LoadBalancer", INTERNAL, RANGES))


@pytest.mark.parametrize(
    ("described", "expected"),
    [
        ({"spec": {"type": "ClusterIP"}}, ("ClusterIP", {}, None)),
        (PRIVATE, ("LoadBalancer", INTERNAL, RANGES)),
        (PRIVATE | {"spec": PRIVATE["spec"] | {"type": "LoadBalancer"}}, ("LoadBalancer", INTERNAL, RANGES)),
    ],
)
def test_a_clusters_serve_service_is_as_private_as_the_described_one(described, expected):
    found = exposure({"serviceType": "LoadBalancer"}, serveService=described)

    assert found["shop-serve-svc"] == found["C-serve-svc"] == expected


def test_a_serve_service_with_a_type_of_its_own_is_as_described_and_opens_no_other():
    head = {"headService": PRIVATE | {"spec": PRIVATE["spec"] | {"type": "LoadBalancer"}}}

    found = exposure(head, serveService={"spec": {"type": "LoadBalancer"}})

    assert (found["shop-serve-svc"], found["C-serve-svc"]) == (("LoadBalancer", {}, None), ("ClusterIP", {}, None))
