"""The Leases by which operators know of each other."""

from __future__ import annotations

from rayop.kube.kinds import Kind, Obj, dig

SHARED_LEASE = "ray-operator-leader"
"""The Lease that KubeRay's leader holds, and rayop's too when it serves every namespace."""
RAYOP_HOLDER = "rayop_"
"""How a leader's holderIdentity begins when it is rayop."""
CLAIM = "rayop-namespace"
"""The Lease, in each namespace that a rayop serves, that keeps other rayops out.

Its holder is an installation, named by its leader's Lease as NAMESPACE/NAME. So it outlasts a change of leader."""
SHARED_LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases", fields=f"metadata.name={SHARED_LEASE}")


def holder(lease: Obj | None) -> str:
    return str(dig(lease, "spec.holderIdentity", ""))
