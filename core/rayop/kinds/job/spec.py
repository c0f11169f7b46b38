"""RayJob, as `ray.io/v1` has it. The docstrings are what `kubectl explain` shows."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from rayop.api.fields import Defaulted, Int64, ManagedBy, Model, Time
from rayop.api.shapes import Schema, Template
from rayop.kinds.cluster.spec import Condition, RayClusterSpec, RayClusterStatus

Policy = Literal["DeleteCluster", "DeleteWorkers", "DeleteSelf", "DeleteNone"]
POLICIES_BY_STRENGTH: tuple[Policy, ...] = ("DeleteNone", "DeleteWorkers", "DeleteCluster", "DeleteSelf")
"""Each deletes more than the one before it."""
RAY_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
"""The values of `status.jobStatus` that mean that the job has ended in Ray."""


class SubmissionMode(StrEnum):
    """The values of `spec.submissionMode`."""

    JOB = "K8sJobMode"
    HTTP = "HTTPMode"
    SIDECAR = "SidecarMode"
    INTERACTIVE = "InteractiveMode"


class State(StrEnum):
    """The values of `status.jobDeploymentStatus`."""

    NEW = ""
    INVALID = "ValidationFailed"
    INITIALIZING = "Initializing"
    WAITING = "Waiting"
    RUNNING = "Running"
    SUSPENDING = "Suspending"
    SUSPENDED = "Suspended"
    RETRYING = "Retrying"
    COMPLETE = "Complete"
    FAILED = "Failed"


def _cel_rule(rule: str, message: str) -> Schema:
    """A check that the API server makes before it stores the object."""
    return Schema({"x-kubernetes-validations": [{"rule": rule, "message": message}]})


class DeletionCondition(Model):
    job_status: Literal["SUCCEEDED", "FAILED"] | None = None
    """Match this verdict of Ray's. A stopped job matches FAILED."""
    job_deployment_status: Literal["Failed"] | None = None
    """Match any failure, Ray's or not."""
    ttl_seconds: Annotated[int, Defaulted, Schema({"minimum": 0})] = 0
    """How long after the job's end the rule is due."""


_ONE_STATUS = _cel_rule(
    "has(self.jobStatus) != has(self.jobDeploymentStatus)", "set one of jobStatus and jobDeploymentStatus"
)


class DeletionRule(Model):
    policy: Policy
    """What to delete."""
    condition: Annotated[DeletionCondition, _ONE_STATUS]
    """When to delete it."""


class DeletionPolicy(Model):
    policy: Policy | None = None
    """What to delete, after ttlSecondsAfterFinished."""


class DeletionStrategy(Model):
    on_success: DeletionPolicy | None = None
    """The older form, for a job that succeeded."""
    on_failure: DeletionPolicy | None = None
    """The older form, for a job that ended any other way."""
    deletion_rules: Annotated[list[DeletionRule], Schema({"minItems": 1})] = []
    """Of the rules that are due, the one that deletes the most applies."""


class SubmitterConfig(Model):
    backoff_limit: int = 2
    """How often the submitter's pod is retried. Absent: 2."""


_ONE_FORM = _cel_rule(
    "has(self.deletionRules) ? !has(self.onSuccess) && !has(self.onFailure) "
    ": has(self.onSuccess) && has(self.onFailure)",
    "set either deletionRules, or both onSuccess and onFailure",
)


class RayJobSpec(Model):
    submission_mode: Annotated[str, Defaulted] = "K8sJobMode"
    """Who submits: K8sJobMode (a Job), HTTPMode (the operator), SidecarMode (the head pod), InteractiveMode (you)."""
    entrypoint: str = ""
    """The shell command or script to run. All of it runs in Ray."""
    runtime_env_yaml: str = Field("", alias="runtimeEnvYAML")
    """Ray's runtime environment, as a YAML map."""
    metadata: dict[str, str] = {}
    """Metadata for Ray's record of the job."""
    job_id: str = ""
    """Ray's submission id. Absent: a new one for each attempt."""
    entrypoint_num_cpus: float = 0
    """CPUs that Ray reserves for the entrypoint."""
    entrypoint_num_gpus: float = 0
    """GPUs that Ray reserves for the entrypoint."""
    entrypoint_resources: str = ""
    """Other resources that Ray reserves for the entrypoint, as a JSON object."""
    ray_cluster_spec: RayClusterSpec | None = None
    """The cluster to make for each attempt."""
    cluster_selector: dict[str, str] = {}
    """Run on the existing cluster that the key ray.io/cluster names."""
    submitter_pod_template: Template | None = None
    """Replaces the submitter's pod. With no command, its first container gets the usual script."""
    submitter_config: SubmitterConfig | None = None
    """The submitter Job's settings."""
    backoff_limit: Annotated[int, Defaulted] = 0
    """Extra attempts after a failure, by default each on a new cluster."""
    active_deadline_seconds: int | None = None
    """Fail the job when an attempt has lasted this long."""
    pre_running_deadline_seconds: Annotated[int | None, Schema({"minimum": 1})] = None
    """Fail an attempt that is not running after this long."""
    suspend: bool = False
    """End the attempt and start no other. It is not counted as a failure."""
    shutdown_after_job_finishes: bool = False
    """Delete the cluster when the job ends."""
    ttl_seconds_after_finished: Annotated[int, Defaulted] = 0
    """How long after the job's end that happens."""
    deletion_strategy: Annotated[DeletionStrategy | None, _ONE_FORM] = None
    """What to delete after the job's end, by how it ended."""
    managed_by: ManagedBy = None
    """The controller in charge. rayop leaves MultiKueue's objects alone."""


class RayJobInfo(Model):
    start_time: Time = ""
    """When Ray started the job."""
    end_time: Time = ""
    """When it ended in Ray."""


_BY_TYPE = Schema({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})


class RayJobStatus(Model):
    job_deployment_status: str = ""
    """Initializing, Waiting, Running, Suspending, Suspended, Retrying, Complete, Failed or ValidationFailed."""
    job_status: str = ""
    """What Ray says: PENDING, RUNNING, STOPPED, SUCCEEDED or FAILED."""
    reason: str = ""
    """Why the job failed, in one word."""
    message: str = ""
    """Why the job waits or failed; else Ray's own message."""
    job_id: str = ""
    """Ray's submission id for this attempt."""
    ray_cluster_name: str = ""
    """This attempt's cluster."""
    dashboard_url: str = Field("", alias="dashboardURL")
    """The host and port of that cluster's dashboard."""
    start_time: Time = ""
    """When this attempt began."""
    end_time: Time = ""
    """When the job became Complete or Failed."""
    succeeded: Annotated[int, Defaulted] = 0
    """Attempts that succeeded."""
    failed: Annotated[int, Defaulted] = 0
    """Attempts that failed."""
    ray_job_info: RayJobInfo | None = None
    """Ray's own times."""
    ray_cluster_status: RayClusterStatus | None = None
    """The cluster's status, until the job ends."""
    job_status_check_failure_start_time: Time = ""
    """Since when the dashboard has not answered."""
    observed_generation: Int64 = 0
    """The generation that this was decided from."""
    conditions: Annotated[list[Condition], _BY_TYPE, Defaulted] = []
    """Those of Complete, Failed, Suspended, Running, InvalidSpec and Waiting that are true."""
    queue: str = ""
    """The batch scheduler's queue that the job is in, or was in last."""
