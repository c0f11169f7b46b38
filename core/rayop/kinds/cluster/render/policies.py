"""A cluster's NetworkPolicies, one for the head and one for each worker group, and what their rules leave out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rayop.api import kinds, names
from rayop.kinds.cluster.policy_spec import NetworkPolicyOptions, Rule, Rules
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.children import USUAL_PORTS, make
from rayop.kinds.cluster.render.ports import port_number
from rayop.kube.kinds import Obj

DNS_PORT = 53
API_SERVER_PORTS = (443, 6443)
NAMESPACE_NAME = "kubernetes.io/metadata.name"


def network_policy(cluster: Blueprint, options: NetworkPolicyOptions, group: str) -> Obj:
    if group == names.HEAD_GROUP:
        name, rules, callers = f"{cluster.name}-head", options.head, list(_dashboard_callers(cluster))
        selector = {names.NODE_TYPE: "head"}
    else:
        name, rules, callers = f"{cluster.name}-workers-{group}", options.of_workers(group), []
        selector = {names.NODE_TYPE: "worker", names.GROUP: group}
    own_pods = [{"podSelector": {"matchLabels": {names.CLUSTER: cluster.name}}}]
    spec: Obj = {"podSelector": {"matchLabels": {names.CLUSTER: cluster.name, **selector}}, "policyTypes": []}
    if options.denies_ingress:
        spec["policyTypes"].append("Ingress")
        spec["ingress"] = [{"from": own_pods}, *callers, *_as_written(rules.ingress_rules)]
    if options.denies_egress:
        spec["policyTypes"].append("Egress")
        spec["egress"] = [{"to": own_pods}, *_as_written(rules.egress_rules)]
    return make(kinds.NETWORK_POLICY, name, {**cluster.child_labels, names.GROUP: group}, spec=spec)


def _as_written(rules: Sequence[Rule]) -> list[Obj]:
    return [rule.model_dump(by_alias=True, exclude_unset=True, exclude_none=True) for rule in rules]


def _dashboard_port(cluster: Blueprint) -> int:
    return port_number(cluster.spec.head_group_spec.ray_start_params, *USUAL_PORTS["dashboard"])


def _tcp(*ports: int) -> list[Obj]:
    return [{"protocol": "TCP", "port": port} for port in ports]


def _dashboard_callers(cluster: Blueprint) -> Iterator[Obj]:
    """The rules that let a job's submitter in, and the operator."""
    ports, config = _tcp(_dashboard_port(cluster)), cluster.config
    if cluster.origin == "RayJob" and cluster.labels.get(names.SUBMISSION_MODE) == "K8sJobMode":
        of_job = {names.ORIGIN_NAME: cluster.labels.get(names.ORIGIN_NAME, ""), names.ORIGIN_KIND: "RayJob"}
        yield {"from": [{"podSelector": {"matchLabels": of_job}}], "ports": ports}
    if _knows_operator(cluster):
        operator = {
            "namespaceSelector": {"matchLabels": {NAMESPACE_NAME: config.operator_namespace}},
            "podSelector": {"matchLabels": dict(config.operator_labels)},
        }
        yield {"from": [operator], "ports": ports}


def _knows_operator(cluster: Blueprint) -> bool:
    """Through the proxy, the calls come from the API server, whose address only the user knows."""
    return bool(cluster.config.operator_namespace) and not cluster.config.use_kubernetes_proxy


def missing_rules(cluster: Blueprint) -> list[str]:
    """What Ray or the operator needs and no rule can be allowing. Only ports are compared, not peers."""
    options = cluster.spec.network_policy
    if options is None:
        return []
    missing = []
    port = _dashboard_port(cluster)
    operator_is_let_in = _knows_operator(cluster) or any(rule.allows(port) for rule in options.head.ingress_rules)
    if options.denies_ingress and cluster.origin != "RayCluster" and not operator_is_let_in:
        caller = "the API server" if cluster.config.use_kubernetes_proxy else "the operator"
        missing.append(f"head.ingressRules must let {caller} reach the dashboard, on port {port}")
    if not options.denies_egress:
        return missing
    groups = [group.group_name for group in cluster.spec.worker_group_specs]
    if without_dns := [group for group in groups if not _lets_out(options.of_workers(group), DNS_PORT)]:
        missing.append(f"the egressRules of {', '.join(without_dns)} must allow DNS, on port 53, to find the head")
    elif not groups and not _lets_out(options.head, DNS_PORT):
        missing.append("head.egressRules must allow DNS, on port 53, if Ray is to look up any name")
    if cluster.spec.enable_in_tree_autoscaling and not _lets_out(options.head, *API_SERVER_PORTS):
        missing.append("head.egressRules must let the autoscaler reach the API server, on port 443 or 6443")
    return missing


def _lets_out(rules: Rules, *any_of_ports: int) -> bool:
    return any(rule.allows(port) for rule in rules.egress_rules for port in any_of_ports)
