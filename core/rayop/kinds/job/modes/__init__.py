"""All that differs by `submissionMode`: one module for each. No other code asks which mode a job has."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.cache.store import Reader
from rayop.kinds.job.modes.base import Mode
from rayop.kinds.job.modes.http import HttpMode
from rayop.kinds.job.modes.interactive import InteractiveMode
from rayop.kinds.job.modes.k8s_job import K8sJobMode
from rayop.kinds.job.modes.sidecar import SidecarMode
from rayop.kinds.job.spec import SubmissionMode
from rayop.kube.kinds import Obj, dig

MODES: dict[str, Mode] = {
    SubmissionMode.JOB: K8sJobMode(),
    SubmissionMode.HTTP: HttpMode(),
    SubmissionMode.SIDECAR: SidecarMode(),
    SubmissionMode.INTERACTIVE: InteractiveMode(),
}


def may_have_submitter_job(read: Reader, job: Obj) -> bool:
    """An attempt keeps the mode that its cluster was made with, even if the spec has changed since."""
    clusters = read.owned(kinds.RAY_CLUSTER, job["metadata"]["namespace"], job["metadata"]["uid"])
    modes = [dig(cluster, "metadata.labels", {}).get(names.SUBMISSION_MODE) for cluster in clusters]
    return SubmissionMode.JOB in (dig(job, "spec.submissionMode") or SubmissionMode.JOB, *modes)
