"""The writes that bring a cluster's children and pods to its spec, a bounded batch at a time.

The head is made before any worker, and no pod is made unless the plugins say to proceed."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.kinds.cluster.children.keep import reconcile_children
from rayop.kinds.cluster.children.policies import reconcile_policies
from rayop.kinds.cluster.children.storage import reconcile_claim
from rayop.kinds.cluster.cluster import RECREATING, Cluster
from rayop.kinds.cluster.pods import gates, scaling
from rayop.kinds.cluster.render import fingerprint
from rayop.kinds.cluster.render.children import auth_secret
from rayop.kinds.cluster.render.injected.wait_for_gcs import SIZED_AS_RAY, with_wait_sized_as_ray
from rayop.kube.clock import duration
from rayop.kube.kinds import Obj
from rayop.plugin.edits import for_replica
from rayop.plugin.plugin import PluginError
from rayop.plugin.workload import PodSet
from rayop.reconcile.plan import Event, Ref, Write, create, delete
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang
from rayop.workload.lost_pods import describe_lost
from rayop.workload.notice import head_may_go

MAX_PODS_PER_PASS = 48
"""Pods made, and pods deleted, in one pass. Then other workloads get their turn."""
MAX_POD_PREFIX_CHARS = 50
"""With `-worker-` and a suffix of five, a pod's name is still a host name."""
TOKEN_BYTES = 32


class HeadRule(NamedTuple):
    is_final: bool = False
    """A lost head is not replaced, since its sidecar would run the job again."""
    is_held: bool = False
    """A new head gets the finalizer that keeps it until its job has seen how it ended."""


class Made(NamedTuple):
    gang: Gang
    """Held, if a plugin's edit failed."""
    blocker: str = ""
    """Why pods that are wanted and allowed are not being made."""


def reconcile_pods(cluster: Cluster, gang: Gang, head_rule: HeadRule) -> Made:
    """Plan the writes that bring children and pods to the spec."""
    if cluster.suspending:
        delete_pods(cluster, "the cluster is suspended")
        return Made(gang)
    if cluster.record.key == RECREATING:
        delete_pods(cluster, "the spec changed (Recreate)")
        return Made(gang)
    if cluster.wants_no_pods or not cluster.pod_sets:
        return Made(gang)
    blocker = _reconcile_children(cluster) if gang.proceeds or cluster.pods else ""
    head = cluster.pods.head
    if head is None and (head_rule.is_final or cluster.head_is_final):
        return Made(gang, blocker)
    _update_fingerprints(cluster, head)
    return _scale_groups(cluster, gang, head_rule, _why_no_new_head(cluster) or blocker)


def _reconcile_children(cluster: Cluster) -> str:
    """Returns why no pod can be made, if that is so."""
    world, plan, prune = cluster.world, cluster.plan, not cluster.problems
    blocker = reconcile_children(world, plan, cluster.obj, cluster.blueprint, cluster.revision, cluster.pods, prune)
    policy_blocker, claim_blocker = reconcile_policies(cluster), reconcile_claim(cluster)
    return blocker or policy_blocker or claim_blocker


def _why_no_new_head(cluster: Cluster) -> str:
    """Two heads must never run at once, so even a lost one keeps its place."""
    head = cluster.pods.head or cluster.any_head
    if head is None:
        return ""
    if head.lost_at is not None and not head.is_lost(cluster.world.now):
        cluster.plan.wake(head.lost_at)
    if head.is_lost(cluster.world.now):
        return f"waiting for the last head to go: {describe_lost(head)}"
    if head.owner != cluster.uid:
        return f"waiting for the head of an earlier cluster of this name to go: pod {head.name}"
    return ""


def delete_pods(cluster: Cluster, why: str) -> None:
    """Plan the deletion of all its pods, the head's once it would outlast the workers."""
    if head_may_go(cluster.pods, cluster.plan, cluster.world.now):
        _delete_groups(cluster, cluster.pods.groups, why)
    else:
        delete_workers(cluster, why)


