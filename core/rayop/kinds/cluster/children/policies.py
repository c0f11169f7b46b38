"""Keeps a cluster's NetworkPolicies: each is made before its group's first pod, and deleted after its last."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.policy_spec import PolicySpec
from rayop.kinds.cluster.render.policies import network_policy
from rayop.kube.kinds import Obj, controller, deleting, dig
from rayop.reconcile.plan import Write, create, difference, patch, remove

GATE = "RayClusterNetworkPolicy"


def reconcile_policies(cluster: Cluster) -> str:
    """Plan the writes, in a stage that comes before the pods'. Return why no pod can be made, if that is so."""
    world = cluster.world
    if not world.config.gate(GATE):
        return ""
    wanted = _wanted(cluster)
    if why := world.read.unavailable(kinds.NETWORK_POLICY, cluster.namespace):
        return why if wanted else ""
    blocker = ""
    writes: list[Write] = []
    for name, policy in wanted.items():
        existing = world.read.get(kinds.NETWORK_POLICY, cluster.namespace, name)
        if existing is None:
            writes.append(create(kinds.NETWORK_POLICY, policy, cluster.obj))
        elif controller(existing).get("uid") != cluster.uid:
            blocker = f"NetworkPolicy {name} belongs to someone else, and pods wait for their own: delete it"
            cluster.plan.warn(cluster.obj, "NetworkPolicyNameCollision", blocker)
        elif deleting(existing):
            blocker = f"waiting for the deleted NetworkPolicy {name} to go"
        elif write := _undo_edits(cluster, existing, policy):
            writes.append(write)
    cluster.plan.stage(*writes)
    if not cluster.problems:
        _delete_unwanted(cluster, wanted)
    return blocker


def _wanted(cluster: Cluster) -> dict[str, Obj]:
    options = cluster.spec.network_policy
    if options is None:
        return {}

    def render() -> dict[str, Obj]:
        policies = (network_policy(cluster.blueprint, options, pod_set.name) for pod_set in cluster.pod_sets)
        return {policy["metadata"]["name"]: policy for policy in policies}

    return cluster.world.memo(("policies", cluster.name), cluster.revision, render)


def _undo_edits(cluster: Cluster, existing: Obj, wanted: Obj) -> Write | None:
    """The whole spec is compared, unlike other children's: a field that someone adds can open a policy too."""

    def plan_patch() -> Write | None:
        labels = wanted["metadata"]["labels"]
        same_spec = PolicySpec.model_validate(existing["spec"]).model_dump() == (
            PolicySpec.model_validate(wanted["spec"]).model_dump()
        )
        if same_spec and labels.items() <= dig(existing, "metadata.labels", {}).items():
            return None
        changes = {"metadata": {"labels": labels}, "spec": difference(existing["spec"], wanted["spec"])}
        return patch(kinds.NETWORK_POLICY, existing, changes, cluster.obj)

    return cluster.world.memo(("policy", wanted["metadata"]["name"]), (existing, wanted), plan_patch)


def _delete_unwanted(cluster: Cluster, wanted: dict[str, Obj]) -> None:
    """Without the field, all go at once: the user has opened the cluster. A removed group's waits for its pods."""
    for policy in cluster.world.read.owned(kinds.NETWORK_POLICY, cluster.namespace, cluster.uid):
        group = dig(policy, "metadata.labels", {}).get(names.GROUP)
        if group is None or policy["metadata"]["name"] in wanted or deleting(policy):
            continue
        if not wanted or not cluster.pods[group]:
            cluster.plan.send(remove(kinds.NETWORK_POLICY, policy, cluster.obj))
