"""The writes that bring a cluster's children and pods to its spec, a bounded batch at a time."""

from __future__ import annotations

import dataclasses
import itertools

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.controllers.cluster import scaling
from rayop.controllers.cluster.children import reconcile_children
from rayop.controllers.cluster.cluster import RECREATING, Cluster
from rayop.controllers.cluster.render import fingerprint
from rayop.controllers.cluster.render.children import auth_secret
from rayop.kube.clock import duration
from rayop.kube.kinds import Obj
from rayop.reconcile import plugin_calls
from rayop.reconcile.gang import Gang
from rayop.reconcile.plan import Event, Ref, Write, create, delete
from rayop.reconcile.plugin_edits import edited_template
from rayop.scheduling.plugin import PluginError
from rayop.scheduling.workload import PodSet

BATCH = 48
"""Pods made, and pods deleted, in one pass. Then other workloads get their turn."""


def reconcile_pods(cluster: Cluster, gang: Gang) -> Gang:
    """Plan the writes that bring children and pods to the spec. Returns the gang, held if a plugin's edit failed."""
    if cluster.suspending or cluster.record.key == RECREATING:
        delete_pods(cluster, "the cluster is suspended" if cluster.suspending else "the spec changed (Recreate)")
    if cluster.resting or cluster.record.key == RECREATING or not cluster.pod_sets:
        return gang
    allowed = {pod_set.name: pod_set for pod_set in gang.workload.pod_sets}
    if gang.proceeds or cluster.pods:
        world, plan, prune = cluster.world, cluster.plan, not cluster.problems
        cluster.obstacle = reconcile_children(
            world, plan, cluster.obj, cluster.blueprint, cluster.revision, cluster.pods, prune
        )
    head = cluster.pods.head
    if cluster.head_is_final and head is None:
        return gang
    if head is None and any(pod_index.head for pod_index in cluster.namesakes.values()):
        cluster.obstacle = "waiting for the head of an earlier cluster of this name to go"
    _restamp(cluster, head)
    going: list[Pod] = []
    budget = BATCH if gang.proceeds and not cluster.obstacle else 0
    for target in _targets(cluster):
        group = cluster.pods[target.name]
        # While a plugin holds the workload, failed pods are its evidence, and they hold nothing.
        going += [pod for pod in scaling.pods_to_delete(target, group) if gang.proceeds or not pod.finished]
        if (pod_set := allowed.get(target.name)) and len(group) < pod_set.count and budget > 0:
            try:
                budget -= _grow(cluster, gang, target, pod_set, budget)
            except PluginError as error:
                gang = plugin_calls.hold(gang, error)
            if head is None and budget == BATCH:
                budget = 0  # workers come after the head
    _delete(cluster, going, "it is dead, surplus or listed in workersToDelete")
    return gang


def delete_pods(cluster: Cluster, why: str) -> None:
    groups = (group for group in cluster.pods.groups.values() if group.staying)
    staying = (pod for group in groups for pod in group.pods.values() if not pod.terminating)
    _delete(cluster, list(itertools.islice(staying, BATCH + 1)), why)


def _targets(cluster: Cluster) -> list[scaling.Target]:
    config, specs = cluster.world.config, {group.group_name: group for group in cluster.spec.worker_group_specs}
    indexed = config.gate("RayMultiHostIndexing")
    refused = {failure.write.batch for failure in cluster.world.failures if failure.write.verb == "create"}
    trims = config.random_pod_delete or not cluster.spec.enable_in_tree_autoscaling
    targets = [scaling.Target(names.HEAD_GROUP, 1, indexed=False)]
    for pod_set in cluster.pod_sets[1:]:
        name, hosts = pod_set.name, pod_set.hosts if indexed else 1
        named = specs[name].scale_strategy.workers_to_delete
        targets.append(
            scaling.Target(name, pod_set.count, hosts, named, trims, indexed, f"{cluster.name}/{name}" in refused)
        )
    if not cluster.problems:  # in an invalid spec, a group that seems removed may only be misnamed
        targets += [
            scaling.Target(name, 0) for name in cluster.pods.groups if name != names.HEAD_GROUP and name not in specs
        ]
    return targets


