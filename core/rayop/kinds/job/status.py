"""A RayJob's status as a pass reads it. `RayJobStatus` in spec.py describes the fields, and makes the CRD.

This is a plain tuple, since every pass builds one and the API server has already checked the types."""

from __future__ import annotations

from typing import Any, NamedTuple

from rayop.kinds.job.ray.polls import JobReply
from rayop.kinds.job.spec import RAY_ENDED, State
from rayop.kube.clock import epoch, timestamp
from rayop.kube.kinds import Obj

LIVE = (State.INITIALIZING, State.WAITING, State.RUNNING)
"""The states in which an attempt is under way."""
IDLE = (State.NEW, State.INVALID, State.SUSPENDED)
"""The states in which there is no attempt."""

_STATES = {state.value: state for state in State}
_ATTRIBUTES = {
    "jobDeploymentStatus": "job_deployment_status",
    "jobStatus": "job_status",
    "reason": "reason",
    "message": "message",
    "jobId": "job_id",
    "rayClusterName": "ray_cluster_name",
    "dashboardURL": "dashboard_url",
    "startTime": "start_time",
    "endTime": "end_time",
    "succeeded": "succeeded",
    "failed": "failed",
    "rayJobInfo": "ray_job_info",
    "rayClusterStatus": "ray_cluster_status",
    "jobStatusCheckFailureStartTime": "job_status_check_failure_start_time",
    "observedGeneration": "observed_generation",
    "conditions": "conditions",
    "queue": "queue",
}


class Status(NamedTuple):
    """The dicts in it belong to the cache: replace them, and never edit them."""

    job_deployment_status: str = ""
    job_status: str = ""
    reason: str = ""
    message: str = ""
    job_id: str = ""
    ray_cluster_name: str = ""
    dashboard_url: str = ""
    start_time: str = ""
    end_time: str = ""
    succeeded: int = 0
    failed: int = 0
    ray_job_info: Obj = {}
    ray_cluster_status: Obj = {}
    job_status_check_failure_start_time: str = ""
    observed_generation: int | None = None
    conditions: list[Obj] | None = None
    """None if the CRD has no such field."""
    queue: str = ""
    unknown: Obj = {}
    """Fields that another operator, or a later release, wrote. They are written back as they are."""

    @staticmethod
    def of(job: Obj) -> Status:
        known: dict[str, Any] = {}
        unknown = {}
        for key, value in (job.get("status") or {}).items():
            if key not in _ATTRIBUTES:
                unknown[key] = value
            elif value is not None:
                known[_ATTRIBUTES[key]] = value
        return Status(**known, unknown=unknown)

    def dump(self) -> Obj:
        """As the API server stores it."""
        known = {key: getattr(self, attribute) for key, attribute in _ATTRIBUTES.items()}
        return without_empty_fields({**self.unknown, **known})

    def between_attempts(self) -> Status:
        """The part that outlives an attempt."""
        return Status(succeeded=self.succeeded, failed=self.failed, start_time=self.start_time)

    @property
    def state(self) -> State:
        if self.job_deployment_status == State.INVALID and self.ray_cluster_name:
            return self._state_before_invalid
        return _STATES.get(self.job_deployment_status, State.NEW)

    @property
    def _state_before_invalid(self) -> State:
        """KubeRay writes ValidationFailed over any state, for good. The other fields show which it was."""
        if self.end_time:
            return State.COMPLETE if self.job_status in ("SUCCEEDED", "STOPPED") else State.FAILED
        return State.RUNNING if self.dashboard_url else State.INITIALIZING

    @property
    def ended_in_ray(self) -> bool:
        return self.job_status in RAY_ENDED

    @property
    def ray_start(self) -> float:
        """When Ray started the job, in seconds since the epoch; 0 if unknown."""
        return epoch(self.ray_job_info.get("startTime"))

    @property
    def ray_end(self) -> float:
        """When the job ended in Ray, in seconds since the epoch; 0 if unknown."""
        return epoch(self.ray_job_info.get("endTime"))

    def in_state(self, state: State, message: str = "", reason: str = "") -> Status:
        return self._replace(job_deployment_status=state.value, message=message, reason=reason)

    def after_reply(self, reply: JobReply, now: float) -> Status:
        """With what Ray has said of the job. A result, once it is known, never changes."""
        if self.ended_in_ray:
            return self
        failing_since = (
            (self.job_status_check_failure_start_time or timestamp(reply.failing_since)) if reply.error else ""
        )
        if not reply.status:
            return self._replace(job_status_check_failure_start_time=failing_since)
        times = {"startTime": reply.started, "endTime": reply.ended or (now if reply.status in RAY_ENDED else 0)}
        return self._replace(
            job_status_check_failure_start_time=failing_since,
            job_status=reply.status,
            message=reply.message,
            ray_job_info={key: timestamp(seconds) for key, seconds in times.items() if seconds},
        )


def without_empty_fields(status: Obj) -> Obj:
    """A count of 0 is not empty."""
    return {key: value for key, value in status.items() if value not in ("", None, {})}
