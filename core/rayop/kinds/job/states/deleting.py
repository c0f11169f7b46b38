"""The RayJob is being deleted. Its job is stopped in Ray, and its gang is held until its pods are gone."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.cluster import delete_stray_clusters
from rayop.kinds.job.ray.stop import stop_in_ray
from rayop.kinds.job.report.messages import Shown
from rayop.kinds.job.spec import State
from rayop.kinds.job.states.stopping import delete_children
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
    return Progress(awaited=not stop_in_ray(job, once=not job.shared))  # its own cluster's end stops it anyway


def act(job: Attempt, step: Step) -> Acted:
    awaits_first_reply = step.progress.awaited and job.reply is None
    if not is_held(job):
        delete_stray_clusters(job, step.gang)
    elif job.shared or not awaits_first_reply:  # its own cluster stays until Ray has had the request to stop
        delete_children(job, step.gang)
    return Acted(step.gang)


def show(job: Attempt, step: Step, acted: Acted) -> Shown:
    return Shown(job.stored)
