"""What a finished RayJob's spec says to delete, and when."""

from __future__ import annotations

import math
from dataclasses import dataclass

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.spec import POLICIES_BY_STRENGTH, DeletionCondition, Policy, State
from rayop.kube.clock import epoch


@dataclass(frozen=True)
class Deletion:
    policy: Policy
    due_at: float


def deletions(job: Attempt) -> list[Deletion]:
    """Those that apply to the way in which the job ended, whether they are due yet or not."""
    return [_deletion(job, policy, ttl) for policy, ttl in _policies(job, job.state, job.status.job_status)]


def cluster_ttl(job: Attempt) -> float:
    """For how many seconds a finished job keeps its cluster. Infinite if nothing deletes it."""
    policies = _policies(job, job.state, job.status.job_status)
    return min((ttl for policy, ttl in policies if policy in ("DeleteCluster", "DeleteSelf")), default=math.inf)


def end_frees_workers(job: Attempt, result: str) -> bool:
    """Whether the workers of a running job are of no more use from the moment that Ray gives this result."""
    if job.own is None or job.problems or not job.own.spec.worker_group_specs:
        return False
    if job.mode.needs_cluster_after_job(job):
        return False
    if result == "FAILED" and job.retries_in_place:
        return False
    if result == "FAILED" and job.status.failed < job.spec.backoff_limit:
        return True  # the retry gets a new cluster
    state = State.FAILED if result == "FAILED" else State.COMPLETE
    return any(policy != "DeleteNone" and ttl <= 0 for policy, ttl in _policies(job, state, result))


def _policies(job: Attempt, state: State, result: str) -> list[tuple[Policy, int]]:
    """Each policy for a job that ends in this state with this result in Ray, and its TTL in seconds."""
    spec, strategy = job.spec, job.spec.deletion_strategy
    if strategy and strategy.deletion_rules:
        rules = [rule for rule in strategy.deletion_rules if _matches(rule.condition, state, result)]
        return [(rule.policy, rule.condition.ttl_seconds) for rule in rules]
    if strategy:
        choice = strategy.on_success if _is_success(state, result) else strategy.on_failure
        if choice and choice.policy:
            return [(choice.policy, spec.ttl_seconds_after_finished)]
    if spec.shutdown_after_job_finishes and not job.shared:
        policy: Policy = "DeleteSelf" if job.world.config.delete_finished_ray_jobs else "DeleteCluster"
        return [(policy, spec.ttl_seconds_after_finished)]
    return []


def strongest_due(candidates: list[Deletion], now: float) -> Policy:
    due = [deletion.policy for deletion in candidates if deletion.due_at <= now]
    return max(due, key=POLICIES_BY_STRENGTH.index) if due else "DeleteNone"


def succeeded(job: Attempt) -> bool:
    return _is_success(job.state, job.status.job_status)


def _is_success(state: State, result: str) -> bool:
    return state == State.COMPLETE and result == "SUCCEEDED"


def _matches(condition: DeletionCondition, state: State, result: str) -> bool:
    if condition.job_status == "SUCCEEDED":
        return _is_success(state, result)
    if condition.job_status == "FAILED":
        return result in ("FAILED", "STOPPED")
    return condition.job_deployment_status == "Failed" and state == State.FAILED


def _deletion(job: Attempt, policy: Policy, ttl_seconds: int) -> Deletion:
    if ttl_seconds <= 0:
        return Deletion(policy, job.now)  # even if the end time came from a clock that is ahead of ours
    return Deletion(policy, epoch(job.status.end_time) + ttl_seconds)
