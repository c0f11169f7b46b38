"""What a finished RayJob's spec says to delete, and when."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.controllers.job.attempt import Attempt
from rayop.controllers.job.spec import POLICIES_BY_STRENGTH, DeletionCondition, Policy, State
from rayop.kube.clock import epoch


@dataclass(frozen=True)
class Deletion:
    policy: Policy
    due_at: float


def deletions(job: Attempt) -> list[Deletion]:
    """Those that apply to the way in which the job ended, whether they are due yet or not."""
    spec, strategy = job.spec, job.spec.deletion_strategy
    if strategy and strategy.deletion_rules:
        rules = [rule for rule in strategy.deletion_rules if _matches(job, rule.condition)]
        return [_deletion(job, rule.policy, rule.condition.ttl_seconds) for rule in rules]
    if strategy:
        choice = strategy.on_success if succeeded(job) else strategy.on_failure
        if choice and choice.policy:
            return [_deletion(job, choice.policy, spec.ttl_seconds_after_finished)]
    if spec.shutdown_after_job_finishes and not job.shared:
        policy: Policy = "DeleteSelf" if job.world.config.delete_finished_ray_jobs else "DeleteCluster"
        return [_deletion(job, policy, spec.ttl_seconds_after_finished)]
    return []


def strongest_due(candidates: list[Deletion], now: float) -> Policy:
    due = [deletion.policy for deletion in candidates if deletion.due_at <= now]
    return max(due, key=POLICIES_BY_STRENGTH.index) if due else "DeleteNone"


def succeeded(job: Attempt) -> bool:
    return job.state == State.COMPLETE and job.status.job_status == "SUCCEEDED"


def _matches(job: Attempt, condition: DeletionCondition) -> bool:
    if condition.job_status == "SUCCEEDED":
        return succeeded(job)
    if condition.job_status == "FAILED":
        return job.status.job_status in ("FAILED", "STOPPED")
    return condition.job_deployment_status == "Failed" and job.state == State.FAILED


def _deletion(job: Attempt, policy: Policy, ttl_seconds: int) -> Deletion:
    if ttl_seconds <= 0:
        return Deletion(policy, job.now)  # even if the end time came from a clock that is ahead of ours
    return Deletion(policy, epoch(job.status.end_time) + ttl_seconds)
