"""Retrying in place: the cluster and the gang stay, while the last attempt's driver and submitter end."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import reconcile_cluster
from rayop.kinds.job.log.tail import after_notice
from rayop.kinds.job.ray.stop import stop_in_ray
from rayop.kinds.job.report import history
from rayop.kinds.job.report.messages import Shown, why_pausing
from rayop.kinds.job.states.stopping import MESSAGE_DELAY_SECONDS
from rayop.kinds.job.submitter.keep import put_away_submitter
from rayop.workload.admit.gang import Gang
from rayop.workload.life import Acted, Progress, Remains, Step
from rayop.workload.lost_pods import describe_lost, first_lost


def remains(job: Attempt) -> Remains:
    return Remains(is_clear=False)


def progress(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    stopping = after_notice(job, Progress(awaited=not stop_in_ray(job)))
    return Progress(awaited=stopping.awaited or bool(job.submitters.all or job.submitters.pod_indexes))


def act(job: Attempt, step: Step) -> Acted:
    assert job.own is not None
    put_away_submitter(job)
    return Acted(reconcile_cluster(job, job.own, step.gang).gang)


def show(job: Attempt, step: Step, acted: Acted) -> Shown:
    awaited = why_pausing(job) or "Waiting for the last attempt's driver and submitter to end"
    if lost := first_lost(job.pod_indexes, job.now):
        awaited += f": {describe_lost(lost)}"
    message = f"{history.ending(job, job.stored).message} {awaited}".lstrip()
    return Shown(job.stored._replace(message=message), MESSAGE_DELAY_SECONDS)
