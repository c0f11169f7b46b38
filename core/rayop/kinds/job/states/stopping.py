"""Suspending or Retrying: the job gets notice, and then all of the attempt is deleted, so that another can follow."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import delete_cluster, own_clusters
from rayop.kinds.job.log.tail import after_notice
from rayop.kinds.job.ray.stop import drain, give_notice
from rayop.kinds.job.report import history
from rayop.kinds.job.report.messages import Shown
from rayop.kinds.job.spec import State
from rayop.kinds.job.submitter.keep import delete_submitter, put_away_submitter
from rayop.kube.clock import duration
from rayop.plugin.workload import How
from rayop.workload.admit.gang import Gang
from rayop.workload.endings import RULES, Cause
from rayop.workload.life import Acted, Progress, Remains, Step
from rayop.workload.lost_pods import describe_lost, first_lost
from rayop.workload.notice import notice_seconds

MESSAGE_DELAY_SECONDS = 10
"""How long a teardown may take before the status says what it waits for."""


def remains(job: Attempt) -> Remains:
    """While Jobs cannot be listed, the share goes with the last pod. But a submitter's Job may be left, so no end."""
    jobs_unseen = _why_jobs_unseen(job)
    pods = sum(map(len, job.pod_indexes)) or (0 if jobs_unseen else len(job.submitters.all))
    return Remains(_how(job), pods, is_clear=not (pods or own_clusters(job) or jobs_unseen))


def _how(job: Attempt) -> How:
    if job.state == State.RETRYING:
        return "retrying"
    return "evicted" if job.stored.reason == RULES[Cause.EVICTED].reason else "suspended"


def _why_jobs_unseen(job: Attempt) -> str:
    return job.world.read.unavailable(kinds.JOB, job.namespace) if job.mode.has_submitter_job else ""


def progress(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    return after_notice(job, give_notice(job, gang))


def act(job: Attempt, step: Step) -> Acted:
    if step.progress.winding_up:
        drain(job, step.gang)
    if job.own and step.progress.awaited:
        return Acted(step.gang)
    for cluster in own_clusters(job):
        delete_cluster(job, cluster, step.gang)
    if _how(job) == "suspended":
        delete_submitter(job)
    else:
        put_away_submitter(job)
    return Acted(step.gang)


def show(job: Attempt, step: Step, acted: Acted) -> Shown:
    """Why the attempt ended, and what the teardown waits for. Most teardowns end before that is stored."""
    if job.own and step.progress.awaited:
        awaited = f"the job to save its work and end, for up to {duration(notice_seconds(step.gang.chain.workload))}"
    elif lost := first_lost(job.pod_indexes, job.now):
        awaited = f"the last attempt's pods to go: {describe_lost(lost)}"
    elif pod := job.any_pod:
        awaited = f"pod {pod.name} to go" if pod.owner else f"pod {pod.name} to go. It has no owner, so delete it"
    elif why := _why_jobs_unseen(job):
        awaited = f"a sign that the submitter's Job is gone: {why}"
    elif step.progress.awaited:
        awaited = "Ray to stop the job"
    elif step.gang.release_error:
        awaited = f"the last attempt's share to be released: {step.gang.release_error}"
    else:
        awaited = "the last attempt's objects to go"
    if job.world.failures:
        awaited += f": {job.world.failures[0].message}"
    message = f"{history.ending(job, job.stored).message} Waiting for {awaited}".lstrip()
    return Shown(job.stored._replace(message=message), MESSAGE_DELAY_SECONDS)
