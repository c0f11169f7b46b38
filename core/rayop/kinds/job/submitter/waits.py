"""Why Ray does not have a job whose submitter should have handed it over."""

from __future__ import annotations

from rayop.api import kinds, names
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.spec import Mode
from rayop.kube.clock import epoch
from rayop.kube.kinds import Obj
from rayop.workload.waits import WaitReason, has_lasted

NO_POD_SECONDS = 10
"""How long a submitter's Job may have no pod, and no word on why, before the status says so."""
SLOW_SUBMITTER_SECONDS = 60
"""How long a submitter may take before the status says so. It imports Ray, and may upload a working directory."""


def why_not_submitted(job: Attempt) -> WaitReason | None:
    if job.status.job_status or job.submitter_ended:
        return None
    if job.mode == Mode.SIDECAR and job.own and job.head:
        return _slow_submitter(job, job.own.pods.last_placed, f"{job.head.name} -c {names.SUBMITTER}")
    if job.submitter is None:
        return None
    if not job.submitter_holds_resources:
        return _why_no_pod(job, job.submitter)
    placed = max(pod_index.last_placed for pod_index in job.submitter_pods)
    return _slow_submitter(job, placed, f"job/{job.submitter['metadata']['name']}") if placed else None


def _why_no_pod(job: Attempt, submitter: Obj) -> WaitReason | None:
    """The Job controller makes the pod, and tells of a refusal only in an event."""
    meta = submitter["metadata"]
    if refusals := job.world.read.about(kinds.JOB_REFUSAL, meta["uid"]):
        latest = max(refusals, key=lambda event: event.get("lastTimestamp") or "")
        cause = f"the submitter's pod is refused: {latest.get('message')}"
        return WaitReason("SubmitterRefused", cause)
    if has_lasted(job.plan, job.now, epoch(meta.get("creationTimestamp")), NO_POD_SECONDS):
        return WaitReason("Blocked", f"the submitter's Job has no pod: see `kubectl describe job {meta['name']}`")
    return None


def _slow_submitter(job: Attempt, placed: float, logs: str) -> WaitReason | None:
    if has_lasted(job.plan, job.now, placed, SLOW_SUBMITTER_SECONDS):
        return WaitReason("Blocked", f"the submitter has not handed the job to Ray yet: see `kubectl logs {logs}`")
    return None
