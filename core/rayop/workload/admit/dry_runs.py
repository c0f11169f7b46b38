"""Sizes the pods that an admission plugin asks for as the API server will make them, webhooks and all.

A pass does no I/O, so it decides with the replies that it has, and lists in its plan the dry runs that it relies on.
The operator carries out no plan whose dry runs are unanswered: it sends them, and decides again. So nothing is stored,
and after a restart no request is made or changed before the replies are back."""

from __future__ import annotations

from dataclasses import replace

from rayop.api import names
from rayop.kube.frozen import freeze
from rayop.kube.kinds import Obj, owner_reference
from rayop.kube.quantity import Resources
from rayop.plugin.answers import Decision
from rayop.plugin.edits import for_replica
from rayop.plugin.plugin import Plugin
from rayop.plugin.requests import effective_requests
from rayop.plugin.workload import PodSet
from rayop.reconcile.plan import DryRun
from rayop.workload.admit.gang import Gang


def with_dry_run_sizes(gang: Gang) -> Gang:
    """The gang as an admission plugin is to see it. Later ones see the sizes that the first did."""
    if gang.dry_runs is not None:
        return gang
    workload, has_pods = gang.workload, any(gang.chain.pod_indexes)
    pod_sets, relied_on = [], {}
    for pod_set in workload.pod_sets:
        dry_run = _dry_run(gang, pod_set)
        reply = gang.chain.world.dry_run_replies.get(pod_set.name)
        pod_sets.append(_as_made(pod_set, reply.spec) if reply and reply.digest == dry_run.digest else pod_set)
        # Once the job is sent, a submitter that turned out larger could only be refused, and the job would never start.
        too_late = pod_set.role == "submitter" and workload.ready
        if not too_late and (not has_pods or pod_set.placed < pod_set.count):
            relied_on[pod_set.name] = dry_run
    if all(new is old for new, old in zip(pod_sets, workload.pod_sets, strict=True)):
        return gang._replace(dry_runs=relied_on)
    return gang._replace(dry_runs=relied_on, revised=replace(workload, pod_sets=tuple(pod_sets)))


def plan_dry_runs(gang: Gang, plugin: Plugin, decision: Decision) -> None:
    """A plugin that only follows its scheduler, or lets the workload pass, costs no dry run."""
    declaration = plugin.declaration
    makes_request = decision.intents or decision.request is not None or declaration.shares_out
    if declaration.role == "admission" and makes_request and gang.dry_runs:
        gang.chain.plan.rely_on(gang.dry_runs)


def _dry_run(gang: Gang, pod_set: PodSet) -> DryRun:
    owner = gang.chain.owner

    def build() -> DryRun:
        meta, spec = for_replica(pod_set.template["metadata"], "0"), dict(pod_set.template["spec"])
        if gang.workload.autoscaling and spec.get("serviceAccountName") == meta["labels"].get(names.CLUSTER):
            spec.pop("serviceAccountName", None)  # the operator makes that account only after admission
        metadata = {
            "generateName": "ray-dry-run-",
            "namespace": gang.chain.namespace,
            "ownerReferences": [owner_reference(owner)],
            "labels": meta["labels"],
            "annotations": meta.get("annotations", {}),
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        return DryRun(names.digest(pod, 32), pod)

    return gang.chain.world.memo(("dry run", pod_set.name), (pod_set.template,), build)


def _as_made(pod_set: PodSet, spec: Obj) -> PodSet:
    """It is never made smaller, since a later dry run may be refused, and the template's size then stands."""
    requests = pod_set.requests | effective_requests(spec)
    injected = Resources((requests - pod_set.requests).as_json())
    if not injected:
        return pod_set
    return replace(pod_set, requests=requests, injected=injected, dry_run=freeze(spec))