def delete_workers(cluster: Cluster, why: str) -> None:
    _delete_groups(cluster, (name for name in cluster.pods.groups if name != names.HEAD_GROUP), why)


def _delete_groups(cluster: Cluster, group_names: Iterable[str], why: str) -> None:
    groups = (cluster.pods[name] for name in group_names if cluster.pods[name].staying)
    staying = (pod for group in groups for pod in group.pods.values() if not pod.terminating)
    # One pod beyond the batch shows that its group has more to come.
    _delete_batch(cluster, list(itertools.islice(staying, MAX_PODS_PER_PASS + 1)), why)


def _scale_groups(cluster: Cluster, gang: Gang, head_rule: HeadRule, blocker: str) -> Made:
    """All worker groups share one stage, so that one group's refusal does not hold up the next group."""
    allowed = {pod_set.name: pod_set for pod_set in gang.workload.pod_sets}
    may_create = gang.proceeds and not blocker
    gang_is_placed = cluster.gang_is_placed(gang.workload.pod_sets)
    created = 0
    to_delete: list[Pod] = []
    worker_writes: list[Write] = []
    for target in _targets(cluster, gang):
        group, pod_set = cluster.pods[target.name], allowed.get(target.name)
        # While a plugin holds the workload, failed pods are its evidence, and they hold nothing.
        leaving = [pod for pod in scaling.pods_to_delete(target, group) if gang.proceeds or not pod.finished]
        to_delete += leaving
        if pod_set is None:
            continue
        if not gang_is_placed and _spare_pods_come_later(cluster, pod_set):
            pod_set = dataclasses.replace(pod_set, count=pod_set.minimum)
            target = dataclasses.replace(target, wanted=pod_set.minimum)
        if gang.proceeds and group.gated:
            leaving_names = {pod.name for pod in leaving}
            try:
                worker_writes += gates.lifts(cluster, gang, target, pod_set, leaving_names)
            except PluginError as error:
                gang = plugin_calls.hold(gang, error)
            to_delete += gates.stranded(group, pod_set, leaving_names)
        pod_set = gates.pods_to_make(cluster, target, pod_set)
        if len(group) - len(target.lost) >= pod_set.count or not may_create or created >= MAX_PODS_PER_PASS:
            continue
        creations: list[Write] = []
        if pause := _why_paused(cluster, target.name):
            blocker = pause
        elif gang.proceeds:
            # After a refusal, one lot shows when the group is let in, and leaves the batch to the others.
            budget = 1 if target.creation_failed else MAX_PODS_PER_PASS - created
            try:
                creations = _creations(cluster, gang, head_rule, target, pod_set, budget)
            except PluginError as error:
                gang = plugin_calls.hold(gang, error)
        if not target.creation_failed:
            created += len(creations)
        if not created and cluster.pods.head is None:
            may_create = False  # workers come after the head
        if pod_set.role != "head":
            worker_writes += creations
        elif creations:
            _stage_secret(cluster)
            cluster.plan.stage(*creations)
    cluster.plan.stage(*worker_writes)
    _delete_batch(cluster, to_delete, "it is dead, surplus or listed in workersToDelete")
    return Made(gang, blocker)


def _spare_pods_come_later(cluster: Cluster, pod_set: PodSet) -> bool:
    """Beside the gang they could take the room that it needs. Ray's autoscaler must see its workers all the same."""
    return bool(pod_set.priority_class) or (cluster.starts_small and not cluster.spec.enable_in_tree_autoscaling)


