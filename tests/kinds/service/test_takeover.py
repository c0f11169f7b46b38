"""Taking a service over from what KubeRay left, and leaving it alone while KubeRay runs."""

import pytest

from rayop.kube.kinds import dig
from rayop.offline import address, merge
from simulation.shop import NEW, OLD, Shop, apps, config, group, template

FINALIZER = "ray.io/rayservice-finalizer"
STAMP = {"ray.io/kuberay-version": "v1.7.0", "ray.io/hash-without-replicas-and-workers-to-delete": "HASH"}


def left_by_kuberay(shop):
    """The same objects, with KubeRay's finalizer and annotations in place of ours."""
    for cluster in shop.server.all("RayCluster"):
        shop.server.patch(address(cluster), {"metadata": {"annotations": {"rayop.io/service": None, **STAMP}}})
    shop.edit_metadata(finalizers=[FINALIZER])
    shop.op.restart()
    return shop


def test_a_steady_service_keeps_its_cluster_its_stamp_and_its_config():
    shop = left_by_kuberay(Shop().opens())

    shop.run(30)

    assert not shop.obj["metadata"]["finalizers"] and len(shop.made("RayCluster")) == len(shop.serve.puts) == 1
    assert STAMP.items() <= shop.clusters()[shop.active]["metadata"]["annotations"].items()
    shop.edit(rayClusterConfig=config(NEW))
    shop.settles(NEW)
    assert None not in shop.heard


def test_a_cluster_that_a_webhook_edited_or_someone_scaled_is_taken_as_it_is():
    shop = Shop().opens()
    edited = group(replicas=3, template=template(nodeSelector={"flavor": "a"}))
    shop.server.patch(address(shop.clusters()[shop.active]), {"spec": {"workerGroupSpecs": [edited]}})

    left_by_kuberay(shop).run(30)

    assert [cluster["spec"]["workerGroupSpecs"] for cluster in shop.clusters().values()] == [[edited]]


@pytest.mark.parametrize(("edit", "clusters"), [(config(NEW), 2), (config(groups=[group(numOfHosts=1)]), 1)])
def test_an_edit_that_kuberay_never_saw_is_judged_by_its_meaning(edit, clusters):
    shop = left_by_kuberay(Shop().opens())

    shop.edit(rayClusterConfig=edit)
    shop.run(60)

    assert len(shop.made("RayCluster")) == clusters


def test_in_mid_upgrade_the_old_clusters_config_is_learnt_from_its_ray():
    shop = Shop().opens()
    shop.begins_upgrade(serveConfigV2=apps("two"))
    left_by_kuberay(shop).run(15)

    shop.server.remove(*shop.pods(OLD, "head"))
    shop.run(10)
    assert shop.answers() == {(OLD, "one")}
    shop.serve.held.clear()
    shop.settles(NEW, "two")

    assert len(shop.made("RayCluster")) == 2 and (OLD, "two") not in shop.heard


def test_a_record_from_before_kuberay_last_ran_is_not_believed():
    shop = Shop().opens()
    record = dig(shop.clusters()[shop.active], "metadata.annotations")["rayop.io/service"]
    old = shop.active
    shop.edit(serveConfigV2=apps("two"))
    shop.settles(OLD, "two")
    shop.begins_upgrade(serveConfigV2=apps("three"))
    left_by_kuberay(shop)
    shop.server.patch(address(shop.clusters()[old]), {"metadata": {"annotations": {"rayop.io/service": record}}})
    shop.heard.clear()

    shop.run(30)

    assert shop.heard == {(OLD, "two")}


def test_while_kuberay_puts_its_finalizer_back_rayop_does_nothing_else_to_the_service_or_its_cluster():
    shop = left_by_kuberay(Shop().opens())
    shop.edit(rayClusterConfig=config(NEW), serveConfigV2=apps("two"))
    shop.server.remove(shop.pods(role="worker")[0])
    status, gets, tries = shop.status, shop.serve.gets, 0

    for _ in range(150):
        shop.run(2)
        if not shop.obj["metadata"]["finalizers"]:
            shop.edit_metadata(finalizers=[FINALIZER])
            tries += 1

    assert (shop.status, shop.serve.gets, len(shop.made("RayCluster")), tries) == (status, gets, 1, 5)
    assert len(shop.pods()) == 2
    shop.until(lambda: shop.pending and len(shop.pods(OLD)) == 3, seconds=60 + 6 + 2)  # KubeRay has stopped


def test_a_kuberay_that_starts_later_stops_rayop_at_once():
    shop = Shop().opens()

    shop.server.put(merge(shop.obj, {"metadata": {"finalizers": [FINALIZER]}, "spec": {"serveConfigV2": apps("two")}}))
    shop.run(1)
    shop.edit_metadata(finalizers=[FINALIZER])
    shop.run(50)

    assert len(shop.serve.puts) == 1


def test_a_service_that_was_deleted_with_kuberays_finalizer_goes():
    shop = left_by_kuberay(Shop().opens())

    shop.server.delete(shop.address)
    shop.run(8)

    assert not shop.server.objects
