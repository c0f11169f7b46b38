"""The RayJob is being deleted. Its job gets notice, and its gang is held until its pods are gone."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import delete_cluster, delete_stray_clusters, own_clusters
from rayop.kinds.job.ray.stop import drain, give_notice
from rayop.kinds.job.report.messages import Shown
from rayop.kinds.job.spec import State
from rayop.kinds.job.submitter.keep import delete_submitter
from rayop.workload.admit.gang import Gang
from rayop.workload.life import Acted, Progress, Remains, Step


def is_held(job: Attempt) -> bool:
    return names.JOB_FINALIZER in job.obj["metadata"].get("finalizers", ())


def remains(job: Attempt) -> Remains:
    return Remains("deleted", job.pods_holding_resources, is_clear=False)


def progress(job: Attempt, gang: Gang, interrupted: bool) -> Progress:
    failed_by_kuberay = job.state == State.FAILED and not job.recorded
    if not gang.asked or job.state == State.COMPLETE or failed_by_kuberay:
        return Progress()  # it is not ours to stop: a deletion that orphans its cluster leaves the job running
    return give_notice(job, gang)


def act(job: Attempt, step: Step) -> Acted:
    if not is_held(job):
        delete_stray_clusters(job, step.gang)
    elif step.progress.winding_up:
        drain(job, step.gang)
    elif job.shared or not step.progress.awaited:
        for cluster in own_clusters(job):
            delete_cluster(job, cluster, step.gang)
        delete_submitter(job)
    return Acted(step.gang)


def show(job: Attempt, step: Step, acted: Acted) -> Shown:
    return Shown(job.stored)
