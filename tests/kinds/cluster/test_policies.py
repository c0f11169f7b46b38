"""`networkPolicy`: the policies that it asks for, there before any pod and until the last."""

import pytest

from rayop.api import kinds
from rayop.kube.kinds import condition
from support import cluster_spec, group, ray_cluster, ray_job, until
from support.offline import Offline

GATE = {"featureGates": "RayClusterNetworkPolicy=true"}
OWN_PODS = [{"podSelector": {"matchLabels": {"ray.io/cluster": "c"}}}]
DNS = {"ports": [{"port": 53, "protocol": "UDP"}]}
FROM_MONITORING = {"from": [{"namespaceSelector": {}}], "ports": [{"port": 8080}]}
INGRESS = {"mode": "DenyAllIngress"}


def isolated(options, config=None, **spec):
    return Offline(ray_cluster(networkPolicy=options, **spec), **GATE, **config or {})


def policies(offline):
    return {policy["metadata"]["name"]: policy["spec"] for policy in offline.all("NetworkPolicy")}


def missing_rule(offline):
    return condition(offline.one("RayCluster"), "NetworkPolicyRuleMissing").get("message", "")


def test_each_group_gets_the_clusters_own_traffic_and_then_its_rules_unmerged():
    options = {
        "head": {"ingressRules": [FROM_MONITORING]},
        "worker": {"egressRules": [DNS]},
        "workerGroups": [{"groupName": "b", "ingressRules": [FROM_MONITORING]}],
    }

    def policy(selector, ingress=(), egress=()):
        return {
            "podSelector": {"matchLabels": {"ray.io/cluster": "c", **selector}},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": OWN_PODS}, *ingress],
            "egress": [{"to": OWN_PODS}, *egress],
        }

    assert policies(isolated(options, groups=[group("a"), group("b")])) == {
        "c-head": policy({"ray.io/node-type": "head"}, ingress=[FROM_MONITORING]),
        "c-workers-a": policy({"ray.io/node-type": "worker", "ray.io/group": "a"}, egress=[DNS]),
        "c-workers-b": policy({"ray.io/node-type": "worker", "ray.io/group": "b"}, ingress=[FROM_MONITORING]),
    }


@pytest.mark.parametrize("direction", ["Ingress", "Egress"])
def test_a_mode_closes_its_direction_alone_even_after_an_edit(direction):
    offline = isolated({})
    offline.edit(networkPolicy={"mode": f"DenyAll{direction}"})
    head = policies(offline)["c-head"]
    assert (head["policyTypes"], head.keys()) == ([direction], {"podSelector", "policyTypes", direction.lower()})


def test_a_jobs_head_lets_in_its_submitter_and_the_operator_on_the_dashboards_port():
    spec = cluster_spec(head={"rayStartParams": {"dashboard-port": "9000"}}, networkPolicy=INGRESS)
    offline = Offline(ray_job(rayClusterSpec=spec), **GATE, operatorNamespace="ops")
    submitter = {"ray.io/originated-from-cr-name": "j", "ray.io/originated-from-crd": "RayJob"}
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ops"}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "rayop"}},
    }
    ports = [{"protocol": "TCP", "port": 9000}]
    assert offline.all("NetworkPolicy")[0]["spec"]["ingress"][1:] == [
        {"from": [{"podSelector": {"matchLabels": submitter}}], "ports": ports},
        {"from": [operator], "ports": ports},
    ]
    assert not missing_rule(offline)
    offline.starts_pods = True
    offline.settle()
    assert submitter.items() <= offline.pods("submittergroup")[0]["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("config", "caller"),
    [({}, "the operator"), ({"operatorNamespace": "ops", "useKubernetesProxy": True}, "the API server")],
)
def test_the_status_names_the_rule_that_the_operator_cannot_write_for_itself(config, caller):
    offline = Offline(ray_job(rayClusterSpec=cluster_spec(networkPolicy=INGRESS)), **GATE, **config)
    assert f"must let {caller} reach the dashboard, on port 8265" in missing_rule(offline)
    rule = {"ports": [{"port": 8000, "endPort": 9000}]}
    offline.patch(offline.one("RayCluster"), {"spec": {"networkPolicy": {"head": {"ingressRules": [rule]}}}})
    assert not missing_rule(offline)


def test_the_status_and_an_event_say_when_dns_or_the_api_server_is_shut_out():
    offline = isolated({}, enableInTreeAutoscaling=True)
    assert "workers must allow DNS" in missing_rule(offline) and "reach the API server" in missing_rule(offline)
    assert offline.events("NetworkPolicyRuleMissing") == [missing_rule(offline)]
    offline.edit(
        networkPolicy={"worker": {"egressRules": [DNS]}, "head": {"egressRules": [{"ports": [{"port": 443}]}]}}
    )
    assert not missing_rule(offline)


def test_the_policies_are_made_before_any_pod():
    made = [obj["kind"] for obj in isolated({}).created if obj["kind"] in ("Pod", "NetworkPolicy")]
    assert made == ["NetworkPolicy"] * 2 + ["Pod"] * 3


