"""RayCronJob, as `ray.io/v1` has it. The docstrings are what `kubectl explain` shows."""

from __future__ import annotations

from typing import Annotated

from rayop.api.fields import Model, Required, Time
from rayop.api.shapes import Schema
from rayop.kinds.job.spec import RayJobSpec
from rayop.kube.kinds import Kind

RAY_CRON_JOB = Kind("ray.io/v1", "RayCronJob", "raycronjobs")
GATE = "RayCronJob"


class RayCronJobSpec(Model):
    schedule: Annotated[str, Required] = ""
    """When to run: five cron fields, or a word such as @daily, or @every and a duration."""
    job_template: Annotated[RayJobSpec, Required] = RayJobSpec()
    """The spec of each RayJob."""
    time_zone: Annotated[str, Schema({"minLength": 1})] = ""
    """An IANA zone such as Europe/Paris. Absent: the operator's."""
    suspend: bool = False
    """Start no job. On resuming, only the latest missed tick runs."""


class RayCronJobStatus(Model):
    last_schedule_time: Time = ""
    """The last tick for which a RayJob was made."""
