"""A cluster's Services, Ingress and RBAC."""

from support import dig, ray_cluster, template
from support.offline import Offline, ray_template

USUAL = {"client": 10001, "dashboard": 8265, "gcs-server": 6379, "metrics": 8080, "serve": 8000}


def head_service(**head):
    return Offline(ray_cluster(head=head)).all("Service")[0]


def ports(service):
    return {port["name"]: port["port"] for port in service["spec"]["ports"]}


def test_the_head_service_is_headless_and_has_the_usual_ports():
    service = head_service()
    assert (service["metadata"]["name"], ports(service)) == ("c-head-svc", USUAL)
    assert (service["spec"]["clusterIP"], service["spec"]["publishNotReadyAddresses"]) == ("None", True)
    assert "clusterIP" not in Offline(ray_cluster(), headClusterIpService=True).all("Service")[0]["spec"]


def test_ports_follow_the_start_params_and_a_declared_one_adds_to_them():
    service = head_service(template=ray_template(ports=[{"containerPort": 9}]), rayStartParams={"port": "7000"})
    assert ports(service) == USUAL | {"9-port": 9, "gcs-server": 7000}


def test_an_exposed_service_opens_only_the_declared_ports():
    declared = ray_template(ports=[{"name": "serve", "containerPort": 8000}])
    assert ports(head_service(template=declared, serviceType="LoadBalancer")) == {"serve": 8000, "metrics": 8080}


def test_the_users_service_keeps_its_name_and_ports_but_not_its_selector():
    spec = {"selector": {"app": "other"}, "ports": [{"name": "web", "port": 8265}]}
    cluster = Offline(ray_cluster(head={"headService": {"metadata": {"name": "mine"}, "spec": spec}}))
    service = cluster.one("Service", "mine")
    assert sorted(port["port"] for port in service["spec"]["ports"]) == sorted(USUAL.values())
    assert "app" not in service["spec"]["selector"]
    assert "--address=mine.ns.svc" in cluster.ray("worker")["args"][0]


def test_the_service_still_selects_a_head_that_overrides_our_labels():
    labels = {"ray.io/identifier": "x", "app.kubernetes.io/created-by": "me", "app.kubernetes.io/name": "y"}
    cluster = Offline(ray_cluster(head={"template": template() | {"metadata": {"labels": labels}}}))
    selector = cluster.one("Service", "c-head-svc")["spec"]["selector"].items()
    assert selector <= cluster.pod("head")["metadata"]["labels"].items()
    assert not selector <= cluster.pod("worker")["metadata"]["labels"].items()


def test_the_serve_service_leads_to_every_pod():
    service = Offline(ray_cluster(annotations={"ray.io/enable-serve-service": "true"})).one("Service", "c-serve-svc")
    assert (service["spec"]["selector"], ports(service)) == ({"ray.io/cluster": "c"}, {"serve": 8000})


def test_the_ingress_leads_to_the_dashboard():
    head = {"enableIngress": True, "ingressOptions": {"host": "ray.example.com", "path": "/c"}}
    annotations = {"kubernetes.io/ingress.class": "nginx", "a": "b"}
    ingress = Offline(ray_cluster(head=head, annotations=annotations)).one("Ingress", "c-head-ingress")
    backend = {"service": {"name": "c-head-svc", "port": {"number": 8265}}}
    rule = {"host": "ray.example.com", "http": {"paths": [{"path": "/c", "pathType": "Prefix", "backend": backend}]}}
    assert ingress["spec"] == {"ingressClassName": "nginx", "rules": [rule]}
    assert annotations.keys() & ingress["metadata"]["annotations"].keys() == {"a"}


def test_the_users_service_account_is_bound_for_the_autoscaler():
    cluster = Offline(ray_cluster(enableInTreeAutoscaling=True, head={"template": template(serviceAccountName="me")}))
    assert not cluster.all("ServiceAccount")
    assert dig(cluster.one("RoleBinding", "c"), "subjects.0.name") == "me"


def test_the_autoscaler_may_patch_pods_only_for_in_place_resizing():
    def patched(annotations):
        rules = Offline(ray_cluster(enableInTreeAutoscaling=True, annotations=annotations)).one("Role", "c")["rules"]
        return {resource for rule in rules if "patch" in rule["verbs"] for resource in rule["resources"]}

    assert patched({}) == {"rayclusters"}
    assert patched({"ray.io/ippr": "{}"}) == {"rayclusters", "pods", "pods/resize"}


def test_long_names_share_no_secret_or_role():
    name = "a" * 53
    cluster = Offline(ray_cluster(name, enableInTreeAutoscaling=True, authOptions={}))
    assert [cluster.all(kind)[0]["metadata"]["name"] for kind in ("Secret", "Role", "ServiceAccount")] == [name] * 3
