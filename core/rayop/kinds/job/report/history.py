"""How a RayJob's attempts ended. Each ending is announced once, and the latest are kept in the attempt record.

The status tells of the last attempt, so that one is stored only if a container died, which the status cannot say."""

from __future__ import annotations

import itertools

from rayop.cache.pod import NODE_NOT_READY, Death
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.blame import NODE_FAULTS
from rayop.kinds.job.spec import State
from rayop.kinds.job.status import LIVE, Status
from rayop.kube.clock import epoch
from rayop.kube.kinds import deleting
from rayop.reconcile.plan import Event, Ref
from rayop.workload.endings import RULES, Cause
from rayop.workload.record import MAX_ATTEMPTS_KEPT, DeadContainer, EndedAttempt, Record

MAX_MESSAGE_BYTES = 600
"""An event holds 1 KiB, and has more to say than the message."""
MAX_DEATH_AGE_SECONDS = 600
"""A container that died longer than this before the attempt's end is not blamed for it."""
FAILURES = (State.RETRYING, State.FAILED)
ENDINGS = (*FAILURES, State.SUSPENDING, State.COMPLETE)
SHOWN_BY_STATUS = (
    Cause.SUCCEEDED,
    Cause.STOPPED,
    Cause.PROGRAM_FAILED,
    Cause.HEAD_LOST,
    Cause.SUSPENDED,
    Cause.EVICTED,
    Cause.NOT_SUBMITTED,
    Cause.NOT_STARTED_IN_TIME,
    Cause.DEADLINE,
    Cause.RAY_SILENT,
    Cause.REJECTED,
)
"""Any other cause goes into the record before the status changes."""


def cause_of(job: Attempt, status: Status) -> Cause:
    """Only for a status in one of the `ENDINGS`."""
    if job.record.cause in RULES:
        return Cause(job.record.cause)
    if status.state == State.COMPLETE:
        return Cause.SUCCEEDED if status.job_status == "SUCCEEDED" else Cause.STOPPED
    if status.state == State.SUSPENDING:
        return Cause.EVICTED if status.reason == RULES[Cause.EVICTED].reason else Cause.SUSPENDED
    if status.reason == RULES[Cause.PROGRAM_FAILED].reason:
        return Cause.PROGRAM_FAILED if status.job_status == "FAILED" else Cause.HEAD_LOST
    failures = (cause for cause in SHOWN_BY_STATUS if RULES[cause].is_failure)
    return next((cause for cause in failures if RULES[cause].reason == status.reason), Cause.PROGRAM_FAILED)


def attempts(job: Attempt) -> list[EndedAttempt]:
    """The attempts that have ended, oldest first."""
    history = list(job.record.history)
    if job.state in ENDINGS and not _is_stored(job):
        history.append(ending(job, job.stored))
    return history


def ending(job: Attempt, status: Status) -> EndedAttempt:
    """How the current attempt ended. Only for a status in one of the `ENDINGS`."""
    if _is_stored(job):
        return job.record.history[-1]
    ended = status.ray_end or epoch(status.end_time) or job.now
    cause = cause_of(job, status)
    death = _death(job, status, ended) if RULES[cause].is_failure else None
    return EndedAttempt(
        attempt=job.record.attempt,
        queued=int(epoch(status.start_time)),
        started=int(status.ray_start),
        ended=int(ended),
        failed=RULES[cause].is_failure,
        cause=cause.value,
        suspect_nodes=() if status.state == State.COMPLETE else _suspect_nodes(job, death),
        reason=_reason(status),
        message=_tail(status.message),
        died=DeadContainer(pod=death.pod, name=death.container, code=death.code, reason=death.reason)
        if death
        else None,
    )


def with_ending(job: Attempt, record: Record) -> Record:
    """With the attempt in its history. The record is stored before the pods and the status that tell of it are gone."""
    if _is_stored(job):
        return record
    ended = ending(job, job.stored)
    if job.state in (State.RETRYING, State.SUSPENDING) or ended.died:
        return record.replace(history=[*record.history, ended][-MAX_ATTEMPTS_KEPT:])
    return record


def ending_event(job: Attempt, status: Status) -> Event | None:
    """The event for the status write that ends an attempt; None for any other write."""
    if job.state not in LIVE or status.state not in ENDINGS:
        return None
    ended = ending(job, status)
    if ended.failed:
        reason = "AttemptFailed" if status.state == State.RETRYING else "RayJobFailed"
        consequence = "will be retried" if status.state == State.RETRYING else "was the last"
        summary = f"Attempt {ended.attempt} failed ({ended.reason}) and {consequence}"
    elif status.state != State.COMPLETE:
        reason, summary = "AttemptSuspended", f"Attempt {ended.attempt} was {ended.reason.lower()}"
    else:
        verb = "succeeded" if ended.reason == "Succeeded" else "was stopped"
        reason, summary = "RayJobCompleted", f"Attempt {ended.attempt} {verb}"
    summary = ": ".join(filter(None, [summary, str(ended.died or "")]))
    message = ": ".join(filter(None, [summary, ended.message]))
    # Most jobs succeed at once, and an Event for each would be one more write in every burst.
    unremarkable = ended.reason == "Succeeded" and ended.attempt == 1
    return Event(Ref.to(job.obj), reason, message, warning=ended.failed, log_only=unremarkable, logged=summary)


def _is_stored(job: Attempt) -> bool:
    history = job.record.history
    return bool(history) and history[-1].attempt == job.record.attempt


def _reason(status: Status) -> str:
    if status.state == State.COMPLETE:
        return "Succeeded" if status.job_status == "SUCCEEDED" else "Stopped"
    return status.reason or ("Suspended" if status.state == State.SUSPENDING else "Failed")


def _tail(message: str) -> str:
    """Ray's message ends with the job's last lines of output, which say the most."""
    encoded = message.strip().encode(errors="replace")
    if len(encoded) <= MAX_MESSAGE_BYTES:
        return encoded.decode()
    return "..." + encoded[-MAX_MESSAGE_BYTES:].decode(errors="ignore")


def _suspect_nodes(job: Attempt, death: Death | None) -> tuple[str, ...]:
    nodes = [death.suspect_node] if death else []
    if job.record.disruption and job.record.disruption.reason in NODE_FAULTS:
        nodes.append(job.record.disruption.node)
    for pods in job.cluster_pods if job.state != State.FAILED else ():
        nodes += [pod.node for pod in pods.troubled() if pod.reason == NODE_NOT_READY]
        nodes += [pod.node for group in pods.groups.values() for pod in itertools.islice(group.lost(job.now), 1)]
    return tuple(dict.fromkeys(filter(None, nodes)))


def _death(job: Attempt, status: Status, ended: float) -> Death | None:
    """The head's death says most, then a worker's. A submitter exits with any failed job, so it counts only alone."""
    deaths = []
    if job.cluster and not deleting(job.cluster.obj):  # the pods of a deleted cluster exit with any code
        if job.head and not job.head.terminating:
            deaths.append(job.head.death)
        deaths += [pods.last_death for pods in job.cluster_pods]
    if status.reason == "SubmissionFailed":
        deaths += [pods.last_death for pods in job.submitters.pod_indexes]
    earliest = max(ended - MAX_DEATH_AGE_SECONDS, epoch(status.start_time))
    latest = epoch(status.end_time) or float("inf")  # a finished job's cluster may live on, and lose pods
    return next((death for death in deaths if death and earliest <= death.at <= latest), None)
