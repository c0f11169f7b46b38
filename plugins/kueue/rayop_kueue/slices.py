"""Finds the Workloads that this plugin made for one workload, and the part that each plays.

A Workload that holds quota cannot grow, but a larger one can replace it. Kueue calls each of them a slice."""

from collections.abc import Sequence
from dataclasses import dataclass

from rayop import Intent, Keep, Object, Release, View, condition
from rayop_kueue import api


@dataclass(frozen=True)
class Slices:
    current: Object
    """The one that the pods run under, or that waits for its first admission."""
    next: Object | None
    """The one that is to replace it, and is not admitted yet."""
    stale: Sequence[Object]

    @property
    def holder(self) -> Object:
        """Kueue moves the quota to the next slice when it reserves, which is before its admission checks pass."""
        return self.next if self.next and api.has_reservation(self.next) else self.current

    def stop_growing(self) -> list[Intent]:
        """The intents that keep what the pods run under, and withdraw any request for more."""
        intents: list[Intent] = [Keep(self.current), *self.release_stale()]
        if self.next:
            intents.append(Keep(self.next) if self.next is self.holder else Release(self.next, "no longer needed"))
        return intents

    def release_stale(self) -> list[Intent]:
        return [Release(wl, "replaced by a larger slice") for wl in self.stale]


def find(view: View) -> Slices | None:
    ours = {wl["metadata"]["name"]: wl for wl in view.owned(api.WORKLOAD) if view.made(wl)}
    if not ours:
        return None
    successors = {_replaced_name(wl): wl for wl in ours.values()}
    current = min(ours.values(), key=lambda wl: (_replaced_name(wl) in ours, not api.has_reservation(wl)))
    successor = successors.pop(current["metadata"]["name"], None)
    while successor and _has_taken_over(successor, current):
        current = successor
        successor = successors.pop(current["metadata"]["name"], None)
    return Slices(current, successor, [wl for wl in ours.values() if wl is not current and wl is not successor])


def _replaced_name(wl: Object) -> str:
    return api.annotation(wl, api.REPLACES).rpartition("/")[2]


def _has_taken_over(successor: Object, wl: Object) -> bool:
    """It was admitted; or it took the quota, failed an admission check and so lost the quota of both."""
    if condition(successor, "Admitted"):
        return True
    return bool(condition(wl, "Finished")) and bool(
        condition(successor, "Evicted") or not api.has_reservation(successor)
    )
