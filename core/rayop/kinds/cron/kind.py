"""RayCronJob's row in the table of kinds."""

from __future__ import annotations

from rayop.api import kinds
from rayop.kinds.cron.commands import last_job, preview
from rayop.kinds.cron.decide import decide_cron_job
from rayop.kinds.cron.spec import GATE, RAY_CRON_JOB, RayCronJobSpec, RayCronJobStatus
from rayop.kinds.cron.validation import read_cron_job
from rayop.reconcile.ray_kind import AGE, Column, Parent, RayKind

KIND = RayKind(
    kind=RAY_CRON_JOB,
    description="Makes a RayJob on a schedule.",
    spec=RayCronJobSpec,
    status=RayCronJobStatus,
    columns=(
        Column("schedule", ".spec.schedule"),
        Column("timezone", ".spec.timeZone"),
        Column("last schedule", ".status.lastScheduleTime", "date"),
        AGE,
        Column("suspend", ".spec.suspend", "boolean"),
    ),
    read=read_cron_job,
    decide=decide_cron_job,
    gate=GATE,
    optional=True,
    children=(kinds.RAY_JOB,),
    parent=Parent(preview=preview, current_child=last_job),
)
