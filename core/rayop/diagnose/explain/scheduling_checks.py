"""Checks for a workload that waits for admission, or whose pods wait for nodes."""

from __future__ import annotations

from dataclasses import replace

from rayop.api import names
from rayop.cache.pod import Pod
from rayop.diagnose.explain.blocker import (
    ADMISSION,
    ASK_FOR_DOCTOR,
    GANG,
    WORKLOAD,
    Blocker,
    cluster_condition,
    wait_message,
)
from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.subject import Subject
from rayop.kinds.cluster.status import WAITING
from rayop.plugin.answers import Wait
from rayop.plugin.plugin import Plugin


def _plugin_blocker(subject: Subject, snapshot: Snapshot, at: str, plugin: Plugin, wait: Wait) -> Blocker:
    """What a plugin says of the wait, with a note on what this user was not allowed to show it."""
    forbidden = snapshot.forbidden & set(plugin.kinds)
    forbidden_cluster_wide = sorted(kind.resource for kind in forbidden if not kind.namespaced)
    details = list(wait.details)
    if details and snapshot.partial & set(plugin.declaration.owns):
        details.append("(you may not read other namespaces, so more may hold or wait)")
    elif not details and forbidden_cluster_wide:
        details = [
            f"asked: {subject.chain.workload.requests}",
            f"(you may not read {', '.join(forbidden_cluster_wide)}, which would say more)",
        ]
    stored = wait_message(subject)
    if forbidden and stored and stored != wait.message and not subject.suspended:
        # The operator asked the same plugin, and could show it more.
        advice = "Check the workload's queue label, or show this to whoever runs the queue."
        return Blocker(at, stored, advice, details)
    return Blocker(at, wait.message, wait.advice, details)


def check_not_admitted(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    plugin, wait = next(subject.chain.waits(detailed=True, only="admission"), (None, None))
    if subject.chain.submitter_suspended:
        if wait:
            return Blocker(names.SUBMITTER_GROUP, wait.message, wait.advice)
        text = "the submitter Job was suspended by another controller, such as a job queue"
        return Blocker(names.SUBMITTER_GROUP, text, "Have that queue admit RayJobs, or leave this namespace alone.")
    if plugin and wait and not _is_held_before(plugin, subject):
        return _plugin_blocker(subject, snapshot, f"{ADMISSION}/{plugin.name}", plugin, wait)
    if subject.suspended:
        advice = "Set spec.suspend to false, unless a job queue is to do that."
        if subject.obj["spec"].get("idleSuspend"):
            advice = "It was idle. Set spec.idleSuspend to false."
        return Blocker(WORKLOAD, wait_message(subject) or "it is suspended", advice)
    return None


def _is_held_before(plugin: Plugin, subject: Subject) -> bool:
    """An admission plugin has no object for a workload that an earlier one holds, and so knows nothing of the wait."""
    is_first = plugin.name == subject.chain.record.admissions[0]
    return not is_first and not subject.suspended and not subject.plugin_objects(plugin)


def check_unplaced(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    unplaced = [pod for pod in subject.pods if pod.placed is None and not pod.terminating]
    blocker = _why_unplaced(subject, snapshot, unplaced)
    return blocker and replace(blocker, since=min((pod.created for pod in unplaced), default=0))


def _why_unplaced(subject: Subject, snapshot: Snapshot, unplaced: list[Pod]) -> Blocker | None:
    if unplaced or not subject.pods:
        plugin, wait = next(subject.chain.waits(detailed=True, only="placement"), (None, None))
        if plugin and wait:
            return _plugin_blocker(subject, snapshot, GANG, plugin, wait)
    if not unplaced:
        return None
    if _placement_is_hidden(subject, snapshot) and wait_message(subject):
        return Blocker(GANG, wait_message(subject), "For more, ask someone who may read the scheduler's own objects.")
    # The most telling pod: one that fits no node, or else one that has any reason.
    pod = min(unplaced, key=lambda pod: (pod.reason != "Unschedulable", not pod.reason))
    if pod.reason == "Unschedulable":
        requests = {pod_set.name: pod_set.requests for pod_set in subject.chain.workload.pod_sets}
        size = f" ({requests[pod.group]})" if pod.group in requests else ""
        advice = "Add nodes that fit, ask for less, or check its nodeSelector and tolerations."
        return Blocker(pod.group, f"pod {pod.name}{size} fits no node: {pod.message}", advice)
    if names.LIMIT_GATE in pod.gates:
        why = cluster_condition(subject, WAITING) or "a plugin allows no more pods of its group"
        return Blocker(pod.group, f"pod {pod.name} is gated: {why}", "It starts when that plugin's limit rises.")
    if pod.gates:
        return Blocker(pod.group, f"pod {pod.name} has the gate {pod.gates[0]}", "Whatever set it has to lift it.")
    words = f"says {pod.reason}: {pod.message}" if pod.reason else "has said nothing yet"
    advice = f"If that lasts, check that the scheduler is running. {ASK_FOR_DOCTOR}"
    return Blocker(pod.group, f"pod {pod.name} waits for the scheduler {pod.scheduler}, which {words}", advice)


def _placement_is_hidden(subject: Subject, snapshot: Snapshot) -> bool:
    """It has a placement plugin, but that is not installed here, or this user may not read its objects."""
    if not subject.chain.record.placement:
        return False
    plugin = subject.world.plugins.loaded.get(subject.chain.record.placement)
    return plugin is None or bool(snapshot.forbidden & set(plugin.kinds))
