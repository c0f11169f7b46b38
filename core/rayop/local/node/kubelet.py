"""Registers the cluster's one Node, and runs every pod that is bound to it."""

from __future__ import annotations

import asyncio
import itertools
import platform
import shutil
from collections.abc import Mapping
from pathlib import Path

from rayop.kube.kinds import Obj
from rayop.local import binaries
from rayop.local.api import Api, now
from rayop.local.files import folder_name
from rayop.local.network import GATEWAY, PODS
from rayop.local.node import logs
from rayop.local.node.pod import Pod
from rayop.local.node.services import Services

NAME = "local"


class Kubelet:
    """A pod's files are in `folder`. With `keep_files` they outlast it, for its last output."""

    def __init__(
        self, api: Api, services: Services, folder: Path, capacity: Mapping[str, str], keep_files: bool
    ) -> None:
        self._api, self._services, self._folder = api, services, folder
        self._capacity, self._keep_files = capacity, keep_files
        self.pods: dict[str, Pod] = {}
        self._addresses = itertools.cycle(range(2, PODS.num_addresses - 1))

    async def register(self) -> None:
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
        labels = {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture}
        ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now()}
        status = {
            "capacity": self._capacity,
            "allocatable": self._capacity,
            "conditions": [ready],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}, {"type": "ExternalIP", "address": GATEWAY}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": logs.PORT}},
            "nodeInfo": {"kubeletVersion": f"v{binaries.KUBERNETES}.0-rayop", "architecture": architecture},
        }
        await self._api.call("POST", "/api/v1/nodes", {"metadata": {"name": NAME, "labels": labels}, "status": status})

    async def run(self) -> None:
        bound: dict[str, Obj] = {}
        async with asyncio.TaskGroup() as tasks:

            def changed() -> None:
                for uid, pod in self.pods.items():
                    pod.update(bound.get(uid))
                for uid in bound.keys() - self.pods.keys():
                    folder = self._folder / folder_name(bound[uid])
                    self.pods[uid] = Pod(self._api, bound[uid], folder, str(PODS[next(self._addresses)]))
                    self.pods[uid].update(dict(bound[uid]))
                    tasks.create_task(self._run_pod(uid))

            await self._api.mirror("/api/v1/pods", bound, changed, fieldSelector=f"spec.nodeName={NAME}")

    async def _run_pod(self, uid: str) -> None:
        await self.pods[uid].run(self._services, self._capacity)
        pod = self.pods.pop(uid)
        if not self._keep_files:
            await asyncio.to_thread(shutil.rmtree, pod.folder, ignore_errors=True)
