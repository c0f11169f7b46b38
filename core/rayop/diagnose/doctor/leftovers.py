"""Gangs that ask for resources and have no pods: quota that is held for nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rayop.api import kinds, names
from rayop.diagnose.explain.tree import workloads
from rayop.diagnose.findings import Finding
from rayop.diagnose.snapshot import Snapshot, title
from rayop.diagnose.subject import Subject
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj, controller, deleting, dig
from rayop.reconcile import plugin_calls
from rayop.scheduling.plugin import Plugin
from rayop.scheduling.workload import Ending

ABOUT = "idle gangs"
GRACE = 60
"""Seconds that a new gang may be without pods."""


def idle_gangs(seen: Snapshot) -> Iterator[Finding]:
    owned = [(plugin, kind) for plugin in seen.plugins for kind in plugin.declaration.owns]
    if unchecked := seen.unchecked(ABOUT, kinds.RAY_JOB, kinds.RAY_CLUSTER, kinds.POD, *(kind for _, kind in owned)):
        yield unchecked
        return
    found = [
        (obj, "no workload owns it")
        for plugin, kind in owned
        for obj in seen.read.everywhere(kind)
        if dig(obj, "metadata.labels", {}).get(names.PLUGIN) == plugin.name and not controller(obj)
    ]
    for workload in workloads(seen) if seen.knows(kinds.RAY_JOB) else ():
        s = Subject(seen.world(), workload).recall_plugins()
        if not any(pod_index.holding for pod_index in s.chain.pod_indexes):
            found += _idle(s, seen)
    asking = [(obj, why) for obj, why in found if _asks(obj.get("spec")) and not deleting(obj)]
    for obj, why in asking:
        resource = next(k.resource for _, k in owned if (k.api_version, k.name) == (obj["apiVersion"], obj["kind"]))
        command = f"kubectl delete -n {obj['metadata']['namespace']} {resource} {obj['metadata']['name']}"
        advice = "See `rayop explain`." if why.endswith("has made none") else f"Free it with `{command}`."
        yield Finding("warning", ABOUT, f"{title(obj)} may hold quota, and has no pods: {why}", advice)
    if not asking:
        yield Finding("ok", ABOUT, "no gang holds quota without pods")


def _idle(s: Subject, seen: Snapshot) -> Iterator[tuple[Obj, str]]:
    """Only a plugin knows whether its object holds anything, so an ended workload's is asked what it would undo."""
    if s.finished or s.suspended:
        plugin_calls.end(
            s.chain, Ending(how="suspended" if not s.finished else "failed" if s.state == "Failed" else "succeeded")
        )
        undone = {(write.kind.name, write.name) for write in s.chain.plan.writes}
        for obj in (obj for plugin in seen.plugins for obj in s.plugin_objects(plugin)):
            if (obj["kind"], obj["metadata"]["name"]) in undone:
                yield obj, f"{s.kind} {s.name} is {s.state}"
        return
    for plugin in filter(lambda plugin: not _queued(s, plugin), seen.plugins):
        for obj in s.plugin_objects(plugin):
            if seen.now - epoch(obj["metadata"].get("creationTimestamp")) > GRACE:
                yield obj, f"{s.kind} {s.name} has made none"


def _queued(s: Subject, plugin: Plugin) -> bool:
    return plugin.declaration.role == "admission" and any(s.chain.waits(only="admission"))


def _asks(spec: Any) -> bool:
    """KubeRay empties a finished job's gang and leaves it there, which does no harm."""
    if isinstance(spec, dict):
        amounts = (amount for name, amount in spec.items() if name in ("cpu", "memory") or name.endswith("/gpu"))
        return any(str(amount) != "0" for amount in amounts) or any(map(_asks, spec.values()))
    return isinstance(spec, list | tuple) and any(map(_asks, spec))
