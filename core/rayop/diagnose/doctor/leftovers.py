"""Gangs that ask for resources and have no pods: quota that is held for nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rayop.api import kinds, names
from rayop.diagnose.explain.lookup import workloads
from rayop.diagnose.findings import Finding
from rayop.diagnose.snapshot import Snapshot, title
from rayop.diagnose.subject import Subject
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, controller, deleting, dig
from rayop.plugin.plugin import Plugin
from rayop.plugin.workload import Ending
from rayop.workload.admit import plugin_calls

ABOUT = "idle gangs"
NEW_GANG_GRACE_SECONDS = 60
"""How long a new gang may be without pods."""


@dataclass(frozen=True)
class IdleGang:
    obj: Obj
    why: str
    still_wanted: bool = False
    """Its workload has neither ended nor been suspended, so deleting the gang would not help."""


def check_idle_gangs(snapshot: Snapshot) -> Iterator[Finding]:
    gang_kinds = [kind for plugin in snapshot.plugins for kind in plugin.declaration.owns]
    if unchecked := snapshot.unchecked(ABOUT, kinds.RAY_JOB, kinds.RAY_CLUSTER, kinds.POD, *gang_kinds):
        yield unchecked
        return
    idle = [*_orphans(snapshot), *_gangs_without_pods(snapshot)]
    holding = [gang for gang in idle if _requests_resources(gang.obj.get("spec")) and not deleting(gang.obj)]
    resources = {(version, kind.name): kind.resource for kind in gang_kinds for version in kind.api_versions}
    for gang in holding:
        meta, resource = gang.obj["metadata"], resources[gang.obj["apiVersion"], gang.obj["kind"]]
        command = f"kubectl delete -n {meta['namespace']} {resource} {meta['name']}"
        advice = "See `rayop explain`." if gang.still_wanted else f"Free it with `{command}`."
        yield Finding("warning", ABOUT, f"{title(gang.obj)} may hold quota, and has no pods: {gang.why}", advice)
    if not holding:
        yield Finding("ok", ABOUT, "no gang holds quota without pods")


def _orphans(snapshot: Snapshot) -> Iterator[IdleGang]:
    for plugin in snapshot.plugins:
        for kind in plugin.declaration.owns:
            for obj in snapshot.read.everywhere(kind):
                made_by_plugin = dig(obj, "metadata.labels", {}).get(names.PLUGIN) == plugin.name
                if made_by_plugin and not controller(obj):
                    yield IdleGang(obj, "no workload owns it")


def _gangs_without_pods(snapshot: Snapshot) -> Iterator[IdleGang]:
    if not snapshot.knows(kinds.RAY_JOB):
        return
    for workload in workloads(snapshot):
        subject = Subject(snapshot.world(), workload)
        subject.infer_plugins()
        if any(pod_index.holding for pod_index in subject.chain.pod_indexes):
            continue
        if subject.finished or subject.suspended:
            yield from _unreleased_gangs(snapshot, subject)
        else:
            yield from _unused_gangs(snapshot, subject)


def _unreleased_gangs(snapshot: Snapshot, subject: Subject) -> Iterator[IdleGang]:
    """Only a plugin knows whether its object holds anything, so an ended workload's is asked what it would undo."""
    undone = {(write.kind.name, write.name) for write in plugin_calls.end(subject.chain, _ending(subject)).releases}
    for plugin in snapshot.plugins:
        for obj in subject.plugin_objects(plugin):
            if (obj["kind"], obj["metadata"]["name"]) in undone:
                yield IdleGang(obj, f"{subject.kind} {subject.name} is {subject.state}")


def _ending(subject: Subject) -> Ending:
    if not subject.finished:
        return Ending(how="suspended")
    return Ending(how="failed" if subject.failed else "succeeded")


def _unused_gangs(snapshot: Snapshot, subject: Subject) -> Iterator[IdleGang]:
    for plugin in snapshot.plugins:
        if _is_queued(subject, plugin):
            continue
        for obj in subject.plugin_objects(plugin):
            if snapshot.now - epoch(obj["metadata"].get("creationTimestamp")) > NEW_GANG_GRACE_SECONDS:
                yield IdleGang(obj, f"{subject.kind} {subject.name} has made none", still_wanted=True)


def _is_queued(subject: Subject, plugin: Plugin) -> bool:
    return plugin.declaration.role == "admission" and any(subject.chain.waits(only="admission"))


def _requests_resources(spec: Any) -> bool:
    """KubeRay empties a finished job's gang and leaves it there, which does no harm."""
    if isinstance(spec, dict):
        amounts = (amount for name, amount in spec.items() if name in ("cpu", "memory") or name.endswith("/gpu"))
        return any(str(amount) != "0" for amount in amounts) or any(map(_requests_resources, spec.values()))
    return isinstance(spec, list | tuple) and any(map(_requests_resources, spec))
