"""One module for each sort of poll. To add a sort, write its request, reply and poller, and add a row here."""

from __future__ import annotations

from typing import Any

from rayop.controllers.cluster.polls import ActivityRequest
from rayop.controllers.job.polls import JobRequest
from rayop.controllers.service.polls import ServeRequest
from rayop.operator.pollers.activity import ActivityPoller
from rayop.operator.pollers.base import Poller
from rayop.operator.pollers.job import JobPoller
from rayop.operator.pollers.serve import ServePoller
from rayop.reconcile.polls import PollRequest

POLLERS: dict[type[PollRequest], type[Poller[Any, Any]]] = {
    ActivityRequest: ActivityPoller,
    JobRequest: JobPoller,
    ServeRequest: ServePoller,
}
