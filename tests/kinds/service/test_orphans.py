"""A service that is made again after an orphaning deletion, or restored from a backup, takes back what it left."""

import copy

import pytest

from rayop.kube.kinds import controller
from rayop.offline import address
from simulation.shop import NEW, OLD, Shop, config, elastic, incremental, ray_service


def made_again(shop, **spec):
    """Nothing has the old service as its owner any more, and the new one has no status."""
    manifest = ray_service(**shop.obj["spec"] | spec)
    for obj in list(shop.server.objects.values()):
        if controller(obj).get("kind") == "RayService":
            shop.server.patch(address(obj), {"metadata": {"ownerReferences": None}})
    shop.server.delete(shop.address)
    shop.server.put(manifest)


def uids(shop, *kinds):
    return {obj["metadata"]["uid"] for kind in kinds for obj in shop.server.all(kind)}


@pytest.mark.parametrize("spec", [{}, {"upgradeStrategy": incremental(), "rayClusterConfig": elastic()}])
def test_it_serves_on_from_the_same_pods_and_addresses_and_takes_them_along_when_it_goes(spec):
    shop, kinds = Shop(**spec).opens(), ("Pod", "RayCluster", "Service", "Gateway", "HTTPRoute")
    before = uids(shop, *kinds)

    made_again(shop)
    shop.run(30)

    assert shop.has("Ready") and not shop.has("Waiting")
    assert (uids(shop, *kinds), shop.heard) == (before, {(OLD, "one")})
    shop.server.delete(shop.address)
    shop.run(10)
    assert not uids(shop, *kinds)


def test_an_upgrade_goes_on_with_the_cluster_that_it_had():
    shop = Shop().opens()
    shop.begins_upgrade()
    roles = shop.active, shop.pending

    made_again(shop)
    shop.run(10)
    assert (shop.active, shop.pending) == roles

    shop.serve.held.clear()
    shop.settles(NEW)
    assert shop.active == roles[1] and None not in shop.heard


@pytest.mark.parametrize("made_by_kuberay", [False, True])
def test_made_again_with_another_image_it_is_upgraded_and_drops_no_request(made_by_kuberay):
    shop = Shop().opens()
    cluster = address(shop.clusters()[shop.active])

    made_again(shop, rayClusterConfig=config(NEW))
    if made_by_kuberay:
        shop.server.patch(cluster, {"metadata": {"annotations": {"rayop.io/service": None}}})

    shop.settles(NEW)
    assert None not in shop.heard


def test_made_again_suspended_it_stops_what_it_left():
    shop = Shop().opens()

    made_again(shop, suspend=True)
    shop.run(20)

    assert shop.has("Suspended") and not uids(shop, "Pod", "RayCluster", "Service")


def test_someones_copy_of_its_cluster_is_left_alone():
    shop = Shop().opens()
    cluster = copy.deepcopy(shop.clusters()[shop.active])
    meta = {"name": "shop-debug", "namespace": "ns", "labels": cluster["metadata"]["labels"]}

    shop.server.put({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": meta, "spec": cluster["spec"]})
    shop.run(100)

    assert not controller(shop.clusters()["shop-debug"])
