"""A RayCluster's `networkPolicy`. The rules are spelt out in full: a misspelt key that was dropped would allow more."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from rayop.api.fields import Defaulted, Model


class Requirement(Model):
    key: str
    """The label's key."""
    operator: str
    """In, NotIn, Exists or DoesNotExist."""
    values: list[str] = []
    """For In and NotIn."""


class Selector(Model):
    match_labels: dict[str, str] = {}
    """Labels that must all be there."""
    match_expressions: list[Requirement] = []
    """Requirements that must all hold."""


class IpBlock(Model):
    cidr: str
    """A range of addresses."""
    except_: list[str] = Field([], alias="except")
    """Ranges to leave out of it."""


class Peer(Model):
    pod_selector: Selector | None = None
    """Pods, in the cluster's namespace unless namespaceSelector is set."""
    namespace_selector: Selector | None = None
    """Namespaces."""
    ip_block: IpBlock | None = None
    """Addresses."""


class Port(Model):
    protocol: str = "TCP"
    """TCP, UDP or SCTP."""
    port: Any = None
    """A number or a name. Absent: every port."""
    end_port: int | None = None
    """The last port of a range."""

    def includes(self, number: int) -> bool:
        """A named port may be any number."""
        return not isinstance(self.port, int) or self.port <= number <= (self.end_port or self.port)


class Rule(Model):
    ports: list[Port] = []
    """Empty: every port."""

    def allows(self, number: int) -> bool:
        return not self.ports or any(port.includes(number) for port in self.ports)


class IngressRule(Rule):
    from_: list[Peer] = Field([], alias="from")
    """Empty: every source."""


class EgressRule(Rule):
    to: list[Peer] = []
    """Empty: every destination."""


class Rules(Model):
    ingress_rules: list[IngressRule] = []
    """What else may come in, as in a NetworkPolicy."""
    egress_rules: list[EgressRule] = []
    """What else may go out, as in a NetworkPolicy."""


class GroupRules(Rules):
    group_name: str
    """The worker group."""


class NetworkPolicyOptions(Model):
    mode: Annotated[Literal["DenyAll", "DenyAllIngress", "DenyAllEgress"], Defaulted] = "DenyAll"
    """Which directions are closed, but for the cluster's own traffic and the rules."""
    head: Rules = Rules()
    """The head's rules."""
    worker: Rules = Rules()
    """The rules of each worker group that has no entry in workerGroups."""
    worker_groups: list[GroupRules] = []
    """Rules for single groups. They replace those of `worker`."""

    @property
    def denies_ingress(self) -> bool:
        return self.mode != "DenyAllEgress"

    @property
    def denies_egress(self) -> bool:
        return self.mode != "DenyAllIngress"

    def of_workers(self, group: str) -> Rules:
        return next((rules for rules in self.worker_groups if rules.group_name == group), self.worker)


class PolicySpec(Model):
    """A NetworkPolicy's own `spec`. Two that mean the same are equal, whatever defaults the API server filled in."""

    pod_selector: Selector = Selector()
    policy_types: list[str] = []
    ingress: list[IngressRule] = []
    egress: list[EgressRule] = []
