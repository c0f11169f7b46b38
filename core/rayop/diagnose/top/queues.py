"""The queues that plugins describe, and each workload's place in them."""

from __future__ import annotations

from dataclasses import dataclass, field

from rayop.diagnose.explain.lookup import workloads
from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.subject import Subject
from rayop.kube.kinds import Key
from rayop.plugin.plugin import Plugin, PluginError
from rayop.plugin.queues import Queue, QueueEntry, Queues
from rayop.plugin.view import View
from rayop.sharing.lines import Lines
from rayop.workload.admit import plugin_calls, shares


@dataclass(frozen=True)
class Place:
    plugin: Plugin
    queue: str
    entry: QueueEntry


@dataclass
class Described:
    queues: dict[str, list[Queue]] = field(default_factory=dict)
    """By plugin. One that has no figures is absent."""
    places: dict[str, list[Place]] = field(default_factory=dict)
    """By the UID of an entry's owner."""
    errors: list[str] = field(default_factory=list)


def describe_queues(snapshot: Snapshot) -> Described:
    described, lines = Described(), _lines(snapshot)
    for plugin in snapshot.plugins:
        try:
            answer = plugin.ask("describe_queues", Queues, view=_view(snapshot, plugin, lines))
        except PluginError as error:
            described.errors.append(str(error))
            continue
        if answer is None:
            continue
        described.queues[plugin.name] = list(answer.items)
        for queue in answer.items:
            for entry in queue.entries:
                described.places.setdefault(entry.owner, []).append(Place(plugin, queue.name, entry))
    return described


def _lines(snapshot: Snapshot) -> Lines:
    """The lines of the plugins that share something out, as the workloads' records show them."""
    lines = Lines()
    if not any(plugin.declaration.shares_out for plugin in snapshot.plugins):
        return lines
    for obj in workloads(snapshot):
        subject = Subject(snapshot.world(), obj)
        subject.infer_plugins()
        _, standings = shares.conclude(plugin_calls.unasked(subject.chain), joins=subject.wants_pods)
        lines.put(Key(subject.kind, subject.namespace, subject.name), standings)
    return lines


def _view(snapshot: Snapshot, plugin: Plugin, lines: Lines) -> View:
    """The view of no workload."""
    return View(
        now=snapshot.now,
        _reader=snapshot.read,
        _declaration=plugin.declaration,
        _namespace="",
        _owners=(),
        _pod_indexes=(),
        _find_lines=lambda: lines.claims(plugin.name),
    )