def test_a_strangers_policy_is_left_alone_and_no_pod_starts_unprotected():
    offline = isolated({}, suspend=True)
    meta = {"name": "c-workers-workers", "namespace": "ns"}
    theirs = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": meta,
        "spec": {"podSelector": {}},
    }
    offline.add(theirs)
    offline.edit(suspend=False)
    offline.advance(5)
    assert not offline.pods() and policies(offline)["c-workers-workers"] == theirs["spec"]
    assert "c-workers-workers belongs to someone else" in offline.message("c")
    assert "NetworkPolicyNameCollision" in offline.reasons()
    offline.delete(theirs)
    offline.advance(30)
    assert len(offline.pods()) == 3


def test_no_pod_starts_while_policies_cannot_be_listed_and_other_clusters_go_on():
    offline = isolated({}, suspend=True)
    offline.withhold(kinds.NETWORK_POLICY, "no right to list networkpolicies")
    offline.edit(suspend=False)
    assert not offline.pods() and "no right" in offline.message("c")
    offline.edit(networkPolicy=None)
    assert len(offline.pods()) == 3


@pytest.mark.parametrize(
    "edit",
    [
        {"ingress": [{"from": [OWN_PODS[0] | {"namespaceSelector": {}}]}]},
        {"podSelector": {"matchLabels": {"only": "some"}}},
        {"policyTypes": ["Egress"]},
    ],
)
def test_an_edit_that_opens_a_policy_is_undone(edit):
    offline = isolated({})
    before = policies(offline)
    offline.patch(offline.one("NetworkPolicy", "c-head"), {"spec": edit})
    offline.advance(60)
    assert policies(offline) == before


def test_a_removed_groups_policy_outlasts_its_pods_and_all_go_with_the_field():
    offline = isolated({}, groups=[group("a"), group("b")])
    offline.edit(workerGroupSpecs=[group("a")])
    assert "c-workers-b" in policies(offline)
    offline.reap()
    assert policies(offline).keys() == {"c-head", "c-workers-a"}
    offline.edit(networkPolicy=None)
    assert not policies(offline) and len(offline.pods()) == 3


@pytest.mark.parametrize("owner", ["none", "a deleted job", "a suspended job"])
def test_a_deleted_clusters_policies_outlast_its_pods(owner):
    manifest = (
        ray_cluster(networkPolicy={}) if owner == "none" else ray_job(rayClusterSpec=cluster_spec(networkPolicy={}))
    )
    offline = Offline(manifest, **GATE)
    if owner == "a suspended job":
        offline.edit(suspend=True)
    else:
        offline.delete(offline.obj)
    assert offline.pods() and not offline.nodes("head") and len(policies(offline)) == 2
    offline.reap()
    assert not policies(offline) and not offline.all("RayCluster")


def test_a_jobs_policies_outlast_pods_with_a_long_grace_period():
    spec = cluster_spec(networkPolicy={})
    spec["workerGroupSpecs"][0]["template"]["spec"]["terminationGracePeriodSeconds"] = 900
    offline = Offline(ray_job(rayClusterSpec=spec), **GATE)
    offline.delete(offline.one("RayCluster"))
    offline.advance(800)
    assert offline.pods() and len(policies(offline)) == 2


@pytest.mark.parametrize(
    ("options", "spec", "says"),
    [
        (
            INGRESS | {"head": {"egressRules": [DNS]}},
            {},
            "head.egressRules: the mode DenyAllIngress leaves egress open",
        ),
        ({"mode": "DenyAllEgress", "worker": {"ingressRules": [{}]}}, {}, "worker.ingressRules"),
        ({"workerGroups": [{"groupName": "other"}]}, {}, "there is no worker group 'other'"),
        ({"workerGroups": [{"groupName": "workers"}] * 2}, {}, "'workers' has 2 entries"),
        ({"head": {"ingressRules": [{"form": []}]}}, {}, "ingressRules[0].form: a NetworkPolicy has no such field"),
        ({}, {"groups": [group("GPU_1")]}, "groupName: it is part of a NetworkPolicy's name"),
    ],
)
def test_a_policy_that_cannot_be_made_is_refused(options, spec, says):
    offline = isolated(options, **spec)
    assert says in condition(offline.obj, "InvalidSpec")["message"] and not offline.pods()


@pytest.mark.plane(flags=["--feature-gates=RayClusterNetworkPolicy=true"])
def test_the_api_server_takes_the_policies_and_its_defaults_cause_no_second_write(ns):
    ns.ray_cluster(networkPolicy={"head": {"ingressRules": [FROM_MONITORING]}, "worker": {"egressRules": [DNS]}})
    ns.ready()
    made = ns.list("NetworkPolicy")
    assert [policy["metadata"]["generation"] for policy in made] == [1, 1]
    ns.patch("NetworkPolicy", "c-head", {"spec": {"ingress": [{}]}})
    until("the edit is undone", lambda: ns.read("NetworkPolicy", "c-head")["spec"] == made[0]["spec"])
    ns.delete("RayCluster", "c")
    until("they go with the cluster", lambda: not ns.list("NetworkPolicy"))
