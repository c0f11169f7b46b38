"""The addresses and ports by which a service is reached, through upgrades and whatever port Serve listens on."""

import pytest

from rayop.offline import address
from simulation.shop import NEW, OLD, Shop, apps, config

ON_9000 = apps(http_options={"host": "0.0.0.0", "port": 9000})


def with_head_service(build, **spec):
    made = config(build)
    made["headGroupSpec"]["headService"] = {"spec": spec}
    return made


def with_node_port(build):
    return with_head_service(build, type="NodePort", ports=[{"name": "dashboard", "port": 8265, "nodePort": 30065}])


def holders(shop, fixed):
    return [each["metadata"]["name"] for each in shop.server.all("Service") if str(fixed) in str(each["spec"])]


@pytest.mark.parametrize(
    ("fixed", "cluster"),
    [
        (30065, with_node_port),
        ("192.0.2.9", lambda build: with_head_service(build, clusterIP="192.0.2.9")),
        ("10.9.9.9", lambda build: with_head_service(build, type="LoadBalancer", loadBalancerIP="10.9.9.9")),
    ],
)
def test_what_only_one_service_can_have_stays_on_the_one_that_outlasts_upgrades(fixed, cluster):
    shop, seen = Shop(rayClusterConfig=cluster(OLD)).opens(), set()
    shop.after_each_step = lambda: seen.add(tuple(holders(shop, fixed)))

    shop.edit(rayClusterConfig=cluster(NEW))
    shop.settles(NEW)

    assert seen == {("shop-head-svc",)}
    assert shop.get("Service", f"{shop.active}-head-svc")["spec"]["type"] != "LoadBalancer"


def test_a_cluster_of_an_earlier_release_keeps_its_node_port_until_it_is_gone():
    shop = Shop(rayClusterConfig=with_node_port(OLD)).opens()
    old = shop.active
    shop.server.patch(address(shop.clusters()[old]), {"metadata": {"annotations": {"rayop.io/cedes-address": None}}})
    shop.run(3)

    shop.edit(rayClusterConfig=with_node_port(NEW))
    shop.until(lambda: shop.active != old)
    assert holders(shop, 30065) == [f"{old}-head-svc"]

    shop.settles(NEW)
    shop.run(3)
    assert holders(shop, 30065) == ["shop-head-svc"]


def test_a_head_service_that_has_an_address_keeps_it_and_follows_an_upgrade():
    shop = Shop().opens()
    head = shop.get("Service", "shop-head-svc")
    as_kuberay_had_it = {"metadata": {"annotations": None}, "spec": {"clusterIP": "192.0.2.9"}}
    shop.server.patch(address(head), as_kuberay_had_it)

    shop.edit(rayClusterConfig=config(NEW))
    shop.settles(NEW)

    spec = shop.get("Service", "shop-head-svc")["spec"]
    assert (spec["clusterIP"], spec["selector"]["ray.io/cluster"]) == ("192.0.2.9", shop.active)


def ports(shop):
    """The serve Service's port, where it leads, and whether workers are probed on 9000."""
    (port,) = shop.get("Service", "shop-serve-svc")["spec"]["ports"]
    probe = shop.pods(role="worker")[0]["spec"]["containers"][0]["readinessProbe"]
    return port["port"], port.get("targetPort", port["port"]), ":9000/-/healthz" in str(probe)


def with_sidecar(**fields):
    made = config()
    made["headGroupSpec"]["template"]["spec"]["containers"].append({"name": "side", "image": "side", **fields})
    return made


@pytest.mark.parametrize(
    ("spec", "expected", "is_warned"),
    [
        ({}, (8000, 9000, True), False),
        ({"serveService": {"spec": {"ports": [{"name": "serve", "port": 80}]}}}, (80, 9000, True), False),
        (
            {"serveService": {"spec": {"ports": [{"name": "serve", "port": 80, "targetPort": 81}]}}},
            (80, 81, True),
            False,
        ),
        ({"rayClusterConfig": with_sidecar(ports=[{"containerPort": 2020}])}, (8000, 9000, True), False),
        ({"rayClusterConfig": with_sidecar(ports=[{"containerPort": 8000}])}, (8000, 8000, False), False),
        ({"rayClusterConfig": with_sidecar()}, (8000, 8000, False), True),
        ({"serveConfigV2": apps(http_options={"host": "127.0.0.1", "port": 9000})}, (8000, 8000, False), False),
    ],
)
def test_requests_go_to_serves_port_unless_something_may_stand_in_front_of_it(spec, expected, is_warned):
    shop = Shop(**{"serveConfigV2": ON_9000, **spec}).opens()

    assert (ports(shop), "ServePortDiffers" in shop.reasons()) == (expected, is_warned)


def test_the_port_moves_with_the_requests_and_not_before():
    shop = Shop().opens()

    shop.begins_upgrade(serveConfigV2=ON_9000)
    assert ports(shop)[:2] == (8000, 8000)

    shop.serve.held.clear()
    shop.settles(NEW)
    assert ports(shop) == (8000, 9000, True)