def _grow(cluster: Cluster, gang: Gang, target: scaling.Target, pod_set: PodSet, budget: int) -> int:
    crashes, now = cluster.record.crashes.get(target.name), cluster.world.now
    if crashes and (at := scaling.backoff_ends_at(crashes)) > now:
        pause = duration(at - crashes.at)
        cluster.obstacle = (
            f"pods of {target.name} keep dying, so the next comes after a pause of {pause}: {crashes.why}"
        )
        cluster.plan.wake(at)
        return 0
    allowed = dataclasses.replace(target, wanted=pod_set.count)
    replicas = scaling.missing_replicas(allowed, cluster.pods[target.name], cluster.world.suffix)
    labels = [each for replica in itertools.islice(replicas, max(1, budget // target.hosts)) for each in replica]
    if not labels or not gang.proceeds:
        return 0
    template = edited_template(gang, pod_set)
    head = pod_set.role == "head"
    if head and cluster.blueprint.makes_secret:
        secret = auth_secret(cluster.blueprint, cluster.world.entropy(32))
        cluster.plan.stage(create(kinds.SECRET, secret, cluster.obj, may_exist=True))
    what = "HeadPod" if head else "WorkerPod"
    # A job's first pods need no events of their own: the one for its cluster says it. Else the last batch has one.
    more = len(cluster.pods[target.name]) + len(labels) + target.hosts <= pod_set.count
    quiet = more or (cluster.part_of_job and not cluster.provisioned)
    done = None if quiet else Event(Ref.to(cluster.obj), f"Created{what}", f"Created pods of group {target.name}")
    drawn: set[str] = set()
    pods = (_pod(cluster, template, target.name, each, drawn) for each in labels)
    writes = [
        create(kinds.POD, pod, cluster.obj, what=what, batch=f"{cluster.name}/{target.name}", done=done) for pod in pods
    ]
    last = cluster.plan.stages[-1] if cluster.plan.stages else []
    if last and last[0].what == "WorkerPod":
        last += writes  # one group's refusal must not hold up the next group
    else:
        cluster.plan.stage(*writes)
    return len(writes)


def _pod(cluster: Cluster, template: Obj, group: str, labels: scaling.Labels, drawn: set[str]) -> Obj:
    """The operator draws the name, so that it can look the pod up when a reply is lost."""
    meta = {**template["metadata"], "labels": {**template["metadata"]["labels"], **labels}}
    if group != names.HEAD_GROUP:
        prefix = f"{cluster.name}-{group}"[:50].lower().replace("_", "-").replace(".", "-") + "-worker-"
        while (name := prefix + cluster.world.suffix()) in drawn or name in cluster.pods[group].pods:
            pass  # among 5,000 pods, two are more likely than not to draw the same name
        drawn.add(name)
        meta.update(generateName=prefix, name=name)
    else:
        meta["annotations"] = {**meta["annotations"], **fingerprint.stamp(cluster.fingerprints)}
        prefix = f"{cluster.name[:50]}-head-"
        if cluster.world.config.deterministic_head_pod_name:
            meta.setdefault("name", prefix[:-1])
        elif "name" not in meta:
            meta.update(generateName=prefix, name=prefix + cluster.world.suffix())
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": template["spec"]}


def _delete(cluster: Cluster, pods: list[Pod], why: str) -> None:
    """A group's event comes with its last batch."""
    later = {pod.group for pod in pods[BATCH:]}
    for pod in pods[:BATCH]:
        what = "HeadPod" if pod.group == names.HEAD_GROUP else "WorkerPod"
        cause = f"{pod.name} is dead: {pod.reason} {pod.message}".strip() if pod.dead and len(pods) == 1 else why
        message = f"Deleted pods of group {pod.group}: {cause}"
        done = None if pod.group in later else Event(Ref.to(cluster.obj), f"Deleted{what}", message)
        cluster.plan.independent.append(delete(kinds.POD, pod.name, pod.uid, cluster.obj, what=what, done=done))


def _restamp(cluster: Cluster, head: Pod | None) -> None:
    """Adopt another operator's head as it is, and keep up with groups that have no pod to restart."""
    if head is None or head.terminating or cluster.problems or cluster.labels.get(names.ORIGIN_KIND):
        return
    stamped = fingerprint.stamped(head.annotations)
    wanted = {
        name: stamped.get(name, text) if cluster.pods[name] else text for name, text in cluster.fingerprints.items()
    }
    if wanted != stamped:
        body = {"metadata": {"uid": head.uid, "annotations": fingerprint.stamp(wanted)}}
        cluster.plan.stage(Write("patch", kinds.POD, head.name, body, Ref.to(cluster.obj), what="HeadPod"))
