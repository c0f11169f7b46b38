"""What ends an attempt from outside: suspension, eviction, and the spec's deadlines."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.cluster.pods import preemption
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.requests import last_reply
from rayop.kinds.job.spec import Mode, State
from rayop.kube.clock import epoch
from rayop.plugin.answers import Verdict
from rayop.workload.admit import plugin_calls
from rayop.workload.admit.gang import Gang

EVICTED = "Evicted"
"""The `status.reason` of a job that is Suspending because a plugin said so, or preemption broke its gang."""


def evict_if_preempted(job: Attempt, gang: Gang) -> Gang:
    """Returns the gang, evicted if the job has lost its head to preemption, or has too few pods for too long."""
    cluster = job.cluster
    if cluster is None:
        return gang
    needs_same_head = job.mode == Mode.SIDECAR or not cluster.blueprint.fault_tolerant
    if job.own:
        return preemption.evict_if_broken(cluster, gang, needs_same_head)
    head = preemption.preempted_head(cluster)
    victim = head.uid if head else cluster.record.preempted_head
    if needs_same_head and victim and victim == job.record.head:
        return plugin_calls.evict(gang, f"the head of RayCluster {cluster.name} was preempted")
    return gang


def interrupt_if_due(job: Attempt, gang: Gang) -> None:
    """End the attempt if the user or a plugin says so, or a deadline has passed. Else wake at the next deadline."""
    spec = job.spec
    if spec.suspend:
        job.transition(State.SUSPENDING)
        return
    if gang.verdict is Verdict.EVICT:
        job.transition(State.SUSPENDING, gang.reason, EVICTED)
        return
    for field, seconds, reason in deadlines(job):
        track_deadline(job, seconds)
        if is_overdue(job, seconds):
            job.fail(reason, _overdue_message(job, field, seconds))
            return


def deadlines(job: Attempt) -> list[tuple[str, int | None, str]]:
    """The limits that apply now: each one's field, its seconds, and the reason that the attempt fails with."""
    spec, reply = job.spec, last_reply(job)
    limits = [("activeDeadlineSeconds", spec.active_deadline_seconds, "DeadlineExceeded")]
    # Once the job is sent, only Ray's word shows that it has not started: a silent Ray may be running it.
    ray_lacks_job = not job.status.job_status and reply is not None and reply.known is False
    if not job.record.sent or ray_lacks_job:
        limits.append(("preRunningDeadlineSeconds", spec.pre_running_deadline_seconds, "PreRunningDeadlineExceeded"))
    return limits


def is_overdue(job: Attempt, seconds: int | None) -> bool:
    deadline = _deadline(job, seconds)
    return deadline is not None and job.now >= deadline


def track_deadline(job: Attempt, seconds: int | None) -> None:
    """Wake at the deadline, and store the time that it counts from if the status does not have it."""
    deadline = _deadline(job, seconds)
    if deadline is None:
        return
    if _excludes_queue_time(job):
        job.must_record = True
    if job.now < deadline:
        job.plan.wake(deadline)


def _deadline(job: Attempt, seconds: int | None) -> float | None:
    """When a limit of `seconds` runs out; None if there is no limit, or its clock has not started."""
    if seconds is None or seconds <= 0:
        return None
    start = job.record.placed if _excludes_queue_time(job) else epoch(job.status.start_time)
    return None if start is None else start + seconds


def _excludes_queue_time(job: Attempt) -> bool:
    return names.is_true(job.identity["annotations"].get(names.EXCLUDE_QUEUE))


def _overdue_message(job: Attempt, field: str, seconds: int | None) -> str:
    message = f"The attempt passed its {field} of {seconds}"
    if job.stored.message and not job.status.job_status:
        message += f". It was waiting: {job.stored.message}"
    return message


def record_placement(job: Attempt, gang: Gang) -> None:
    """Record the moment when the gang got its nodes. The pods know it, even if the operator was away."""
    if job.record.placed is not None:
        return
    if job.own and job.own.gang_is_placed(gang.workload.pod_sets):
        job.record = job.record.replace(placed=job.own.pods.last_placed)
    elif job.record.sent:
        job.record = job.record.replace(placed=epoch(job.status.start_time))
    elif job.shared and gang.proceeds:
        job.record = job.record.replace(placed=int(job.now))
