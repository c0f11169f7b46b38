"""A PodGroup's `subGroupPolicy`, which places each replica whole, and keeps a replica or a group to one HyperNode.

A policy depends only on a group's minimum, so the PodGroup stays as it is when an autoscaler scales the group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rayop import GROUP_LABEL, REPLICA_NAME_LABEL, Object, PodSet, Workload, dig
from rayop_volcano.api import MODE_LABEL, TIER_LABEL

SENT_ANNOTATION = "rayop.io/sub-group-policies"
"""Set in the write that sets the policies. A PodGroup that has this and lacks them shows a CRD from before 1.14."""
MAX_TIER_DIGITS = 9


@dataclass(frozen=True)
class Policies:
    items: list[Object] | None = None
    sent: bool = False
    """Whether the PodGroup gets `SENT_ANNOTATION`."""
    warnings: Sequence[str] = ()


def topology_problem(labels: Mapping[str, str]) -> str:
    mode, tier = labels.get(MODE_LABEL), labels.get(TIER_LABEL)
    tier_is_valid = tier is None or (tier.isdecimal() and len(tier) <= MAX_TIER_DIGITS)
    if mode in (None, "hard", "soft") and tier_is_valid:
        return ""
    return f"{MODE_LABEL} must be hard or soft, and {TIER_LABEL} a whole number: they are {mode!r} and {tier!r}"


def topology(labels: Mapping[str, str]) -> Object | None:
    """The `networkTopology` that the labels ask for, if they are valid."""
    mode, tier = labels.get(MODE_LABEL), labels.get(TIER_LABEL)
    if not (mode or tier) or topology_problem(labels):
        return None
    return {"mode": mode or "hard", **({"highestTierAllowed": int(tier)} if tier else {})}


def topology_warnings(labels: Mapping[str, str], where: str = "") -> Iterator[str]:
    if labels.get(MODE_LABEL) == "hard" and not labels.get(TIER_LABEL):
        yield f"{where}{MODE_LABEL} is hard and {TIER_LABEL} is not set, so nothing is constrained"


def template_labels(pod_set: PodSet) -> Mapping[str, str]:
    labels: Mapping[str, str] = pod_set.template["metadata"]["labels"]
    return labels


def policies_for(workload: Workload, pod_sets: Sequence[PodSet], existing: Object | None) -> Policies:
    """The policies of the PodGroup that holds `pod_sets`. A gang that needs none has none, on any Volcano."""
    ray_sets = [pod_set for pod_set in pod_sets if pod_set.role != "submitter"]
    in_need = [pod_set for pod_set in ray_sets if _needs_policy(workload, pod_set)]
    was_sent = SENT_ANNOTATION in dig(existing, "metadata.annotations", {})
    if was_sent and not dig(existing, "spec.subGroupPolicy"):
        return Policies(sent=True, warnings=[_too_old(in_need)] if in_need else [])
    warnings = [warning for pod_set in in_need for warning in _warnings(pod_set, existing)]
    helpful = any(not _obstacle(pod_set, existing) for pod_set in in_need)
    if not (helpful or was_sent or _starts_with_spare_pods(workload, ray_sets)):
        return Policies(warnings=warnings)
    # Every set gets one. Otherwise spare pods may take the room first, and the gang never starts.
    items = [_policy(pod_set, existing) for pod_set in ray_sets]
    return Policies(items, sent=True, warnings=warnings)


def _too_old(in_need: Sequence[PodSet]) -> str:
    groups = ", ".join(pod_set.name for pod_set in in_need)
    return (
        f"this Volcano has no subGroupPolicy (it needs 1.14), so the pods of {groups} are placed one by one above the"
        " minimum, and a topology on a template is ignored"
    )


def _starts_with_spare_pods(workload: Workload, pod_sets: Sequence[PodSet]) -> bool:
    """With no policy Volcano takes pods of the same second in any order, so spare workers can crowd out the head."""
    if not workload.autoscaling or any(pod_set.placed for pod_set in workload.pod_sets):
        return False
    return any(pod_set.count > pod_set.minimum for pod_set in pod_sets if not pod_set.priority_class)


def _needs_policy(workload: Workload, pod_set: PodSet) -> bool:
    may_have_spare_replicas = workload.elastic or bool(pod_set.priority_class)
    return (pod_set.hosts > 1 and may_have_spare_replicas) or topology(template_labels(pod_set)) is not None


def _policy(pod_set: PodSet, existing: Object | None) -> Object:
    policy: dict[str, object] = {"name": pod_set.name, "labelSelector": {"matchLabels": {GROUP_LABEL: pod_set.name}}}
    if pod_set.hosts > 1 and pod_set.indexed:
        key, size, minimum = REPLICA_NAME_LABEL, pod_set.hosts, pod_set.minimum // pod_set.hosts
    else:  # the whole group is one subgroup
        key, size, minimum = GROUP_LABEL, max(pod_set.minimum, 1), min(pod_set.minimum, 1)
    policy |= {"matchLabelKeys": [key], "subGroupSize": size, "minSubGroups": minimum}
    if (wanted := topology(template_labels(pod_set))) and not _obstacle(pod_set, existing):
        policy["networkTopology"] = wanted
    return policy


def _obstacle(pod_set: PodSet, existing: Object | None) -> str:
    """Why the group's pods cannot be treated as its template asks. Empty if they can."""
    if pod_set.hosts > 1:
        return "" if pod_set.indexed else "its replicas cannot be told apart without the gate RayMultiHostIndexing"
    policies = dig(existing, "spec.subGroupPolicy", ())
    constrained = any(policy.get("name") == pod_set.name and policy.get("networkTopology") for policy in policies)
    if pod_set.placed and not constrained:  # they may span HyperNodes, and then no replacement could be placed
        return "its pods were placed without the topology, which applies from the next attempt"
    return ""


def _warnings(pod_set: PodSet, existing: Object | None) -> Iterator[str]:
    where = f"group {pod_set.name}: "
    if obstacle := _obstacle(pod_set, existing):
        yield where + obstacle
    yield from topology_warnings(template_labels(pod_set), where)
