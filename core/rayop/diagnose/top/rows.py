"""One workload's row: what its pods hold, what it waits for, and since when."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rayop.api import kinds, names
from rayop.cache.pod import Pod
from rayop.diagnose.since import waiting_since
from rayop.diagnose.subject import Subject
from rayop.diagnose.top.queues import Described, Place
from rayop.kube.kinds import controller, dig
from rayop.kube.quantity import Resources
from rayop.workload.admit import plugin_calls
from rayop.workload.summary import summarise
from rayop.workload.usage.spans import size_of

UNKNOWN_PLUGIN = ""


@dataclass
class Row:
    subject: Subject
    queues: dict[str, str]
    """Its queue under each of its plugins. The one where it waits comes first, or else the admission plugin's."""
    priority: int
    pods: int
    """How many hold a share of a node."""
    holds: Resources
    waits_for: Resources
    counted_by: set[str]
    """The plugins whose own figures include its waiting demand."""
    held_since: float | None
    waiting_since: float | None
    idle_since: float | None = None

    @property
    def parent(self) -> str:
        """Such as `RayService/name`. Empty if a user made it."""
        owner = controller(self.subject.obj)
        return f"{owner['kind']}/{owner['name']}" if owner else ""


def build_row(subject: Subject, described: Described) -> Row:
    living = [pod for pod in subject.pods if not pod.finished]
    placed = [pod for pod in living if pod.placed is not None]
    unplaced = [pod for pod in living if pod.placed is None and not pod.terminating]
    # A job queue may admit a RayService as a whole, and not its cluster.
    owners = filter(None, [*subject.chain.owners, controller(subject.obj).get("uid")])
    places = [place for uid in owners for place in described.places.get(uid, ())]
    places.sort(key=lambda place: (not _waits(place), place.plugin.declaration.role != "admission"))
    waiting = [place for place in places if _waits(place)]

    waits_for = _requests(unplaced)
    if waiting:
        waits_for |= waiting[0].entry.waiting
    elif not living and subject.wants_pods:
        waits_for = subject.chain.workload.requests
    is_waiting = bool(waiting or unplaced) or (not living and subject.wants_pods)
    return Row(
        subject=subject,
        queues=_queues(subject, places),
        priority=_priority(subject, places),
        pods=len(placed),
        holds=_requests(placed),
        waits_for=waits_for,
        counted_by={place.plugin.name for place in waiting},
        held_since=min((pod.placed for pod in placed if pod.placed), default=None),
        waiting_since=_since(subject, waiting, unplaced) if is_waiting else None,
    )


def _waits(place: Place) -> bool:
    return any(place.entry.waiting.values())


def _since(subject: Subject, waiting: list[Place], unplaced: list[Pod]) -> float:
    """The scheduler's own time is the one that orders its queue."""
    if waiting and waiting[0].entry.since:
        return waiting[0].entry.since
    return min((pod.created for pod in unplaced), default=0) or waiting_since(subject)


def _requests(pods: Iterable[Pod]) -> Resources:
    """As the API server admitted them, with any container that a webhook added."""
    counts = Counter(pod.sizing for pod in pods if pod.sizing)
    return sum((size_of(sizing) * count for sizing, count in counts.items()), Resources())


def _queues(subject: Subject, places: list[Place]) -> dict[str, str]:
    if places:
        queues: dict[str, str] = {}
        for place in places:
            queues.setdefault(place.plugin.name, place.queue)
        return queues
    chain = subject.chain
    queue = dig(subject.obj, "status.queue")
    if not chain.names:  # nothing shows which plugin holds a job that has no record, pod or gang yet
        return {UNKNOWN_PLUGIN: queue} if queue else {}
    if queue:
        return {chain.names[-1]: queue}
    summary = summarise(plugin_calls.submit(chain), None)  # ask the plugins, as the operator does
    return {summary.plugin or chain.names[-1]: summary.queue} if summary.queue else {}


def _priority(subject: Subject, places: list[Place]) -> int:
    for place in places:
        if place.entry.priority is not None:
            return place.entry.priority
    spec = dig(subject.obj, "spec.rayClusterSpec") or subject.obj.get("spec")
    has_scheduler = subject.chain.record.placement or dig(subject.obj, "status.queue")
    class_names = [
        *(place.entry.priority_class for place in places),
        dig(spec, "headGroupSpec.template.spec.priorityClassName"),
        dig(subject.obj, "metadata.labels", {}).get(names.PRIORITY_CLASS) if has_scheduler else "",
    ]
    name = next(filter(None, class_names), None)
    return int(dig(subject.world.read.get(kinds.PRIORITY_CLASS, "", name), "value", 0)) if name else 0