def _targets(cluster: Cluster, gang: Gang) -> list[scaling.Target]:
    """What each group should look like, the head first."""
    config = cluster.world.config
    specs = {group.group_name: group for group in cluster.spec.worker_group_specs}
    indexed = config.gate("RayMultiHostIndexing")
    failed_batches = {failure.write.batch for failure in cluster.world.failures if failure.write.verb == "create"}
    targets = [scaling.Target(names.HEAD_GROUP, wanted=1, indexed=False)]
    for pod_set in cluster.pod_sets[1:]:
        # Ray must withdraw the pods of a group that has fallen back, whatever the config says.
        picks_surplus = config.random_pod_delete and pod_set.name not in cluster.record.fall_backs
        target = scaling.Target(
            pod_set.name,
            wanted=pod_set.count,
            hosts=pod_set.hosts if indexed else 1,
            workers_to_delete=specs[pod_set.name].scale_strategy.workers_to_delete,
            deletes_surplus=picks_surplus or not cluster.spec.enable_in_tree_autoscaling,
            indexed=indexed,
            lost=_without_places(cluster, gang, pod_set),
            creation_failed=_batch_name(cluster, pod_set.name) in failed_batches,
        )
        targets.append(target)
    if not cluster.problems:  # in an invalid spec, a group that seems removed may only be misnamed
        removed = (name for name in cluster.pods.groups if name != names.HEAD_GROUP and name not in specs)
        targets += [scaling.Target(name, wanted=0) for name in removed]
    return targets


def _without_places(cluster: Cluster, gang: Gang, pod_set: PodSet) -> list[Pod]:
    """The terminating workers that get a successor now: lost ones, and draining ones where the quota allows.

    A scheduler holds back a pod that its queue has no room for. What was admitted beforehand has room for no extra."""
    group, now = cluster.pods[pod_set.name], cluster.world.now
    if gang.chain.record.admission or pod_set.hosts > 1 or not cluster.pods.last_disrupted:
        return list(group.lost(now))
    return [pod for pod in group.terminating.values() if pod.disruption or pod.is_lost(now)]


def _batch_name(cluster: Cluster, group: str) -> str:
    return f"{cluster.name}/{group}"


def _role_in_events(group: str) -> str:
    return "HeadPod" if group == names.HEAD_GROUP else "WorkerPod"


def _why_paused(cluster: Cluster, group: str) -> str:
    crashes = cluster.record.crashes.get(group)
    resume_at = scaling.backoff_ends_at(crashes)
    if crashes is None or resume_at <= cluster.world.now:
        return ""
    cluster.plan.wake(resume_at)
    pause = duration(resume_at - crashes.at)
    return f"pods of {group} keep dying, so the next comes after a pause of {pause}: {crashes.why}"


def _stage_secret(cluster: Cluster) -> None:
    if cluster.blueprint.makes_secret:
        secret = auth_secret(cluster.blueprint, cluster.world.entropy(TOKEN_BYTES))
        original = cluster.annotations.get(names.TOKEN_FROM, "")
        cluster.plan.stage(create(kinds.SECRET, secret, cluster.obj, may_exist=True, copy_of=original))


def _creations(
    cluster: Cluster, gang: Gang, head_rule: HeadRule, target: scaling.Target, pod_set: PodSet, budget: int
) -> list[Write]:
    """For the group's missing pods. One lot is made even if it is over the budget. Raises PluginError."""
    group = cluster.pods[target.name]
    allowed = dataclasses.replace(target, wanted=pod_set.count)
    missing = scaling.missing_replicas(allowed, group, cluster.world.suffix)
    labels_of_pods = scaling.first_batch(missing, budget)
    if not labels_of_pods:
        return []
    template = gates.template_to_make(cluster, gang, pod_set)
    newest = next(reversed(group.pods.values()), None)
    if target.creation_failed or (newest and SIZED_AS_RAY in newest.annotations):
        template = with_wait_sized_as_ray(template)
    if pod_set.role == "head" and head_rule.is_held:
        finalizers = [*(template["metadata"].get("finalizers") or ()), names.HEAD_FINALIZER]
        template = {**template, "metadata": {**template["metadata"], "finalizers": finalizers}}

    what, batch = _role_in_events(target.name), _batch_name(cluster, target.name)
    still_missing = pod_set.count - len(group) + len(target.lost) - len(labels_of_pods)
    is_last_batch = still_missing < min(target.hosts, scaling.MAX_HOSTS_MADE_TOGETHER)
    # A job's first pods need no events of their own: the one for its cluster says it.
    starts_a_job = cluster.part_of_job and not cluster.provisioned
    done = None
    if is_last_batch and not starts_a_job:
        done = Event(Ref.to(cluster.obj), f"Created{what}", f"Created pods of group {target.name}")
    names_drawn: set[str] = set()
    pods = [_new_pod(cluster, template, target.name, labels, names_drawn) for labels in labels_of_pods]
    return [create(kinds.POD, pod, cluster.obj, what=what, batch=batch, done=done) for pod in pods]


