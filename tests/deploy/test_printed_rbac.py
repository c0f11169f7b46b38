"""The operator under the ServiceAccount and RBAC that `rayop manifests` prints, on a real API server."""

import base64
import json

import pytest

from deploy.printed import manifests, third_party
from support import cluster_spec, dig, group, never, until
from support.plane.account import sign_up

pytestmark = pytest.mark.plane(operator=False)
POD_GROUP = "PodGroup.scheduling.volcano.sh"


@pytest.fixture(autouse=True)
def remove_the_lease(cluster):
    """These operators lead in `default`. In a later test, `explain` would take a Lease left there for a dead one's."""
    yield
    cluster.stop_operators()
    cluster.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/default/leases")


def refusals(proxy):
    return {(request.verb, request.resource) for request in proxy.seen(status=403)}


def test_cluster_wide_every_kind_of_child_is_made_and_nothing_is_refused_or_leaked(cluster, ns, proxy):
    flags = ("--batch-scheduler=volcano", "--log-level=debug")
    operator = cluster.operator(*flags, proxy=proxy, elect=True)
    token = proxy.seen()[0].headers["Authorization"].removeprefix("Bearer ")
    review = cluster.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}})
    assert review["status"]["user"]["username"].startswith("system:serviceaccount:")

    spec = cluster_spec(
        [group(replicas=1, numOfHosts=2)], {"enableIngress": True}, enableInTreeAutoscaling=True, authOptions={}
    )
    ns.job("http", "serve", mode="HTTPMode", rayClusterSpec=spec)
    ns.job("submitted")
    ns.ray_cluster("resized", enableInTreeAutoscaling=True, annotations={"ray.io/ippr": "{}"})
    run = ns.in_ray("http")
    ns.ray.fault = "401"
    until("the operator has met a refusal of Ray's token", lambda: "401" in ns.status("http").get("message", ""))
    ns.ray.fault = None
    secret = base64.b64decode(ns.read("Secret", run.cluster)["data"]["auth_token"]).decode()
    ns.finish(run)
    ns.reaches("Complete", "http")
    ns.reaches("Complete", "submitted")
    ns.ready("resized")
    assert "pods/resize" in json.dumps(ns.read("Role", "resized")["rules"])
    ns.delete("RayJob", "http")
    ns.delete("RayCluster", "resized")
    until("all is released", lambda: not ns.get("RayJob", "http") and not ns.all(POD_GROUP))

    assert not refusals(proxy)
    made = {request.resource for request in proxy.writes(verb="create", status=201)}
    assert made >= {"pods", "jobs", "ingresses", "serviceaccounts", "roles", "rolebindings", "podgroups", "events"}
    assert {request.verb for request in proxy.seen(resource="secrets")} == {"create", "get"}
    assert any(secret in str(call.headers) for call in ns.ray.calls)
    shown = operator.log() + operator.metrics() + json.dumps([ns.events(), ns.history("RayJob")])
    for hidden in (token, secret, base64.b64encode(secret.encode()).decode()):
        assert hidden not in shown
    assert all({"event", "level", "timestamp"} <= json.loads(line).keys() for line in operator.log().splitlines())


@pytest.mark.parametrize("cluster_role", [True, False])
def test_confined_it_runs_its_namespace_alone_and_says_what_it_cannot_see(cluster, ns, proxy, cluster_role):
    settings = {"batchScheduler": "volcano", "watchNamespace": ns.name, "leaderElectionNamespace": ns.name}
    token = sign_up(cluster, manifests(settings, namespace=ns.name, cluster_role=cluster_role))
    flags = ("-batch-scheduler=volcano", "-watch-namespace", ns.name, "-leader-election-namespace", ns.name)
    operator = cluster.operator(*flags, token=token, proxy=proxy, elect=True)
    other = cluster.namespace()
    other.job()
    ns.job()
    ns.reaches("Complete")
    assert ns.ever(POD_GROUP) and not other.status()
    other.close()

    unseen = set() if cluster_role else {"runtimeclasses", "priorityclasses", "queues", "leases"}
    assert refusals(proxy) == {("list", resource) for resource in unseen}
    lines = [json.loads(line) for line in operator.log().splitlines()]
    assert {line["resource"].partition(".")[0] for line in lines if line["event"] == "cannot watch"} == unseen
    leases = {lease["metadata"]["name"]: lease["spec"]["holderIdentity"] for lease in ns.list("Lease")}
    claimed_by = leases.pop("rayop-namespace")
    (leaders,) = leases
    assert leaders.startswith("rayop-") and claimed_by == f"{ns.name}/{leaders}"


def test_a_third_partys_plugin_gets_its_rights_and_its_errors_are_counted(cluster, ns, proxy, tmp_path):
    operator = cluster.operator("--batch-scheduler=acme", env=third_party(tmp_path), proxy=proxy)
    assert cluster.tokens["operator"] not in proxy.seen()[0].headers["Authorization"]
    ns.ray_cluster("good")
    ns.job("bad")
    ns.ready("good")
    assert dig(ns.read("PodDisruptionBudget", "good"), "metadata.ownerReferences.0.name") == "good"
    assert proxy.seen(verb="list", resource="nodes", status=200) and not refusals(proxy)
    counted = 'rayop_hook_errors_total{hook="on_submission",plugin="acme"}'
    until("the error is counted", lambda: counted in operator.metrics(), every=0.3)


@pytest.mark.slow
def test_with_no_rights_it_is_not_ready_says_why_and_starts_once_they_are_granted(cluster, ns):
    printed = manifests({"watchNamespace": ns.name}, namespace=ns.name)
    token = sign_up(cluster, [obj for obj in printed if obj["kind"] == "ServiceAccount"])
    operator = cluster.operator("--watch-namespace", ns.name, token=token, wait=False)
    until("it complains", lambda: "may not list rayjobs.ray.io" in operator.log())
    status, text = operator.probe("/readyz")
    assert status == 503 and "rayop manifests" in text
    ns.job()
    never("it acts", ns.status, 1)
    sign_up(cluster, printed)
    ns.reaches("Complete")
