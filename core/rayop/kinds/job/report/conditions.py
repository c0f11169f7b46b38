"""The parts of a RayJob's status that KubeRay's CRD drops: standard conditions, and the queue.

They are written only where they last. rayop's CRD defaults `conditions` to an empty list, so a stored status without
that field shows that the CRD is KubeRay's."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.spec import State
from rayop.kinds.job.status import Status
from rayop.kube.clock import timestamp
from rayop.kube.kinds import Obj, condition
from rayop.reconcile.plan import Summary

WAITING = "Waiting"
MAX_MESSAGE_CHARS = 1024


def with_conditions_and_queue(job: Attempt, status: Status, summary: Summary) -> Status:
    has_status = bool(job.obj.get("status"))
    if has_status and job.stored.conditions is None:
        return status
    state = status.state
    has_succeeded = state == State.COMPLETE and status.job_status == "SUCCEEDED"
    # For each type: the reason if it holds, and else an empty one.
    reasons = {
        "Complete": "Succeeded" if has_succeeded else "",
        "Failed": "" if has_succeeded else _how_failed(status),
        "Suspended": "Suspended" if state == State.SUSPENDED else "",
        "Running": "Running" if state == State.RUNNING else "",
        "InvalidSpec": "ValidationFailed" if state == State.INVALID else "",
        WAITING: summary.waiting,
    }
    ours = [_condition(job, status, name, reason) for name, reason in reasons.items() if reason]
    others = [other for other in job.stored.conditions or () if other["type"] not in reasons]
    queue = summary.queue or job.stored.queue  # a plugin names none once the job's pods are gone
    return status._replace(conditions=ours + others, queue=queue)


def _how_failed(status: Status) -> str:
    """A stopped job's state is Complete, as under KubeRay. But whoever waits for its work has not got that."""
    if status.state == State.COMPLETE:
        return "Stopped"
    return (status.reason or "Failed") if status.state == State.FAILED else ""


def _condition(job: Attempt, status: Status, name: str, reason: str) -> Obj:
    """As on a batch Job, a condition is listed only while it is true."""
    stored = condition(job.obj, name)
    since = stored.get("lastTransitionTime")
    if since is None and name in ("Complete", "Failed"):
        since = status.end_time
    return {
        "type": name,
        "status": "True",
        "reason": reason,
        "message": status.message[-MAX_MESSAGE_CHARS:],
        "lastTransitionTime": since or timestamp(job.now),
    }
