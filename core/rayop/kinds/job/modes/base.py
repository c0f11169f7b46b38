"""What a submission mode answers. The defaults are those of a job that has no submitter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from rayop.cache.pod import Exit
from rayop.kinds.cluster.cluster import Cluster
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.polls import Ownership
from rayop.kinds.job.ray.requests import preflight
from rayop.kinds.job.spec import State
from rayop.kube.kinds import Obj
from rayop.plugin.workload import PodSet
from rayop.workload.admit.gang import Gang
from rayop.workload.life import Progress
from rayop.workload.waits import WaitReason, has_lasted

SLOW_SUBMITTER_SECONDS = 60
"""How long a submitter may take before the status says so. It imports Ray, and may upload a working directory."""


class Submitter(NamedTuple):
    """What has become of a running attempt's submitter."""

    ended: bool = True
    """None runs, and none will."""
    is_due: bool = False
    """Ray does not have the job, and what would submit it does not exist."""
    follows: bool = False
    """It runs, so it can reach Ray even if the operator cannot."""
    identity: str = ""
    """When this changes, an earlier reply of Ray's says nothing of the submitter's work."""
    exits: Sequence[Exit | None] = ()
    """Each may hold Ray's verdict."""
    how_it_ended: str = ""
    """Empty unless there was one, and it has ended."""


NO_SUBMITTER = Submitter()


class Mode:
    reruns_with_head: ClassVar[bool] = False
    """A new head would run the job again, so a lost one is never replaced."""
    has_submitter_job: ClassVar[bool] = False
    sidecar_name: ClassVar[str] = ""
    """The head's container that copies the log, if one does."""

    # Before the job is sent.

    def new_job_id(self, job: Attempt) -> str:
        if not job.spec.job_id:
            return f"{job.name}-{job.world.suffix()}"
        ray_has_it = job.resetting or (job.shared and job.state == State.RETRYING)  # and Ray takes an id only once
        return f"{job.spec.job_id}-{job.record.attempt + 1}" if ray_has_it else job.spec.job_id

    def completed(self, job: Attempt, cluster: Obj) -> Obj:
        """The RayCluster to make, with what the mode adds to the user's."""
        return cluster

    def completed_spec(self, job: Attempt, cluster: Obj, written: RayClusterSpec) -> RayClusterSpec:
        """The spec of that RayCluster. `written` is the user's."""
        return written

    def pod_sets(self, job: Attempt, cluster_spec: RayClusterSpec) -> tuple[PodSet, ...]:
        """Beside the cluster's."""
        return ()

    def starts_unready(self, cluster: Cluster, gang: Gang) -> bool:
        """Whether the job starts on this cluster without waiting for its readiness probes."""
        return False

    def progress_when_interrupted(self, job: Attempt, gang: Gang) -> Progress:
        """A job that someone else submits may be in Ray. It is followed first, for its result and its notice."""
        return Progress()

    def progress_unseen(self, job: Attempt) -> Progress | None:
        """What became of a job that may have run, though the operator never sent it."""
        return None

    def send(self, job: Attempt) -> Progress:
        """The cluster can take the job."""
        return preflight(job)

    # From then on.

    def job_id(self, job: Attempt) -> str:
        return job.stored.job_id

    def takes_any_head(self, job: Attempt) -> bool:
        """The job has yet to be submitted, to whichever head is there then."""
        return False

    def submission(self, job: Attempt) -> Obj | None:
        """What the operator itself is to submit."""
        return None

    def ownership(self, job: Attempt, mark: str) -> Ownership:
        """How to know the attempt's job in Ray, which has `mark` if this release's submitter sent it."""
        return Ownership()

    def submitter(self, job: Attempt) -> Submitter:
        return NO_SUBMITTER

    def keep_submitter(self, job: Attempt, gang: Gang) -> None:
        """Plan its writes. Raises PluginError."""

    def why_not_submitted(self, job: Attempt) -> WaitReason | None:
        """Ray does not have the job."""
        return None

    def needs_cluster_after_job(self, job: Attempt) -> bool:
        return False

    # For a retry in place.

    def can_reuse(self, job: Attempt, cluster: Cluster) -> bool:
        return True

    def on_used_cluster(self) -> Mode:
        """How the later attempts are submitted."""
        return self


def slow_submitter(job: Attempt, placed: float, logs: str) -> WaitReason | None:
    if has_lasted(job.plan, job.now, placed, SLOW_SUBMITTER_SECONDS):
        return WaitReason("Blocked", f"the submitter has not handed the job to Ray yet: see `kubectl logs {logs}`")
    return None


def ownership_by_script(containers: Sequence[Obj], mark: str) -> Ownership:
    """A job has no mark if the user's own command, KubeRay or an earlier release submitted it."""
    sends_mark = any(mark in argument for container in containers for argument in container.get("args") or ())
    return Ownership(mark, takes_unmarked=not sends_mark)