def _new_pod(cluster: Cluster, template: Obj, group: str, labels: scaling.Labels, names_drawn: set[str]) -> Obj:
    """The operator draws the name, so that it can look the pod up when a reply is lost."""
    meta = {**template["metadata"], "labels": {**template["metadata"]["labels"], **labels}}
    if index := labels.get(names.REPLICA_INDEX):
        meta = for_replica(meta, index)
    if group == names.HEAD_GROUP:
        meta["annotations"] = {**meta["annotations"], **fingerprint.stamp(cluster.fingerprints)}
        if "name" not in meta:
            meta |= _draw_head_name(cluster)
    else:
        meta |= _draw_worker_name(cluster, group, names_drawn)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": template["spec"]}


def _draw_head_name(cluster: Cluster) -> Obj:
    name = f"{cluster.name[:MAX_POD_PREFIX_CHARS]}-head"
    if cluster.world.config.deterministic_head_pod_name:
        return {"name": name}
    return {"generateName": f"{name}-", "name": f"{name}-{cluster.world.suffix()}"}


def _draw_worker_name(cluster: Cluster, group: str, names_drawn: set[str]) -> Obj:
    prefix = f"{cluster.name}-{group}"[:MAX_POD_PREFIX_CHARS].lower().replace("_", "-").replace(".", "-") + "-worker-"
    while True:  # among 5,000 pods, two are more likely than not to draw the same name
        name = prefix + cluster.world.suffix()
        if name not in names_drawn and name not in cluster.pods[group].pods:
            names_drawn.add(name)
            return {"generateName": prefix, "name": name}


def _delete_batch(cluster: Cluster, pods: list[Pod], why: str) -> None:
    """Plan the deletion of as many as one pass may delete. A group's event comes with its last batch."""
    if len(pods) == 1 and pods[0].dead:
        why = f"{pods[0].name} is dead: {pods[0].reason} {pods[0].message}".strip()
    groups_with_more = {pod.group for pod in pods[MAX_PODS_PER_PASS:]}
    for pod in pods[:MAX_PODS_PER_PASS]:
        what = _role_in_events(pod.group)
        done = None
        if pod.group not in groups_with_more:
            done = Event(Ref.to(cluster.obj), f"Deleted{what}", f"Deleted pods of group {pod.group}: {why}")
        cluster.plan.send(delete(kinds.POD, pod.name, pod.uid, cluster.obj, what=what, done=done))


def _update_fingerprints(cluster: Cluster, head: Pod | None) -> None:
    """Adopt another operator's head as it is, and keep up with groups that have no pod to restart."""
    if head is None or head.terminating or cluster.problems or cluster.labels.get(names.ORIGIN_KIND):
        return
    stamped = fingerprint.stamped(head.annotations)
    wanted = dict(cluster.fingerprints)
    for group in wanted:
        if group in stamped and cluster.pods[group]:
            wanted[group] = stamped[group]
    if wanted != stamped:
        body = {"metadata": {"uid": head.uid, "annotations": fingerprint.stamp(wanted)}}
        cluster.plan.stage(Write("patch", kinds.POD, head.name, body, Ref.to(cluster.obj), what="HeadPod"))
