"""Derives a Service from one that the user described, so that it is open to no one whom that one keeps out."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping

from rayop.api import kinds, names
from rayop.kube.kinds import Obj, dig

OWN_LABELS = (
    names.CLUSTER,
    names.NODE_TYPE,
    names.IDENTIFIER,
    names.APP,
    names.CREATED_BY,
    names.ORIGIN_NAME,
    names.ORIGIN_KIND,
    names.SERVE,
)
"""They say which of the operator's Services this is."""
NAMING_ANNOTATIONS = (
    "external-dns.alpha.kubernetes.io/hostname",
    "external-dns.alpha.kubernetes.io/internal-hostname",
    "service.beta.kubernetes.io/aws-load-balancer-name",
    "service.beta.kubernetes.io/azure-dns-label-name",
)
"""They restrict nothing, and on a Service with other ports they would draw the original's clients to it."""
FIXED_FIELDS = ("clusterIP", "clusterIPs", "loadBalancerIP", "healthCheckNodePort")
"""Two Services cannot share these."""
ROUTING_FIELDS = ("externalIPs", "publishNotReadyAddresses")
"""They widen where a Service is reached and what it leads to, and were chosen for the original's ports."""
LOAD_BALANCER_FIELDS = ("allocateLoadBalancerNodePorts", "loadBalancerClass", "loadBalancerSourceRanges")
"""The API server allows these only on a LoadBalancer."""


def derived_service(source: Obj, name: str, labels: Mapping[str, str], **changes: object) -> Obj:
    """A copy of the Service `source` under another name. `changes` replace fields of its spec, such as `ports`.

    Each cloud has its own annotations to make a load balancer internal, and policies select by label. So all is
    copied, but for what only one Service can have."""
    given = source.get("spec", {})
    spec = {key: value for key, value in given.items() if key not in FIXED_FIELDS or value == "None"}
    spec["ports"] = [_without(port, "nodePort") for port in given.get("ports", ())]
    leads_elsewhere = "ports" in changes
    if leads_elsewhere:
        spec = _without(spec, *ROUTING_FIELDS)
    spec |= changes
    if spec.get("type") == "LoadBalancer" and _is_private(given.get("loadBalancerIP")):
        spec["type"] = "ClusterIP"  # it cannot have that address, and the one that it would get might be public
    if spec.get("type") != "LoadBalancer":
        spec = _without(spec, *LOAD_BALANCER_FIELDS)
    if spec.get("type") in ("LoadBalancer", "NodePort"):
        spec = _without(spec, "clusterIP")
    elif not spec.get("externalIPs"):
        spec = _without(spec, "externalTrafficPolicy")

    metadata = {"name": name, "labels": {**_without(dig(source, "metadata.labels", {}), *OWN_LABELS), **labels}}
    annotations = dig(source, "metadata.annotations", {})
    if annotations := _without(annotations, *(NAMING_ANNOTATIONS if leads_elsewhere else ())):
        metadata["annotations"] = annotations
    return {"apiVersion": kinds.SERVICE.api_version, "kind": kinds.SERVICE.name, "metadata": metadata, "spec": spec}


def _without(obj: Obj, *keys: str) -> Obj:
    return {key: value for key, value in obj.items() if key not in keys}


def _is_private(address: object) -> bool:
    try:
        return not ipaddress.ip_address(str(address)).is_global
    except ValueError:
        return False
