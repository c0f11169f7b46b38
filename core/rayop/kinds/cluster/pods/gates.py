"""Lifts the scheduling gate from workers that were made beyond a plugin's `limits`, once the limit has risen.

Ray's autoscaler cannot take back a request that has no pod, so under autoscaling the refused workers exist, gated.
A group never has more ungated pods than its limit, and a replica is let through whole."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Iterator, Mapping
from typing import Any

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.cache.pod_index import Group
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.pods.scaling import Target
from rayop.kube.kinds import Obj
from rayop.plugin.edits import for_replica
from rayop.plugin.workload import PodSet
from rayop.reconcile.plan import Ref, Write, delete
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_edits import admission_labels, edited_template

MAX_LIFTS_PER_GROUP = 48
"""In one pass. A wider replica is let through over several."""


def pods_to_make(cluster: Cluster, target: Target, allowed: PodSet) -> PodSet:
    """The pod set to grow the group to: `allowed`, or once that has its pods, the whole group with a gate on it."""
    group = cluster.pods[target.name]
    at_limit = (
        len(group) - len(target.lost) >= allowed.count and cluster.spec.enable_in_tree_autoscaling and cluster.pods.head
    )
    if allowed.role != "worker" or not (group.gated or at_limit):
        return allowed
    count = target.wanted if cluster.spec.enable_in_tree_autoscaling else allowed.count
    spec = allowed.template["spec"]
    gates = [*spec.get("schedulingGates", ()), {"name": names.LIMIT_GATE}]
    return dataclasses.replace(
        allowed, count=count, template={**allowed.template, "spec": {**spec, "schedulingGates": gates}}
    )


def template_to_make(cluster: Cluster, gang: Gang, pod_set: PodSet) -> Obj:
    """A pod beyond the limit gets admission's labels only with its lift. Raises PluginError.

    A queue that saw them sooner could give this pod a free place, while the gate is lifted from another."""
    template = edited_template(gang, pod_set)
    if {"name": names.LIMIT_GATE} not in template["spec"].get("schedulingGates", ()):
        return template
    withheld = admission_labels(gang, pod_set) - set(_unedited(cluster, pod_set.name)["metadata"]["labels"])
    labels = {key: value for key, value in template["metadata"]["labels"].items() if key not in withheld}
    return {**template, "metadata": {**template["metadata"], "labels": labels}}


def _unedited(cluster: Cluster, group: str) -> Mapping[str, Any]:
    return next(pod_set.template for pod_set in cluster.pod_sets if pod_set.name == group)


def lifts(cluster: Cluster, gang: Gang, target: Target, allowed: PodSet, leaving: Container[str]) -> list[Write]:
    """The writes that let through as many replicas as `allowed` has room for, bar `leaving`. Raises PluginError."""
    group = cluster.pods[target.name]
    lost = sum(not pod.finished and pod.name not in group.gated for pod in target.lost)
    room = allowed.count - (group.holding - lost)
    if not group.gated or room <= 0:
        return []
    pods: list[Pod] = []
    for replica in _gated_replicas(target, group, leaving):
        if len(pods) + len(replica) > room or len(pods) >= MAX_LIFTS_PER_GROUP:
            break
        pods += replica
    edits = _plugin_edits(_unedited(cluster, target.name), edited_template(gang, allowed))
    return [_lift(cluster, pod, edits) for pod in pods[:MAX_LIFTS_PER_GROUP]]


def stranded(group: Group, allowed: PodSet, leaving: Container[str]) -> list[Pod]:
    """The pods of a replica that is partly through, if the limit has since fallen too far for the rest of it."""
    for name in sorted(group.partly_gated):
        staying = [pod for pod in group.replicas[name].values() if not pod.terminating and pod.name not in leaving]
        still_gated = sum(pod.name in group.gated for pod in staying)
        soon_free = sum(not pod.finished and pod.name not in group.gated for pod in group.terminating.values())
        if still_gated and group.holding - soon_free + still_gated > allowed.count:
            return staying
    return []


def _gated_replicas(target: Target, group: Group, leaving: Container[str]) -> Iterator[list[Pod]]:
    """The gated pods of each whole replica. One that is partly through comes first, then the lowest index."""
    by_replica: dict[str, list[Pod]] = {}
    for pod in group.gated.values():
        if not pod.terminating and pod.name not in leaving:
            by_replica.setdefault(pod.labels.get(names.REPLICA_NAME, pod.name), []).append(pod)
    for name, pods in sorted(by_replica.items(), key=lambda item: (len(item[1]), _index(item[1][0]), item[0])):
        if target.hosts == 1 or len(group.replicas.get(name, ())) == target.hosts:
            yield pods


def _index(pod: Pod) -> int:
    label = pod.labels.get(names.REPLICA_INDEX, "")
    return int(label) if label.isdecimal() else 0


def _plugin_edits(unedited: Mapping[str, Any], edited: Obj) -> Obj:
    """What plugins now add to the template, of what a gated pod can still be given. Admission may have changed it."""

    def changed(part: str, field: str) -> Obj:
        before = unedited[part].get(field, {})
        return {key: value for key, value in edited[part].get(field, {}).items() if before.get(key) != value}

    tolerations = [
        each for each in edited["spec"].get("tolerations", ()) if each not in unedited["spec"].get("tolerations", ())
    ]
    return {
        "metadata": {field: changed("metadata", field) for field in ("labels", "annotations")},
        "spec": {"nodeSelector": changed("spec", "nodeSelector"), "tolerations": tolerations},
    }


def _lift(cluster: Cluster, pod: Pod, edits: Obj) -> Write:
    selector, tolerations = pod.gated_spec.get("nodeSelector", {}), pod.gated_spec.get("tolerations", ())
    if any(selector.get(key, value) != value for key, value in edits["spec"]["nodeSelector"].items()):
        # Kubernetes lets a gated pod's selector grow, but not change. So the pod is made anew.
        return delete(kinds.POD, pod.name, pod.uid, cluster.obj, what="WorkerPod")
    spec: Obj = {"schedulingGates": [{"name": gate} for gate in pod.gates if gate != names.LIMIT_GATE] or None}
    if edits["spec"]["nodeSelector"]:
        spec["nodeSelector"] = edits["spec"]["nodeSelector"]
    if missing := [each for each in edits["spec"]["tolerations"] if each not in tolerations]:
        spec["tolerations"] = [*tolerations, *missing]
    metadata = {**for_replica(edits["metadata"], str(_index(pod))), "uid": pod.uid}
    body = {"metadata": metadata, "spec": spec}
    batch = f"{cluster.name}/{pod.group}"
    return Write("patch", kinds.POD, pod.name, body, Ref.to(cluster.obj), what="WorkerPod", batch=batch)
