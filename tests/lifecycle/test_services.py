"""What a RayService needs of a real API server: its rights, its metrics, and the Gateway API's CRDs."""

import pytest

from rayop.config.settings import Config
from rayop.deploy.manifests import Install, objects
from rayop.local.crds import Kind
from rayop.plugin.registry import activate
from support import cluster_spec, dig, ray_service, until
from support.plane.account import sign_up
from support.reading import condition

pytestmark = pytest.mark.plane(operator=False)


def holds(ns, name):
    return until(f"the service is {name}", lambda: condition(ns.get("RayService", "s"), name))


def test_a_service_with_a_token_serves_under_the_printed_rights_and_has_kuberays_metrics(cluster, ns):
    operator = cluster.operator("--enable-metrics=true")
    ns.create(ray_service(rayClusterConfig=cluster_spec(authOptions={"mode": "token"})))

    holds(ns, "Ready")

    active = dig(ns.status("s", "RayService"), "activeServiceStatus.rayClusterName")
    assert ns.read("Secret", active)["data"] == ns.read("Secret", "s-token")["data"]
    uid = ns.get("RayService", "s")["metadata"]["uid"]
    labels = f'name="s",namespace="{ns.name}",uid="{uid}"'
    page = cluster.fetch(f"http://{operator.metrics_address}/metrics")[1]
    for series in (
        f"kuberay_service_info{{{labels}}} 1.0",
        f'kuberay_service_condition_ready{{condition="true",{labels}}} 1.0',
        f'kuberay_service_condition_upgrade_in_progress{{condition="false",{labels}}} 1.0',
    ):
        assert series in page


def test_an_operator_whose_rights_predate_services_serves_the_rest_and_says_what_it_lacks(cluster, ns):
    before = Config.model_validate({"featureGates": {"RayService": False}})
    rights = objects(before, activate(before), Install(image="rayop", namespace=ns.name))
    operator = cluster.operator(token=sign_up(cluster, rights))

    service = ns.create(ray_service())
    ns.job()

    ns.reaches("Complete")
    assert "may not list rayservices.ray.io: apply the RBAC" in operator.log()
    assert ns.read("RayService", "s") == service


@pytest.mark.slow
@pytest.mark.plane(private=True)
def test_the_gateway_api_is_asked_for_only_once_a_service_needs_it(cluster, ns, proxy):
    def asked():
        return proxy.seen(when=lambda request: request.resource in ("gateways", "httproutes"))

    cluster.operator(proxy=proxy)
    ns.create(ray_service(rayClusterConfig=cluster_spec(enableInTreeAutoscaling=True)))
    holds(ns, "Ready")
    assert not asked()

    options = {"gatewayClassName": "mesh", "stepSizePercent": 50, "intervalSeconds": 1}
    ns.edit(
        "RayService",
        "s",
        upgradeStrategy={"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options},
    )
    until(
        "it names the CRD",
        lambda: "is not installed" in condition(ns.get("RayService", "s"), "Waiting").get("message", ""),
    )
    assert asked() and condition(ns.get("RayService", "s"), "Ready")

    crds = [
        Kind(api="gateway.networking.k8s.io/v1", kind=kind, namespaced=True).crd() for kind in ("Gateway", "HTTPRoute")
    ]
    for crd in crds:
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
    cluster.apply_crds(crds)
    until("it has a route", lambda: "s-httproute" in cluster.kubectl("get", "httproutes", "-n", ns.name))
