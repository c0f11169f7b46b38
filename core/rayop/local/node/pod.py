"""One pod from its binding to its removal: surroundings, containers in order, status, graceful deletion."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from rayop.errors import UserError
from rayop.kube.kinds import Obj
from rayop.local.api import Api, Refused, now
from rayop.local.network import GATEWAY, SERVICES, PodNetwork
from rayop.local.node import status, volumes
from rayop.local.node.container import Container
from rayop.local.node.environment import Sources
from rayop.local.node.process import Surroundings
from rayop.local.node.services import Services
from rayop.local.sandbox import linux

_MIN_GRACE_SECONDS = 2
_API_SERVICE = {
    "KUBERNETES_SERVICE_HOST": str(SERVICES[1]),
    "KUBERNETES_SERVICE_PORT": "443",
    "KUBERNETES_SERVICE_PORT_HTTPS": "443",
}


class Pod:
    def __init__(self, api: Api, manifest: Obj, folder: Path, address: str) -> None:
        self.manifest, self.folder, self._api, self._address = manifest, folder, api, address
        metadata, spec = manifest["metadata"], manifest["spec"]
        self.name, self.namespace, self._uid = metadata["name"], metadata["namespace"], metadata["uid"]
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self._hostname = spec.get("hostname") or self.name[:63].rstrip("-.")
        self._changed, self._stop, self._deleted, self._gone = (asyncio.Event() for _ in range(4))
        self.containers = [
            Container(container, spec, self._changed.set, init=key == "initContainers")
            for key in ("initContainers", "containers")
            for container in spec.get(key, [])
        ]
        self._placement_status = {"hostIP": GATEWAY, "podIP": address, "podIPs": [{"ip": address}], "startTime": now()}
        self._final_status: Obj = {}
        self._kill_at = float("inf")
        self._finished = False
        self._began = time.monotonic()
        self._deadline: asyncio.Timeout | None = None

    def update(self, manifest: Obj | None) -> None:
        """Takes the pod as the API server now has it. None: it is no longer there."""
        if manifest is self.manifest:
            return
        self.manifest = manifest or self.manifest
        if manifest is None:
            self._deleted.set()
            self._gone.set()
            self._stop_within(_MIN_GRACE_SECONDS)
        elif "deletionTimestamp" in manifest["metadata"]:
            self._deleted.set()
            self._stop_within(manifest["metadata"].get("deletionGracePeriodSeconds", 0))
        elif manifest["status"]["phase"] == "Failed" and not self._finished:  # a scheduler can fail a pod
            self._final_status = {"phase": "Failed"}
            self._stop_within()
        self._follow_deadline()
        self._changed.set()

    async def run(self, services: Services, capacity: Mapping[str, str]) -> None:
        """Returns once the pod has left the API server."""
        self.folder.mkdir(parents=True)
        async with asyncio.TaskGroup() as tasks:
            reporting = tasks.create_task(self._report())
            network = await PodNetwork.make(self._address, self._hostname)
            own_lines = [(self._address, self._hostname)] + [
                (alias["ip"], name)
                for alias in self.manifest["spec"].get("hostAliases", [])
                for name in alias["hostnames"]
            ]
            with contextlib.closing(network), services.hosts_file(self.folder / "hosts", self.namespace, own_lines):
                life = tasks.create_task(self._run_containers(network, capacity, tasks))
                await self._until_stopped()
                life.cancel()
                await self._stop_containers()
            self._finished = True
            self._changed.set()
            await reporting
        for folder in (self.folder / "shm", *self.folder.glob("volumes/*")):
            if os.path.ismount(folder):
                shutil.rmtree(folder, ignore_errors=True)  # younger containers hold copies of the mount
                linux.unmount(str(folder))
        await self._deleted.wait()
        await self._write("DELETE", self._path, {"gracePeriodSeconds": 0, "preconditions": {"uid": self._uid}})
        await self._gone.wait()

    def _stop_within(self, seconds: float | None = None) -> None:
        if seconds is None:
            seconds = self.manifest["spec"].get("terminationGracePeriodSeconds", 30)
        self._kill_at = min(self._kill_at, time.monotonic() + max(seconds, _MIN_GRACE_SECONDS))
        self._stop.set()

    def _follow_deadline(self) -> None:
        """A pod that runs can be given a deadline, or an earlier one."""
        seconds = self.manifest["spec"].get("activeDeadlineSeconds")
        if seconds and self._deadline and not self._deadline.expired() and not self._stop.is_set():
            self._deadline.reschedule(asyncio.get_running_loop().time() + self._began + seconds - time.monotonic())

    async def _until_stopped(self) -> None:
        try:
            async with asyncio.timeout(None) as self._deadline:
                self._follow_deadline()
                await self._stop.wait()
        except TimeoutError:
            self._final_status = {
                "phase": "Failed",
                "reason": "DeadlineExceeded",
                "message": "The pod ran past its deadline",
            }
            self._stop_within()

    async def _run_containers(self, network: PodNetwork, capacity: Mapping[str, str], tasks: asyncio.TaskGroup) -> None:
        sources = Sources(self._api, self.manifest | {"status": self._placement_status}, capacity)
        mounted = {v["name"]: await self._volume(v, sources) for v in self.manifest["spec"].get("volumes", [])}
        volumes.in_memory(self.folder / "shm")
        files = {"/etc/hosts": self.folder / "hosts", "/dev/shm": self.folder / "shm"}
        variables = _API_SERVICE | {"HOSTNAME": self._hostname}
        around = Surroundings(sources, self.folder, network, self._address, variables, mounted, files)
        for container in (c for c in self.containers if c.init):
            container.begin(around, tasks)
            await container.lets_next_start.wait()
            if not (container.sidecar or container.succeeded):
                break
        else:
            await asyncio.wait([c.begin(around, tasks) for c in self.containers if not c.init])
        self._stop_within()

    async def _volume(self, volume: Obj, sources: Sources) -> Path:
        last_message = ""
        while True:
            try:
                return await volumes.make(volume, self.folder / "volumes" / volume["name"], sources)
            except (UserError, OSError) as error:
                message = f'cannot mount volume "{volume["name"]}": {error}'
                if message != last_message:
                    last_message = message
                    await self._warn("FailedMount", message)
            await asyncio.sleep(1)

    async def _stop_containers(self) -> None:
        await asyncio.gather(*(c.stop(lambda: self._kill_at) for c in self.containers if not c.sidecar))
        for sidecar in (c for c in reversed(self.containers) if c.sidecar):
            await sidecar.stop(lambda: self._kill_at)

    async def _report(self) -> None:
        written: Obj = {}
        while True:
            self._changed.clear()
            finished = self._finished
            current = (
                status.describe(self.containers, self.manifest, written, finished=finished) | self._placement_status
            )
            if finished:
                current |= self._final_status
            if current != written:
                await self._write("PATCH", f"{self._path}/status", {"metadata": {"uid": self._uid}, "status": current})
                written = current
            if finished:
                return
            await self._changed.wait()

    async def _warn(self, reason: str, message: str) -> None:
        event = {
            "metadata": {"generateName": f"{self.name}-"},
            "involvedObject": {"kind": "Pod", "name": self.name, "namespace": self.namespace, "uid": self._uid},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet"},
            "lastTimestamp": now(),
        }
        await self._write("POST", f"/api/v1/namespaces/{self.namespace}/events", event)

    async def _write(self, method: str, path: str, body: Obj) -> None:
        while True:
            try:
                await self._api.call(method, path, body)
                return
            except Refused as refusal:
                if (
                    refusal.status != 429 and refusal.status < 500
                ):  # such as: the pod has gone, or a new one has its name
                    print(f"{method} {path}: {refusal}", flush=True)
                    return
            await asyncio.sleep(1)
