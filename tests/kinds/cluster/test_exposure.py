"""No Service that the operator derives is more exposed than the one that the user described."""

import pytest

from rayop.testing import Harness, ray_cluster, ray_job
from support import cluster_spec, until

INTERNAL = {"service.beta.kubernetes.io/aws-load-balancer-internal": "true"}
RESTRICTIONS = {
    "type": "LoadBalancer",
    "loadBalancerSourceRanges": ["10.0.0.0/8"],
    "loadBalancerClass": "example.com/inside",
    "allocateLoadBalancerNodePorts": False,
    "externalTrafficPolicy": "Local",
}
PRIVATE = {"metadata": {"annotations": INTERNAL, "labels": {"pool": "inside"}}, "spec": RESTRICTIONS}


def service(harness, name):
    [found] = [each for each in harness.all("Service") if each["metadata"]["name"] == name]
    return found


def job_service(head, **cluster_fields):
    job, harness = ray_job("j"), Harness()
    job["spec"]["rayClusterSpec"] |= cluster_fields
    job["spec"]["rayClusterSpec"]["headGroupSpec"] |= head
    harness.add(job)
    return service(harness, "j-head-svc")


def serve_service(head):
    cluster, harness = ray_cluster("c", annotations={"ray.io/enable-serve-service": "true"}), Harness()
    cluster["spec"]["headGroupSpec"] |= {"serviceType": "LoadBalancer"} | head
    harness.add(cluster)
    return service(harness, "c-serve-svc")


@pytest.mark.parametrize("derive", [job_service, serve_service])
def test_a_derived_load_balancer_has_all_that_restricts_the_users(derive):
    derived = derive({"headService": PRIVATE})
    assert INTERNAL.items() <= derived["metadata"]["annotations"].items()
    assert derived["metadata"]["labels"]["pool"] == "inside"
    assert RESTRICTIONS.items() <= derived["spec"].items()
    assert "ray.io/cluster" not in derived["metadata"]["labels"]


def test_head_service_annotations_restrict_a_jobs_service_too():
    derived = job_service({"serviceType": "LoadBalancer"}, headServiceAnnotations=INTERNAL)
    assert INTERNAL.items() <= derived["metadata"]["annotations"].items()


@pytest.mark.parametrize("derive", [job_service, serve_service])
def test_a_load_balancer_at_a_private_address_gets_no_twin_at_another(derive):
    spec = derive({"headService": {"spec": RESTRICTIONS | {"loadBalancerIP": "10.1.2.3"}}})["spec"]
    assert spec["type"] == "ClusterIP"
    assert spec.keys() & {*RESTRICTIONS, "loadBalancerIP"} == {"type"}  # the API server would refuse the others


def test_what_only_one_service_can_have_stays_with_the_users():
    fixed = {"loadBalancerIP": "1.2.3.4", "clusterIP": "10.0.0.9", "healthCheckNodePort": 30001}
    ports = [{"name": "dashboard", "port": 8265, "nodePort": 30002}]
    spec = job_service({"headService": {"spec": RESTRICTIONS | fixed | {"ports": ports}}})["spec"]
    assert spec["type"] == "LoadBalancer"
    assert not spec.keys() & fixed.keys()
    assert spec["ports"][0] == {"name": "dashboard", "port": 8265}


def test_the_serve_service_takes_neither_the_heads_host_name_nor_its_external_addresses():
    named = {"external-dns.alpha.kubernetes.io/hostname": "dashboard.example.com"}
    derived = serve_service({"headService": {"metadata": {"annotations": named}, "spec": {"externalIPs": ["1.2.3.4"]}}})
    assert not named.keys() & derived["metadata"]["annotations"].keys()
    assert "externalIPs" not in derived["spec"]


@pytest.mark.plane
def test_the_api_server_takes_each_derived_service(ns):
    fixed = {"loadBalancerIP": "10.1.2.3", "sessionAffinity": "ClientIP"}
    for name, more in (("free", {}), ("fixed", fixed)):
        head = {"serviceType": "LoadBalancer", "headService": PRIVATE | {"spec": RESTRICTIONS | more}}
        annotations = {"ray.io/enable-serve-service": "true"}
        ns.job(name, "serve", rayClusterSpec=cluster_spec(head=head), annotations=annotations)
    until("each job has three Services", lambda: len(ns.all("Service")) == 6)
    balancers = [each for each in ns.all("Service") if each["spec"]["type"] == "LoadBalancer"]
    assert [INTERNAL.items() <= each["metadata"]["annotations"].items() for each in balancers] == [True] * 4


def test_a_twin_that_an_earlier_release_left_public_is_restricted():
    job, harness = ray_job("j"), Harness()
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["headService"] = PRIVATE
    harness.add(job)
    as_it_was = dict.fromkeys(INTERNAL) | {"rayop.io/applied": "0123456789 {}"}
    harness.patch(service(harness, "j-head-svc"), {"metadata": {"annotations": as_it_was}})
    assert INTERNAL.items() <= service(harness, "j-head-svc")["metadata"]["annotations"].items()
