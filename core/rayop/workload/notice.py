"""When each step of a planned stop is due. A program's notice is its pods' grace period.

1. The workers are deleted, and so Ray drains them. That is what Ray Train looks for, and it needs its driver to save.
2. Halfway through their grace period, or once they have gone, the driver gets SIGTERM. The workers are still there.
3. The head goes last, once the program has ended."""

from __future__ import annotations

from collections.abc import Iterator

from rayop.api import names
from rayop.cache.pod import DEFAULT_GRACE_SECONDS, LOST_AFTER_SECONDS, grace_of
from rayop.cache.pod_index import Group, PodIndex
from rayop.plugin.workload import Workload
from rayop.reconcile.plan import Planner
from rayop.workload.waits import has_lasted

DRAIN_SHARE = 0.9
"""Of a pod's grace period, for Ray's drain. The rest is for Ray to shut down."""
SIGNAL_SLACK_SECONDS = 1
"""The signal is asked for this much before the half, since it takes a moment to arrive."""


def graces(workload: Workload) -> list[int]:
    """The grace periods of its Ray pods, the head's first."""
    ray_sets = (each for each in workload.pod_sets if each.role != "submitter")
    return [grace_of(each.template["spec"]) for each in ray_sets if each.count or each.holding]


def notice_seconds(workload: Workload) -> int:
    """For how long the head waits for the program at most."""
    return max(graces(workload), default=DEFAULT_GRACE_SECONDS)


def signal_after(workload: Workload) -> float:
    """Seconds from the start of the drain to the driver's signal, unless the workers have gone by then."""
    head, *workers = graces(workload) or [0]
    return max(min(workers, default=head) / 2 - SIGNAL_SLACK_SECONDS, 0)


def has_workers(pods: PodIndex) -> bool:
    return any(True for _ in _live_workers(pods))


def is_half_drained(pods: PodIndex, plan: Planner, now: float) -> bool:
    """Whether a group has used half of its grace period. The pods show that, whoever deleted them and whenever."""
    for group in pods.groups.values():
        if group.by_lost_at and not group.staying:
            ends_at, grace = _last_to_go(group)
            if has_lasted(plan, now, ends_at - grace, grace / 2 - SIGNAL_SLACK_SECONDS):
                return True
    return False


def head_may_go(pods: PodIndex, plan: Planner, now: float) -> bool:
    """Whether a head that is deleted now outlasts the workers, as a checkpoint needs it to."""
    if (head := pods.head) is None:
        return True
    for group in _live_workers(pods):
        if group.by_lost_at and not group.staying:
            if not has_lasted(plan, now, _last_to_go(group)[0], -head.grace):
                return False
        elif next(iter(group.pods.values())).grace > head.grace:
            return False
    return True


def _live_workers(pods: PodIndex) -> Iterator[Group]:
    return (group for name, group in pods.groups.items() if name != names.HEAD_GROUP and len(group) > group.finished)


def _last_to_go(group: Group) -> tuple[float, int]:
    """When that pod's grace period ends, and how long it is."""
    lost_at = max(group.by_lost_at)
    return lost_at - LOST_AFTER_SECONDS, next(iter(group.by_lost_at[lost_at].values())).grace
