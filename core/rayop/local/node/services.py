"""Services: their names in every /etc/hosts, and a TCP relay on each ClusterIP."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from rayop.kube.kinds import Obj
from rayop.local.api import Api
from rayop.local.network import relay

Line = tuple[str, str]
"""An address and one of its names."""


class Services:
    def __init__(self, api: Api, domain: str) -> None:
        self._api, self._domain = api, domain
        self._services: dict[str, Obj] = {}
        self._slices: dict[str, Obj] = {}
        self._files: dict[Path, tuple[str, Sequence[Line]]] = {}
        self._records: list[tuple[str, str, str]] = []
        """Address, name and namespace."""
        self._backends: dict[tuple[str, int], list[tuple[str, int]]] = {}

    @contextlib.contextmanager
    def hosts_file(self, path: Path, namespace: str, own_lines: Sequence[Line] = ()) -> Iterator[None]:
        """Keeps `path` up to date for a reader in `namespace`."""
        self._files[path] = namespace, own_lines
        self._write(path)
        try:
            yield
        finally:
            del self._files[path]

    async def run(self) -> None:
        changed = asyncio.Event()
        listeners: dict[tuple[str, int], asyncio.Server] = {}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._api.mirror("/api/v1/services", self._services, changed.set))
            tasks.create_task(self._api.mirror("/apis/discovery.k8s.io/v1/endpointslices", self._slices, changed.set))
            while True:
                await changed.wait()
                changed.clear()
                self._resolve()
                for path in self._files:
                    self._write(path)
                for front in listeners.keys() - self._backends.keys():
                    listeners.pop(front).close()
                for front in self._backends.keys() - listeners.keys():
                    try:
                        listeners[front] = await asyncio.start_server(functools.partial(self._forward, front), *front)
                    except OSError as error:
                        print(f"cannot serve {front}: {error}", flush=True)

    def _resolve(self) -> None:
        endpoints: dict[tuple[str, str], list[tuple[Obj, list[Obj]]]] = {}
        for part in self._slices.values():
            owner = part["metadata"]["namespace"], part["metadata"].get("labels", {}).get("kubernetes.io/service-name")
            ready = [e for e in part.get("endpoints") or [] if e.get("conditions", {}).get("ready", True)]
            endpoints.setdefault(owner, []).extend((endpoint, part.get("ports") or []) for endpoint in ready)
        self._records, self._backends = [], {}
        for service in self._services.values():
            namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
            address, behind = service["spec"].get("clusterIP"), endpoints.get((namespace, name), [])
            if address == "None":
                for endpoint, _ in behind:
                    self._records.append((endpoint["addresses"][0], name, namespace))
                    if "hostname" in endpoint:
                        self._records.append((endpoint["addresses"][0], f"{endpoint['hostname']}.{name}", namespace))
            elif address:
                self._records.append((address, name, namespace))
                for port in (port for port in service["spec"].get("ports", []) if port["protocol"] == "TCP"):
                    self._backends[address, port["port"]] = [
                        (endpoint["addresses"][0], target["port"])
                        for endpoint, targets in behind
                        for target in targets
                        if target.get("name", "") == port.get("name", "")
                    ]

    def _write(self, path: Path) -> None:
        reader, own_lines = self._files[path]
        lines = [f"{address} {name}" for address, name in [("127.0.0.1", "localhost"), *own_lines]]
        for address, name, namespace in self._records:
            names = [f"{name}.{namespace}{suffix}" for suffix in (f".svc.{self._domain}", ".svc", "")]
            lines.append(" ".join([address, *names, *([name] if namespace == reader else [])]))
        text = "\n".join([*lines, ""]).encode()
        # In place, since the file is mounted; and never truncated, since a reader would then find no names.
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o644), "r+b", buffering=0) as file:
            old = file.read()
            if (text := text.ljust(len(old), b"\n")) != old:
                os.pwrite(file.fileno(), text, 0)

    async def _forward(
        self, front: tuple[str, int], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if backends := self._backends.get(front):
            await relay(reader, writer, *random.choice(backends))
        else:
            writer.transport.abort()
