"""The one thing that blocks a workload. The checks run from the top of its tree down, until one finds it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from rayop.diagnose.elasticity import fall_back_progress
from rayop.diagnose.explain import nodes, pod_checks, scheduling_checks, workload_checks
from rayop.diagnose.explain.blocker import WORKLOAD, Blocker
from rayop.diagnose.snapshot import Snapshot
from rayop.diagnose.subject import Subject
from rayop.kinds.cluster.pods.preemption import with_losses
from rayop.kube.kinds import deleting
from rayop.workload.admit.gang import Gang


def find_blocker(subject: Subject, snapshot: Snapshot) -> Blocker | None:
    if subject.finished and not deleting(subject.obj):
        return None
    for check in CHECKS:
        if blocker := check(subject, snapshot):
            if check in SCHEDULING_CHECKS:
                blocker = _with_node_sizes(blocker, subject, snapshot)
            return _with_history(blocker, subject)
    return None


def _with_history(blocker: Blocker, subject: Subject) -> Blocker:
    """What broke the gang, and how far falling back has come. Only the record knows either."""
    losses = with_losses(subject.cluster, Gang(subject.chain), None) if subject.cluster else None
    message = blocker.message
    if losses and losses.message not in message:  # the operator's own message has it already
        message = f"{losses.message}\n{message}"
    return replace(blocker, message=message, details=[*blocker.details, *fall_back_progress(subject)])


def _with_node_sizes(blocker: Blocker, subject: Subject, snapshot: Snapshot) -> Blocker:
    """A queue may say to wait for quota that no node could honour. The scheduler's own words then come second."""
    suspended_by_user = blocker.at == WORKLOAD
    if suspended_by_user or not (cause := nodes.why_no_nodes_fit(subject, snapshot)):
        return blocker
    return replace(blocker, message=f"{cause}\n{blocker.message}", advice=nodes.ADVICE)


SCHEDULING_CHECKS = (scheduling_checks.check_not_admitted, scheduling_checks.check_unplaced)
CHECKS: tuple[Callable[[Subject, Snapshot], Blocker | None], ...] = (
    workload_checks.check_not_handled,
    workload_checks.check_invalid,
    pod_checks.check_lost_pod,
    scheduling_checks.check_not_admitted,
    workload_checks.check_write_refused,
    pod_checks.check_pod_failing,
    pod_checks.check_group_crashing,
    scheduling_checks.check_unplaced,
    workload_checks.check_operator_gone,
    workload_checks.check_other_wait,
    pod_checks.check_starting,
)
