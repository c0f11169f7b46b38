"""Ray on every running head pod: which session lives there, and which one a Service leads to."""

from __future__ import annotations

from collections import Counter

from rayop.api import kinds, names
from rayop.cache.pod import main_container
from rayop.kube.kinds import Obj, controller, dig
from rayop.offline import ApiServer
from rayop.operator.polling.dashboard import DashboardError
from rayop.reconcile.polls import DashboardAddress
from rayop.testing.standins.kubelet import container_status, env, phase, stopped
from rayop.testing.standins.session import Session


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
        session.submit(job_id, {"entrypoint": entrypoint, "metadata": metadata})

    def finish(self, session: Session, job_id: str, status: str, exit_code: int | None = None) -> None:
        """End a job, unless it has ended."""
        session.finish(job_id, status, exit_code)

    def respond(self, address: DashboardAddress, method: str, path: str, body: Obj | None) -> tuple[int, bytes]:
        """The dashboard behind a Service answers one request."""
        session = self.session_behind(address.namespace, address.service)
        if session is None or not self.reachable:
            raise DashboardError("connection refused")
        return session.respond(method, path, body)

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
        if name not in self.sessions:
            self.sessions[name] = Session(name, lambda: self._server.now, self._count_run)
        return self.sessions[name]

    def _count_run(self, job_id: str, request: Obj) -> None:
        self.runs[job_id] += 1
