"""Ray on every running head pod, with its dashboard's HTTP API. A job runs until it is finished or stopped."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote

import orjson

from rayop.api import kinds, names
from rayop.cache.pod import main_container
from rayop.kinds.job.spec import RAY_ENDED
from rayop.kube.kinds import Obj, controller, dig
from rayop.offline import ApiServer
from rayop.operator.polling.dashboard import DashboardError
from rayop.reconcile.polls import DashboardAddress
from rayop.testing.standins.kubelet import container_status, env, phase, stopped


@dataclass
class Session:
    """One life of one Ray cluster."""

    name: str
    jobs: dict[str, Obj] = field(default_factory=dict)
    """Ray's record of each job, by its id."""
    actors: list[Obj] = field(default_factory=list)
    tasks: list[Obj] = field(default_factory=list)
    """With `actors`: rows as Ray's State API lists them."""


class Ray:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self.sessions: dict[str, Session] = {}
        self.runs: Counter[str] = Counter()
        """How often each job id has been started, in any session."""
        self.reachable = True
        """Set it false, and no dashboard answers."""

    def nodes(self, namespace: str, cluster: str) -> list[Obj]:
        """A RayCluster's running pods."""
        return self._running(namespace, {names.CLUSTER: cluster})

    def session_of(self, namespace: str, cluster: str) -> Session | None:
        return self._session(self.nodes(namespace, cluster))

    def session_behind(self, namespace: str, service: str) -> Session | None:
        selector = dig(self._server.objects.get(("v1", "Service", namespace, service)), "spec.selector")
        return self._session(self._running(namespace, selector)) if selector else None

    def submit(self, session: Session, job_id: str, entrypoint: str = "", metadata: Obj | None = None) -> None:
        """Start a job, unless the session knows its id."""
        if job_id not in session.jobs:
            session.jobs[job_id] = {
                "status": "RUNNING",
                "start_time": self._server.now * 1000,
                "entrypoint": entrypoint,
                "metadata": metadata or {},
            }
            self.runs[job_id] += 1

    def finish(self, session: Session, job_id: str, status: str) -> None:
        """End a job, unless it has ended."""
        if (record := session.jobs[job_id])["status"] not in RAY_ENDED:
            record.update(status=status, end_time=self._server.now * 1000)

    def respond(self, address: DashboardAddress, method: str, path: str, body: Obj | None) -> tuple[int, bytes]:
        """The dashboard behind a Service answers one request."""
        session = self.session_behind(address.namespace, address.service)
        if session is None or not self.reachable:
            raise DashboardError("connection refused")
        path, _, query = path.partition("?")
        match method, path.strip("/").split("/"):
            case "GET", ["api", "v0", "jobs"]:
                return 200, _listing(list(session.jobs.values()), query)
            case "GET", ["api", "v0", "actors" | "tasks" as resource]:
                return 200, _listing(getattr(session, resource), query)
            case "GET", ["api", "component_activities"]:
                ends = [job["end_time"] / 1000 for job in session.jobs.values() if "end_time" in job]
                return 200, orjson.dumps({"driver": {"last_activity_at": max(ends, default=None)}})
            case "GET", ["api", "version"]:
                return 200, orjson.dumps({"session_name": session.name})
            case "POST", ["api", "jobs"] if body:
                if body["submission_id"] in session.jobs:
                    return 500, b"already exists"
                self.submit(session, body["submission_id"], body["entrypoint"], body.get("metadata"))
                return 200, b"{}"
            case "GET", ["api", "jobs", job_id] if unquote(job_id) in session.jobs:
                return 200, orjson.dumps(session.jobs[unquote(job_id)])
            case "POST", ["api", "jobs", job_id, "stop"] if unquote(job_id) in session.jobs:
                self.finish(session, unquote(job_id), "STOPPED")
                return 200, b"{}"
        return 404, b"not found"

    def _running(self, namespace: str, labels: dict[str, str]) -> list[Obj]:
        return [
            pod
            for pod in self._server.all(kinds.POD)
            if pod["metadata"]["namespace"] == namespace
            and labels.items() <= pod["metadata"]["labels"].items()
            and phase(pod) == "Running"
            and not stopped(pod)
            and controller(pod)
        ]

    def _session(self, pods: list[Obj]) -> Session | None:
        """A session ends with its head's Ray container, unless Redis keeps it for the next head."""
        head = next((pod for pod in pods if pod["metadata"]["labels"][names.NODE_TYPE] == "head"), None)
        if head is None:
            return None
        container = main_container(head["spec"])
        if "RAY_REDIS_ADDRESS" in env(container):
            name = f"session_{controller(head)['uid']}"
        else:
            restarts = container_status(head, container["name"]).get("restartCount", 0)
            name = f"session_{head['metadata']['uid']}_{restarts}"
        return self.sessions.setdefault(name, Session(name))


def _listing(rows: list[Obj], query: str) -> bytes:
    """The State API's reply."""
    given = parse_qs(query)
    matching = rows
    filters = (given.get(f"filter_{part}", []) for part in ("keys", "predicates", "values"))
    for key, predicate, value in zip(*filters, strict=True):
        matching = [row for row in matching if (row.get(key) == value) == (predicate == "=")]
    return orjson.dumps({"data": {"result": {"total": len(rows), "result": matching}}})
