"""One life of one Ray cluster: its jobs, and what its dashboard answers. A job runs until it is finished or stopped."""

from __future__ import annotations

import io
from collections.abc import Callable
from urllib.parse import parse_qs, unquote

import orjson

from rayop.kinds.job.spec import RAY_ENDED
from rayop.kube.kinds import Obj


class Session:
    """`now` is its clock. `on_submit` is told the id and the request of each job that starts."""

    def __init__(self, name: str, now: Callable[[], float], on_submit: Callable[[str, Obj], None]) -> None:
        self.name, self._now, self._on_submit = name, now, on_submit
        self.jobs: dict[str, Obj] = {}
        """Ray's record of each job, by its id."""
        self.logs: dict[str, bytes] = {}
        """What each job's driver has printed. A job has no log until a test gives it one."""
        self.actors: list[Obj] = []
        self.tasks: list[Obj] = []
        """With `actors`: rows as Ray's State API lists them."""

    def submit(self, job_id: str, request: Obj) -> None:
        """Start a job, unless its id is known."""
        if job_id not in self.jobs:
            self.jobs[job_id] = {
                "submission_id": job_id,
                "status": "RUNNING",
                "start_time": int(self._now() * 1000),
                "entrypoint": request["entrypoint"],
                "metadata": request.get("metadata") or {},
                "runtime_env": request.get("runtime_env") or {},
            }
            self._on_submit(job_id, request)

    def finish(self, job_id: str, status: str, exit_code: int | None = None) -> None:
        """End a job, unless it has ended."""
        if (record := self.jobs[job_id])["status"] not in RAY_ENDED:
            record.update(status=status, end_time=int(self._now() * 1000), driver_exit_code=exit_code)

    def respond(self, method: str, path: str, body: Obj | None) -> tuple[int, bytes]:
        path, _, query = path.partition("?")
        match method, [unquote(part) for part in path.strip("/").split("/")]:
            case "GET", ["api", "v0", "jobs"]:
                return 200, _listing(list(self.jobs.values()), query)
            case "GET", ["api", "v0", "actors" | "tasks" as resource]:
                return 200, _listing(getattr(self, resource), query)
            case "GET", ["api", "v0", "logs", "file"]:
                return self._log(query)
            case "GET", ["api", "component_activities"]:
                ends = [job["end_time"] / 1000 for job in self.jobs.values() if "end_time" in job]
                return 200, orjson.dumps({"driver": {"last_activity_at": max(ends, default=None)}})
            case "GET", ["api", "version"]:
                return 200, orjson.dumps({"version": "4", "ray_version": "2.53.0", "session_name": self.name})
            case "GET", ["api", "gcs_healthz" | "healthz" | "local_raylet_healthz"]:
                return 200, b"success"
            case "GET", ["api", "jobs"]:
                return 200, orjson.dumps(list(self.jobs.values()))
            case "POST", ["api", "jobs"] if body:
                job_id = body["submission_id"]
                if job_id in self.jobs:
                    return 500, f"ValueError: Job with submission_id {job_id} already exists.".encode()
                self.submit(job_id, body)
                return 200, orjson.dumps({"job_id": job_id, "submission_id": job_id})
            case _, ["api", "jobs", job_id, *rest] if job_id in self.jobs:
                return self._respond_about(job_id, method, rest)
        return 404, b"not found"

    def _log(self, query: str) -> tuple[int, bytes]:
        given = parse_qs(query)
        (job_id,), lines = given["submission_id"], int(given["lines"][0])
        if "node_id" not in given:
            return 500, b"node_id or node_ip must be provided"
        if job_id not in self.logs:
            return 500, b"Could not find a log file"
        log = self.logs[job_id]
        return 200, log if lines == -1 else b"".join(io.BytesIO(log).readlines()[-lines:])

    def _respond_about(self, job_id: str, method: str, rest: list[str]) -> tuple[int, bytes]:
        running = self.jobs[job_id]["status"] not in RAY_ENDED
        match method, rest:
            case "GET", []:
                return 200, orjson.dumps(self.jobs[job_id])
            case "GET", ["logs"]:
                return 200, orjson.dumps({"logs": f"output of {job_id}\n"})
            case "POST", ["stop"]:
                self.finish(job_id, "STOPPED")
                return 200, orjson.dumps({"stopped": running})
            case "DELETE", [] if running:
                return 500, b"RuntimeError: the job is in a non-terminal state"
            case "DELETE", []:
                del self.jobs[job_id]
                return 200, orjson.dumps({"deleted": True})
        return 404, b"not found"


def _listing(rows: list[Obj], query: str) -> bytes:
    """The State API's reply."""
    given = parse_qs(query)
    matching = rows
    filters = (given.get(f"filter_{part}", []) for part in ("keys", "predicates", "values"))
    for key, predicate, value in zip(*filters, strict=True):
        matching = [row for row in matching if (row.get(key) == value) == (predicate == "=")]
    return orjson.dumps({"data": {"result": {"total": len(rows), "result": matching}}})
