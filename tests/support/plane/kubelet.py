"""Stands in for the kubelet: pods run at once, a head brings its Ray up, and a submitter submits and waits.

A pod for a scheduler that really runs starts only once it is bound. Others need no node.
"""

import asyncio
import ipaddress
import itertools
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from .api import Api, Obj, dig
from .dashboard import Dashboard
from .loop import Loop
from .mirror import Mirror

POD_GC_SECONDS = 20
SUBMITTER = "ray-job-submitter"


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _is_head(pod: Obj) -> bool:
    return bool(pod["metadata"].get("labels", {}).get("ray.io/node-type") == "head")


class Kubelet:
    def __init__(self, loop: Loop, api: Api, pods: Mirror, jobs: Mirror, dashboard: Dashboard) -> None:
        self.schedulers: set[str] = set()
        self.holds: dict[str, Callable[[Obj], object]] = {}
        """By namespace: which pods to leave Pending."""
        self._loop, self._api, self._pods, self._dashboard = loop, api, pods, dashboard
        self._running: dict[str, asyncio.Task[Any] | None] = {}
        self._restarting = asyncio.Lock()
        """A restart's report says that the sidecar runs, which the API server refuses once it has ended."""
        self._entrypoints: dict[tuple[str, str], str] = {}
        self._addresses = itertools.count(int(ipaddress.IPv4Address("10.128.0.1")))
        pods.listeners.append(self.consider)
        jobs.listeners.append(self._note_entrypoint)

    def consider(self, event: str, pod: Obj) -> None:
        meta, spec = pod["metadata"], pod["spec"]
        if event == "DELETED":
            self._stop(pod)
            del self._running[meta["uid"]]
        elif "deletionTimestamp" in meta:
            self._stop(pod)
            if meta.get("deletionGracePeriodSeconds"):
                self._loop.spawn(self._remove(pod))
            elif not meta.get("finalizers"):
                self._loop.spawn(self._remove_if_left(pod))
        elif pod["status"].get("phase") in ("Failed", "Succeeded"):
            self._stop(pod)
        elif spec.get("activeDeadlineSeconds") == 1 and self._running.get(meta["uid"]):
            self._stop(pod)
            killed = {container["name"]: _ended(143) for container in spec["containers"]}
            self._loop.spawn(self.report(pod, "Failed", killed, reason="DeadlineExceeded"))
        elif meta["uid"] not in self._running and not spec.get("schedulingGates"):
            placed = spec.get("nodeName") or spec["schedulerName"] not in self.schedulers
            held = self.holds.get(meta["namespace"])
            if placed and not (held and held(pod)):
                self._running[meta["uid"]] = self._loop.spawn(self._run(pod))

    async def end(self, pod: Obj, phase: str, exits: Mapping[str, int], **status: Any) -> None:
        """End these containers from outside, and with them whatever the pod was doing."""
        if phase != "Running" or pod["spec"]["containers"][0]["name"] in exits:
            self._stop(pod)
        elif SUBMITTER in exits and (task := self._running.get(pod["metadata"]["uid"])):
            task.cancel()
        await self.report(pod, phase, {name: _ended(code) for name, code in exits.items()}, **status)

    async def restart(self, pod: Obj) -> None:
        """The pod's first container dies and comes back."""
        async with self._restarting:
            if _is_head(pod):
                self._dashboard.namespaces[pod["metadata"]["namespace"]].head_started(pod)
            await self.report(pod, "Running", restarted=True)

    async def report(
        self, pod: Obj, phase: str, states: Mapping[str, Obj] | None = None, restarted: bool = False, **status: Any
    ) -> None:
        """Write the pod's status. A container that `states` leaves out is running."""
        meta, now, states = pod["metadata"], _now(), states or {}
        latest = self._pods.live[meta["namespace"]].get(meta["name"], pod)
        restarts = {c["name"]: c["restartCount"] for c in dig(latest, "status.containerStatuses", [])}
        containers = [
            {
                "name": c["name"],
                "image": c.get("image", ""),
                "imageID": "",
                "ready": c["name"] not in states,
                "restartCount": restarts.get(c["name"], 0) + (restarted and index == 0),
                "state": states.get(c["name"], {"running": {"startedAt": now}}),
            }
            for index, c in enumerate(pod["spec"]["containers"])
        ]
        ready = str(phase == "Running" and not states)
        facts = {"PodScheduled": "True", "Initialized": "True", "ContainersReady": ready, "Ready": ready}
        conditions = [{"type": name, "status": value, "lastTransitionTime": now} for name, value in facts.items()]
        for before in dig(latest, "status.conditions", []):
            if (before["type"], before["status"]) == ("PodScheduled", "True"):
                conditions[0] = before  # it gets its node only once
        status = {"phase": phase, "conditions": conditions, "containerStatuses": containers, **status}
        await self._api.insist(
            "PATCH", f"{self._path(pod)}/status", {"metadata": {"uid": meta["uid"]}, "status": status}
        )

    async def _remove(self, pod: Obj) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        await self._api.insist("DELETE", self._path(pod), options)

    async def _remove_if_left(self, pod: Obj) -> None:
        """The API server marks a pod and then removes it, and stops half-way if its client goes away.

        In a real cluster the kubelet, or the pod garbage collector for a pod with no node, then deletes it again."""
        await asyncio.sleep(POD_GC_SECONDS)
        if pod["metadata"]["uid"] in self._running:
            await self._remove(pod)

    async def _run(self, pod: Obj) -> None:
        meta, containers = pod["metadata"], pod["spec"]["containers"]
        address = str(ipaddress.IPv4Address(next(self._addresses)))
        if _is_head(pod):
            self._dashboard.namespaces[meta["namespace"]].head_started(pod)
            self._dashboard.addresses[address] = meta["namespace"], meta["labels"]["ray.io/cluster"]
        await self.report(pod, "Running", podIP=address, startTime=_now())
        if any(owner["kind"] == "Job" for owner in meta.get("ownerReferences", [])):
            code = await self._submit(pod, containers[0])
            await self.report(pod, "Failed" if code else "Succeeded", {c["name"]: _ended(code) for c in containers})
        elif sidecar := next((c for c in containers if c["name"] == SUBMITTER), None):
            code = await self._submit(pod, sidecar)
            async with self._restarting:
                await self.report(pod, "Running", {SUBMITTER: _ended(code)})

    async def _submit(self, pod: Obj, container: Obj) -> int:
        """Submit unless Ray has the job, and follow it. Like `ray job logs --follow`, exit 0 even if the job fails."""
        env = {variable["name"]: variable.get("value", "") for variable in container.get("env", [])}
        if not (job_id := env.get("RAY_JOB_SUBMISSION_ID")):
            return 0
        namespace = pod["metadata"]["namespace"]
        ray = self._dashboard.namespaces[namespace]
        while True:
            own = pod["metadata"]["labels"]["ray.io/cluster"] if _is_head(pod) else None
            head = ray.heads.get(own or self._dashboard.behind(env.get("RAY_DASHBOARD_ADDRESS", ""))[1])
            if head and head.pod_uid and (entrypoint := self._entrypoints.get((namespace, job_id))) is not None:
                break
            await asyncio.sleep(0.05)
        mark = dict(re.findall(r'"(rayop.io/run)":"([^"]+)"', " ".join(container.get("args", []))))
        run = head.run(job_id, {"entrypoint": entrypoint, "metadata": mark})
        await run.over.wait()
        return int(run.lost)

    def _note_entrypoint(self, _: str, job: Obj) -> None:
        if job_id := dig(job, "status.jobId"):
            self._entrypoints[job["metadata"]["namespace"], job_id] = job["spec"].get("entrypoint", "")

    def _stop(self, pod: Obj) -> None:
        meta = pod["metadata"]
        if task := self._running.get(meta["uid"]):
            task.cancel()
        self._running[meta["uid"]] = None
        if _is_head(pod):
            self._dashboard.namespaces[meta["namespace"]].head_stopped(pod)

    def _path(self, pod: Obj) -> str:
        return self._pods.kind.path(pod["metadata"]["namespace"], pod["metadata"]["name"])


def _ended(code: int) -> Obj:
    reason = {0: "Completed", 137: "OOMKilled"}.get(code, "Error")
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": _now()}}
