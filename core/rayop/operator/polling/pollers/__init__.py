"""One module for each sort of poll. To add a sort, write its request, reply and poller, and add a row here."""

from __future__ import annotations

from typing import Any

from rayop.kinds.cluster.polls import ActivityRequest
from rayop.kinds.job.log.polls import StallRequest, TailRequest
from rayop.kinds.job.ray.polls import JobRequest
from rayop.kinds.service.serve.polls import ServeRequest
from rayop.operator.polling.pollers.activity import ActivityPoller
from rayop.operator.polling.pollers.base import Poller
from rayop.operator.polling.pollers.job import JobPoller
from rayop.operator.polling.pollers.serve import ServePoller
from rayop.operator.polling.pollers.stall import StallPoller
from rayop.operator.polling.pollers.tail import TailPoller
from rayop.reconcile.polls import PollRequest

POLLERS: dict[type[PollRequest], type[Poller[Any, Any]]] = {
    ActivityRequest: ActivityPoller,
    JobRequest: JobPoller,
    ServeRequest: ServePoller,
    StallRequest: StallPoller,
    TailRequest: TailPoller,
}
