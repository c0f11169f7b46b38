"""Stands in for Ray's Jobs and Serve APIs. As in Ray, what they are sent lives in the head, and goes when it does.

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
    status: str = "RUNNING"
    message: str = "Job is currently running."
    started: float = field(default_factory=time.time)
    ended: float | None = None
    lost: bool = False
    over: asyncio.Event = field(default_factory=asyncio.Event, repr=False)

    def finish(self, status: str, message: str | None = None) -> None:
        if not self.over.is_set():
            self.status, self.message, self.ended = status, message or f"Job {status.lower()}.", time.time()
            self.over.set()

    def details(self) -> Obj:
        return {
            "type": "SUBMISSION",
            "job_id": "02000000",
            "submission_id": self.id,
            "entrypoint": self.request["entrypoint"],
            "metadata": self.request.get("metadata") or {},
            "runtime_env": self.request.get("runtime_env") or {},
            "status": self.status,
            "message": self.message,
            "start_time": int(self.started * 1000),
            "end_time": self.ended and int(self.ended * 1000),
            "driver_exit_code": {"SUCCEEDED": 0, "FAILED": 1}.get(self.status),
        }


@dataclass
class Head:
    cluster: str
    pod_uid: str | None
    """None while no head pod runs."""
    keeps_records: bool
    session: str = field(default_factory=lambda: f"session_{uuid.uuid4().hex}")
    jobs: dict[str, Run] = field(default_factory=dict)
    serve: Obj | None = None
    """The last Serve config that it was sent."""

    def forget(self) -> None:
        for run in self.jobs.values():
            run.lost = not run.over.is_set()
            run.over.set()
        self.jobs.clear()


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
        self.heads[cluster] = Head(cluster, meta["uid"], keeps_records=fault_tolerant)

    def head_stopped(self, pod: Obj) -> None:
        head = self.heads.get(pod["metadata"]["labels"]["ray.io/cluster"])
        if head and head.pod_uid == pod["metadata"]["uid"]:
            head.pod_uid = None
            if not head.keeps_records:
                self.heads.pop(head.cluster).forget()

    def submit(self, head: Head, job_id: str, request: Obj) -> Run:
        run = head.jobs[job_id] = Run(job_id, head.cluster, request)
        self.runs.append(run)
        if script := _SCRIPT.fullmatch(request["entrypoint"].strip()):
            asyncio.get_running_loop().call_later(float(script[1]), run.finish, "FAILED" if script[2] else "SUCCEEDED")
        if job_id.startswith("rayop-drain"):  # this Serve has no requests to wait for
            run.finish("SUCCEEDED")
        return run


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


def _answer(ray: Ray, head: Head, request: web.BaseRequest, body: bytes) -> web.Response:
    match request.method, [part for part in request.rel_url.parts[1:] if part]:
        case "GET", ["api", "version"]:
            return _json({"version": "4", "ray_version": "2.53.0", "ray_commit": "", "session_name": head.session})
        case "GET", ["api", "gcs_healthz" | "healthz" | "local_raylet_healthz"]:
            return web.Response(text="success")
        case "GET", ["-", "healthz"]:
            return web.Response(text="success") if head.serve else web.Response(status=503)
        case "GET", ["api", "serve", "applications"]:
            return _json(_serve_details(head.serve, running=bool(ray.deploys(head.cluster))))
        case "PUT", ["api", "serve", "applications"]:
            head.serve = orjson.loads(body)
            return web.Response()
        case "GET", ["api", "jobs"]:
            return _json([run.details() for run in head.jobs.values()])
        case "POST", ["api", "jobs"]:
            asked = orjson.loads(body)
            job_id = asked.get("submission_id") or asked.get("job_id") or f"raysubmit_{uuid.uuid4().hex[:16]}"
            if job_id in head.jobs:
                return web.Response(status=500, text=f"ValueError: Job with submission_id {job_id} already exists.")
            ray.submit(head, job_id, asked)
            return _json({"job_id": job_id, "submission_id": job_id})
        case method, ["api", "jobs", job_id, *rest] if run := head.jobs.get(job_id):
            running = not run.over.is_set()
            match method, rest:
                case "GET", []:
                    return _json(run.details())
                case "GET", ["logs"]:
                    return _json({"logs": f"output of {job_id}\n"})
                case "POST", ["stop"]:
                    run.finish("STOPPED")
                    return _json({"stopped": running})
                case "DELETE", []:
                    if running:
                        return web.Response(status=500, text="RuntimeError: the job is in a non-terminal state")
                    del head.jobs[job_id]
                    return _json({"deleted": True})
    return web.Response(status=404, text=f"{request.path} does not exist")


def _serve_details(config: Obj | None, running: bool) -> Obj:
    """Each application has one deployment, with one replica on the head."""
    if config is None:
        return {"controller_info": {}, "proxies": {}, "applications": {}, "target_capacity": None}
    has_replica = running and config.get("target_capacity") != 0
    replicas = [{"state": "RUNNING", "node_id": "head", "actor_name": "replica"}] if has_replica else []
    deployments = {"Ingress": {"status": "HEALTHY" if running else "UPDATING", "message": "", "replicas": replicas}}
    state = {"status": "RUNNING" if running else "DEPLOYING", "message": "", "deployments": deployments}
    return {
        "controller_info": {"node_id": "head"},
        "proxies": {"head": {"node_id": "head", "status": "HEALTHY"}},
        "applications": {app["name"]: {**state, "deployed_app_config": app} for app in config["applications"]},
        "target_capacity": config.get("target_capacity"),
    }


def _json(body: object) -> web.Response:
    return web.Response(body=orjson.dumps(body), content_type="application/json")
