"""The conversation with Ray's Jobs API about one attempt. However often it is asked to, it submits the job once."""

from __future__ import annotations

import dataclasses

from rayop.kinds.job.ray.polls import BY_HEAD_NODE, NODES_WHERE, JobReply, JobRequest
from rayop.kinds.job.spec import RAY_ENDED
from rayop.kube.kinds import Obj, dig, segment
from rayop.kube.runtime import Runtime
from rayop.operator.polling.dashboard import Dashboard, DashboardError, json_object
from rayop.operator.polling.pollers.base import Poller

MIN_INTERVAL_SECONDS = 0.1
MIN_RETRY_SECONDS = 0.5
SIGNALLED_INTERVAL_SECONDS = 0.25
MAX_INTERVAL_SECONDS = 3
MAX_INTERVAL_WITH_SUBMITTER_SECONDS = 30
MAX_INTERVAL_AHEAD_OF_SUBMITTER_SECONDS = 4
"""A submitter exits about this long after its job has ended."""
MAX_MESSAGE_CHARS = 30_000
MAX_REFUSAL_CHARS = 1000
DUPLICATE_ID_PHRASES = ("already exists", "use a different submission_id")
"""Ray has no status code of its own for a job id that it already has, so only its words tell."""


class JobPoller(Poller[JobRequest, JobReply]):
    def __init__(self, dashboard: Dashboard, runtime: Runtime) -> None:
        super().__init__(dashboard, runtime)
        self._submitted = False
        self._answered_ahead: JobRequest | None = None
        """The request that comes after a submission, whose reply the submission's last call has already given."""

    def carry_over(self, request: JobRequest) -> JobReply:
        last = self.reply
        if last is None or last.request.job_id != request.job_id:
            return JobReply(request)
        if (last.request.action == "preflight") != (request.action == "preflight"):
            return JobReply(request)
        return dataclasses.replace(last, known=None, taken=False, refused="")

    def is_answered(self, request: JobRequest) -> bool:
        has_ended = self.reply is not None and self.reply.status in RAY_ENDED
        return request.action == "follow" and (has_ended or request == self._answered_ahead)

    def interval(self, reply: JobReply) -> float | None:
        request = reply.request
        if reply.status in RAY_ENDED or reply.refused or reply.taken:
            return None
        if request.action == "preflight" and not reply.error:
            return None
        if request.under_notice and not reply.error:
            return SIGNALLED_INTERVAL_SECONDS if request.action == "stop" else MIN_RETRY_SECONDS
        # Noticing a job's end late idles its GPUs, so keep the delay to a small share of its age.
        age = self.runtime.now() - (reply.failing_since or self._job_start(request))
        awaits_submitter = request.has_submitter and reply.status != "RUNNING"
        if reply.error or request.action == "stop" or awaits_submitter:
            return _clamp(age / 2, MIN_RETRY_SECONDS, MAX_INTERVAL_SECONDS)
        if request.has_submitter and request.frees_workers:
            return _clamp(age / 8, MIN_RETRY_SECONDS, MAX_INTERVAL_AHEAD_OF_SUBMITTER_SECONDS)
        if request.has_submitter:
            return _clamp(age, 1, MAX_INTERVAL_WITH_SUBMITTER_SECONDS)
        return _clamp(age / 8, MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS)

    def yields_to_load(self, reply: JobReply) -> bool:
        return not reply.request.under_notice

    def _job_start(self, request: JobRequest) -> float:
        """After a restart the job is older than this poller. The status rounds its start down to the second."""
        return min(request.started + 1, self.began) if request.started else self.began

    async def exchange(self, request: JobRequest, reply: JobReply) -> JobReply:
        self._answered_ahead = None
        if request.action == "preflight":
            reply = dataclasses.replace(reply, session=await self._session_name(request))
        elif request.action == "submit" and not self._submitted and not reply.status:
            try:
                if refusal := await self._submit(request):
                    return dataclasses.replace(reply, refused=self.dashboard.quote(refusal, MAX_REFUSAL_CHARS))
            except DashboardError:
                if await self._get_job(request) is None:  # else Ray took the job, and only its reply was lost
                    raise
        elif request.action == "stop" and reply.status not in RAY_ENDED and await self._may_stop(request):
            await self.dashboard.call(request.dashboard, "POST", f"{_path(request)}/stop", expected=(200, 400, 404))
        if not request.job_id:
            return reply
        if (record := await self._get_job(request)) is not None:
            if not request.ownership.owns(record):
                return dataclasses.replace(reply, known=False, taken=True)
            if request.action == "submit":
                self._answered_ahead = dataclasses.replace(request, action="follow", body=None)
            return _with_record(reply, self._answered_ahead or request, record)
        if self._submitted and not reply.status:  # Ray took the job, so it has forgotten it
            reply = dataclasses.replace(reply, status="PENDING")
        return dataclasses.replace(reply, known=False)

    async def _get_job(self, request: JobRequest) -> Obj | None:
        """Ray's record of the job with that id; None if it has none."""
        status, raw = await self.dashboard.call(request.dashboard, "GET", _path(request), expected=(200, 404))
        if status != 200:
            return None
        record = json_object(raw)
        if record.get("status") not in ("PENDING", "RUNNING", *RAY_ENDED):
            raise DashboardError(f"its reply is not a job's record: {raw[:100]!r}")
        return record | {"message": self.dashboard.quote(str(record.get("message") or ""), MAX_MESSAGE_CHARS)}

    async def _may_stop(self, request: JobRequest) -> bool:
        if not request.ownership.mark:
            return True
        record = await self._get_job(request)
        return record is not None and request.ownership.owns(record)

    async def _session_name(self, request: JobRequest) -> str:
        status, raw = await self.dashboard.call(request.dashboard, "GET", "/api/version", expected=(200, 404))
        if status == 200 and (name := json_object(raw).get("session_name")):
            return str(name)[:200]
        heads = await self._node_ids(request, "is_head_node", "True")
        return f"{BY_HEAD_NODE}{heads[0][:200]}" if heads else ""

    async def _is_same_ray(self, request: JobRequest) -> bool:
        if request.session.startswith(BY_HEAD_NODE):
            return bool(await self._node_ids(request, "node_id", request.session.removeprefix(BY_HEAD_NODE)))
        return await self._session_name(request) == request.session

    async def _node_ids(self, request: JobRequest, field: str, value: str) -> list[str]:
        """Of the living and the dead."""
        path = f"{NODES_WHERE}{field}&filter_values={segment(value)}"
        status, raw = await self.dashboard.call(request.dashboard, "GET", path, expected=(200, 404))
        nodes = dig(json_object(raw), "data.result.result") if status == 200 else None
        return [str(dig(node, "node_id")) for node in nodes] if isinstance(nodes, list) else []

    async def _submit(self, request: JobRequest) -> str:
        """Return why Ray will never take the job, or nothing once it has it.

        Ray refuses an id that it has, so repeating this is safe for as long as it is the same Ray."""
        if request.session and not await self._is_same_ray(request):
            return "its head restarted while the job was being sent, and the job may already have run"
        self.dashboard.require_leadership()
        status, raw = await self.dashboard.call(
            request.dashboard, "POST", "/api/jobs/", request.body, expected=(200, 400, 500)
        )
        text = raw.decode(errors="replace")
        if status == 200:
            json_object(raw)  # anything else is not from Ray
        elif not any(phrase in text for phrase in DUPLICATE_ID_PHRASES):
            if status == 400:
                return text.strip() or "HTTP 400"
            raise DashboardError(f"HTTP 500: {self.dashboard.quote(text, 300)}")
        self._submitted = True
        return ""


def _path(request: JobRequest) -> str:
    return f"/api/jobs/{segment(request.job_id)}"


def _with_record(reply: JobReply, request: JobRequest, record: Obj) -> JobReply:
    return dataclasses.replace(
        reply,
        request=request,
        known=True,
        status=record["status"],
        message=record["message"],
        started=_seconds(record.get("start_time")),
        ended=_seconds(record.get("end_time")),
        exit_code=code if isinstance(code := record.get("driver_exit_code"), int) else None,
        driver_host=_host(record.get("driver_agent_http_address")),
    )


def _host(url: object) -> str:
    """Of `http://HOST:PORT`. Whatever else a dashboard sends is no pod's address."""
    return str(url or "").removeprefix("http://").rpartition(":")[0].strip("[]")


def _seconds(milliseconds: object) -> float:
    """A time since the epoch; 0 for anything that is not a plausible one."""
    return milliseconds / 1000 if isinstance(milliseconds, int | float) and 0 < milliseconds < 1e14 else 0


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
