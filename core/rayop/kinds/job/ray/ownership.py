"""Tells an attempt's job in Ray from someone else's that has the same `jobId`."""

from __future__ import annotations

from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.polls import Ownership
from rayop.kinds.job.spec import Mode, State
from rayop.kinds.job.submitter.render import Run
from rayop.kinds.job.validation import has_own_submit_command
from rayop.kube.kinds import dig


def current_run(job: Attempt) -> Run:
    return Run.of(job.spec, job.uid, job.cluster_name, job.status.job_id, job.record.attempt)


def ownership(job: Attempt) -> Ownership:
    """A job has no mark if the user's own command, KubeRay or an earlier release submitted it."""
    mark = current_run(job).mark
    if not mark or job.status.job_status:  # the job that Ray has was found to be the attempt's
        return Ownership(mark, takes_unmarked=True)
    if job.mode == Mode.HTTP:
        return Ownership(mark, takes_unmarked=True, entrypoint=job.spec.entrypoint)
    if job.mode == Mode.SIDECAR:
        containers = dig(job.cluster.obj, "spec.headGroupSpec.template.spec.containers", ()) if job.cluster else ()
    elif job.submitter:
        containers = dig(job.submitter, "spec.template.spec.containers", ())
    else:
        had_submitter = job.stored.state != State.INITIALIZING
        return Ownership(mark, takes_unmarked=had_submitter and has_own_submit_command(job.spec))
    sends_mark = any(mark in argument for container in containers for argument in container.get("args") or ())
    return Ownership(mark, takes_unmarked=not sends_mark)
