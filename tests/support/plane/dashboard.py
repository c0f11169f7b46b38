"""Serves the stand-ins for Ray's Jobs and Serve APIs over HTTP, with faults. What they are sent goes with the head.

A job obeys its entrypoint: `sleep N` succeeds after N seconds, `sleep N; exit 1` fails after N seconds, and anything
else runs until it is stopped or finished by hand.
"""

import asyncio
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import orjson
from aiohttp import web

from rayop.testing.standins.session import Session

from ..serve import SERVE_PATH, Instance
from .api import Obj, dig
from .mirror import Mirror

Fault = Literal["hang", "refuse", "html", "401", "500", "huge", "redirect", "lose-reply"]
_SCRIPT = re.compile(r"sleep (\d+(?:\.\d+)?)(; exit 1)?")


@dataclass
class Run:
    """One accepted submission."""

    id: str
    cluster: str
    request: Obj
    record: Obj
    """Ray's own, which the dashboard serves."""
    started: float = field(default_factory=time.time)
    lost: bool = False
    over: asyncio.Event = field(default_factory=asyncio.Event, repr=False)

    @property
    def status(self) -> str:
        return str(self.record["status"])

    def finish(self, status: str, message: str | None = None) -> None:
        if not self.over.is_set():
            self.record.update(
                status=status,
                message=message or f"Job {status.lower()}.",
                end_time=int(time.time() * 1000),
                driver_exit_code={"SUCCEEDED": 0, "FAILED": 1}.get(status),
            )
            self.over.set()


class Head(Session):
    """A session on the real clock, whose jobs obey their entrypoints. It adds each run to `all_runs`."""

    def __init__(self, cluster: str, pod_uid: str, keeps_records: bool, all_runs: list[Run]) -> None:
        super().__init__(f"session_{uuid.uuid4().hex}", time.time, self._start)
        self.cluster, self.keeps_records, self._all_runs = cluster, keeps_records, all_runs
        self.pod_uid: str | None = pod_uid
        """None while no head pod runs."""
        self.runs: dict[str, Run] = {}
        self.serve = Instance()

    def run(self, job_id: str, request: Obj) -> Run:
        """Submit a job unless its id is known, and return its run."""
        self.submit(job_id, request)
        return self.runs[job_id]

    def finish(self, job_id: str, status: str, exit_code: int | None = None) -> None:
        self.runs[job_id].finish(status)
        if exit_code is not None:
            self.jobs[job_id]["driver_exit_code"] = exit_code

    def forget(self) -> None:
        for run in self.runs.values():
            run.lost = not run.over.is_set()
            run.over.set()
        self.runs.clear()
        self.jobs.clear()

    def _start(self, job_id: str, request: Obj) -> None:
        self.jobs[job_id].update(type="SUBMISSION", job_id="02000000", message="Job is currently running.")
        run = self.runs[job_id] = Run(job_id, self.cluster, request, self.jobs[job_id])
        self._all_runs.append(run)
        if script := _SCRIPT.fullmatch(request["entrypoint"].strip()):
            asyncio.get_running_loop().call_later(float(script[1]), run.finish, "FAILED" if script[2] else "SUCCEEDED")
        if job_id.startswith("rayop-drain"):  # this Serve has no requests to wait for
            run.finish("SUCCEEDED")


@dataclass(frozen=True)
class Call:
    method: str
    host: str
    path: str
    headers: Mapping[str, str]


