"""Asks Ray's State API whether a job, a task or an actor runs, and times how long none has.

`/api/jobs/` will not do: it returns every job that ever ran, each with up to 20,000 characters of its log."""

from __future__ import annotations

import dataclasses
from urllib.parse import urlencode

from rayop.kinds.cluster.polls import ActivityReply, ActivityRequest
from rayop.kinds.job.spec import RAY_ENDED
from rayop.kube.kinds import Obj, dig
from rayop.operator.polling.dashboard import DashboardError, json_object
from rayop.operator.polling.pollers.base import Poller

MIN_INTERVAL_SECONDS = 1
MAX_INTERVAL_SECONDS = 30
MAX_ROWS = 50
HOUSEKEEPING_NAMESPACES = (
    "_dataset_stats_actor",
    "_dataset_stats_summary_actor",
    "_train_state_actor",
    "ActorLocationTracker",
    "AutoscalingCoordinator",
    "AutoscalingRequester",
    "DataUsageCollectionActor",
    "llm_batch_telemetry",
    "llm_serve_telemetry",
    "ray_data_shuffle_disk",
)
"""Ray Data, Train and LLM leave detached actors in these, which can outlive their job and do no user's work."""
Filter = tuple[str, str, str]
"""A field, `=` or `!=`, and a value."""


class ActivityPoller(Poller[ActivityRequest, ActivityReply]):
    def carry_over(self, request: ActivityRequest) -> ActivityReply:
        return dataclasses.replace(self.reply, busy="") if self.reply else ActivityReply(request, jobs=-1)

    def interval(self, reply: ActivityReply) -> float | None:
        return min(max(reply.request.limit / 4, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS)

    async def exchange(self, request: ActivityRequest, reply: ActivityReply) -> ActivityReply:
        unfinished = [("status", "!=", status) for status in RAY_ENDED]
        jobs, job_count = await self._list(request, "jobs", unfinished, limit=1)
        busy = "a job" if jobs else await self._actor_or_task(request)
        if busy:
            return ActivityReply(request, busy=busy, jobs=job_count)
        last_driver = await self._last_driver(request)
        if reply.jobs < 0:  # the first answer to this operator
            undisturbed = last_driver is not None and last_driver <= request.stored_since
            since = request.stored_since if undisturbed else 0
        else:
            since = reply.idle_since if (job_count, last_driver) == (reply.jobs, reply.last_driver) else 0
        return ActivityReply(request, idle_since=since or self.runtime.now(), jobs=job_count, last_driver=last_driver)

    async def _actor_or_task(self, request: ActivityRequest) -> str:
        # Ray cuts a long list short before it applies `!=`, but after `=`. So the dead cannot hide a living actor.
        for state in (("state", "=", "ALIVE"), ("state", "!=", "DEAD")):
            actors, _ = await self._list(request, "actors", [state], MAX_ROWS)
            if any(dig(actor, "ray_namespace") not in HOUSEKEEPING_NAMESPACES for actor in actors):
                return "an actor"
        # A pending task needs a job or an actor to own it, and Ray still lists it for a while after that has ended.
        tasks, _ = await self._list(request, "tasks", [("state", "=", "RUNNING"), ("type", "=", "NORMAL_TASK")], 1)
        return "a task" if tasks else ""

    async def _list(
        self, request: ActivityRequest, resource: str, filters: list[Filter], limit: int
    ) -> tuple[list[Obj], int]:
        """The rows that match, and how many there are without the filters."""
        query: list[tuple[str, object]] = [("limit", limit)]
        for key, predicate, value in filters:
            query += [("filter_keys", key), ("filter_predicates", predicate), ("filter_values", value)]
        path = f"/api/v0/{resource}?{urlencode(query)}"
        _, raw = await self.dashboard.call(request.dashboard, "GET", path, expected=(200,))
        listing = dig(json_object(raw), "data.result")
        rows, total = dig(listing, "result"), dig(listing, "total")
        if not isinstance(rows, list) or not isinstance(total, int):
            raise DashboardError(f"its reply is not a list of {resource}: {raw[:100]!r}")
        if not rows and (warning := listing.get("partial_failure_warning")):
            raise DashboardError(f"its list of {resource} is incomplete: {warning}")
        return rows, total

    async def _last_driver(self, request: ActivityRequest) -> float | None:
        path = "/api/component_activities"
        status, raw = await self.dashboard.call(request.dashboard, "GET", path, expected=(200, 404))
        if status != 200 or dig(activities := json_object(raw), "driver.is_active") == "ERROR":
            return None
        ended = dig(activities, "driver.last_activity_at", 0)
        return float(ended) if isinstance(ended, int | float) else None