@dataclass
class Ray:
    """All the Ray of one namespace."""

    heads: dict[str, Head] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    """Requests over HTTP. A stand-in submitter makes none."""
    fault: Fault | None = None
    """How the dashboards misbehave, until it is set back to None."""
    deploys: Callable[[str], object] = bool
    """Given a cluster's name, whether its Serve applications get to run. If not, they stay DEPLOYING."""

    def head_started(self, pod: Obj) -> None:
        meta = pod["metadata"]
        cluster = meta["labels"]["ray.io/cluster"]
        if (old := self.heads.get(cluster)) and old.keeps_records:
            old.pod_uid = meta["uid"]
            return
        if old:
            old.forget()
        fault_tolerant = meta.get("annotations", {}).get("ray.io/ft-enabled") == "true"
        self.heads[cluster] = Head(cluster, meta["uid"], fault_tolerant, self.runs)

    def head_stopped(self, pod: Obj) -> None:
        head = self.heads.get(pod["metadata"]["labels"]["ray.io/cluster"])
        if head and head.pod_uid == pod["metadata"]["uid"]:
            head.pod_uid = None
            if not head.keeps_records:
                self.heads.pop(head.cluster).forget()


class Dashboard:
    """Serves every cluster on one port. A request is for the Service in its Host header, or for a head's address."""

    def __init__(self, services: Mirror, remember: bool) -> None:
        self.namespaces: defaultdict[str, Ray] = defaultdict(Ray)
        self.addresses: dict[str, tuple[str, str]] = {}
        """A head pod's address, and its namespace and cluster."""
        self.requests = 0
        self._services, self._remember = services, remember

    def behind(self, host: str) -> tuple[str, str]:
        """The namespace and cluster that `SERVICE.NAMESPACE.svc...` leads to."""
        service, namespace, *_ = [*host.removeprefix("http://").partition(":")[0].split("."), ""]
        selector = dig(self._services.live[namespace].get(service), "spec.selector", {})
        return namespace, selector.get("ray.io/cluster", "")

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        assert request.transport
        transport = request.transport
        namespace, cluster = self.addresses.get(transport.get_extra_info("sockname")[0]) or self.behind(request.host)
        ray = self.namespaces[namespace]
        self.requests += 1
        if self._remember:
            ray.calls.append(Call(request.method, request.host, request.raw_path, request.headers))
        body = await request.content.read()
        while ray.fault == "hang":
            await asyncio.sleep(0.1)
        head = ray.heads.get(cluster)
        if head and head.pod_uid and ray.fault != "refuse":
            reply = await _misbehave(ray.fault, namespace, request)
            reply = _answer(ray, head, request, body) if reply is None else reply
            if not (ray.fault == "lose-reply" and request.method == "POST"):
                return reply
        transport.abort()
        return web.Response()


async def _misbehave(fault: Fault | None, namespace: str, request: web.BaseRequest) -> web.StreamResponse | None:
    match fault:
        case "html":
            return web.Response(text="<html><body>Please sign in</body></html>", content_type="text/html")
        case "401" | "500":
            return web.Response(status=int(fault), text="Unauthorized" if fault == "401" else "Traceback")
        case "redirect":  # whoever follows it shows in `calls`, with this host
            elsewhere = f"http://elsewhere.{namespace}.svc:8265{request.raw_path}"
            return web.Response(status=307, headers={"Location": elsewhere})
        case "huge":
            reply = web.StreamResponse(headers={"Content-Type": "application/json"})
            await reply.prepare(request)
            await reply.write(b'{"message": "')
            for _ in range(1024):
                await reply.write(b"x" * 2**20)
            return reply
    return None


def _answer(ray: Ray, head: Head, request: web.BaseRequest, raw: bytes) -> web.Response:
    body, serve = orjson.loads(raw) if raw else None, head.serve
    if request.path == "/-/healthz":
        status, reply = (200, b"success") if serve.config else (503, b"")
    elif request.path.startswith(SERVE_PATH):
        serve.deploying, serve.live = not ray.deploys(head.cluster), serve.config
        serve.hosts = [] if serve.deploying else ["head"] * serve.wanted
        status, reply = serve.respond(request.method, body)
    else:
        status, reply = head.respond(request.method, request.raw_path, body)
    return web.Response(status=status, body=reply, content_type="application/json" if status == 200 else "text/plain")
