"""One run of a container: its files, its processes, its log and how it ended."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

from rayop.errors import UserError
from rayop.kube.kinds import Obj
from rayop.local import files, sandbox
from rayop.local.api import now
from rayop.local.network import PodNetwork
from rayop.local.node import image
from rayop.local.node.environment import Sources, expand
from rayop.local.sandbox.container import KILL


@dataclass(frozen=True)
class Surroundings:
    """What the containers of one pod share."""

    sources: Sources
    folder: Path
    network: PodNetwork
    address: str
    variables: Mapping[str, str]
    volumes: Mapping[str, Path]
    system_files: Mapping[str, Path]
    """By the path at which containers see them."""


class Process:
    def __init__(self, spec: Obj, around: Surroundings, number: int) -> None:
        self.spec, self.around = spec, around
        self.folder = around.folder / "containers" / spec["name"] / str(number)
        self.log = self.folder / "output.log"
        self.id = f"rayop://{around.sources.pod['metadata']['uid']}-{spec['name']}-{number}"
        self.started_at = now()
        self.start_error = ""
        self._first = ""
        """The id of the first process of its PID namespace."""
        self._plan, self._message = self.folder / "plan.json", self.folder / "termination-log"

    async def start(self) -> None:
        """Raises UserError if a Secret or a ConfigMap is missing. A command that cannot run is an exit instead."""
        variables = {**self.around.variables, **await self.around.sources.variables(self.spec)}
        words = [*self.spec.get("command", []), *self.spec.get("args", [])]
        for name in ("root", *image.PRIVATE):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        self._message.touch()
        plan = {
            "argv": [expand(word, variables) for word in words] or image.IDLE,
            "env": image.environment() | variables,
            "cwd": self.spec.get("workingDir") or image.HOME,
            "root": str(self.folder / "root"),
            "namespaces": self.around.network.namespaces,
            "mounts": self._mounts(variables),
        }
        self._plan.write_text(json.dumps(plan))
        self.log.write_text("" if words else "No command, and the local cluster has no images: this container idles.\n")
        report, reporter = os.pipe()
        with open(report, "rb", buffering=0) as pipe:
            with open(reporter, "wb"), self.log.open("ab") as log:
                self._shim = await asyncio.create_subprocess_exec(
                    *sandbox.command("container", "run", str(self._plan), str(reporter)),
                    stdin=DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(reporter, *self.around.network.namespaces),
                )
            self._first, _, self.start_error = (await asyncio.to_thread(pipe.read)).decode().partition("\n")

    @property
    def running(self) -> bool:
        return self._shim.returncode is None

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def kill(self) -> None:
        self._signal(KILL)

    async def wait(self) -> Obj:
        """Returns the `terminated` state."""
        code = await self._shim.wait()
        code = code if code >= 0 else 128 - code
        message = self.start_error or files.tail(self._message, 4096)
        if code and not message and self.spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            message = "".join(files.tail(self.log, 2048).splitlines(keepends=True)[-80:])
        reason = "StartError" if self.start_error else "Error" if code else "Completed"
        state = {"exitCode": code, "reason": reason, "startedAt": self.started_at, "finishedAt": now()}
        return state | {"containerID": self.id} | ({"message": message} if message else {})

    async def execute(self, argv: list[str]) -> bool:
        """Whether a command, run inside the container, exits with 0. Cancelling this kills it."""
        shim = await asyncio.create_subprocess_exec(
            *sandbox.command("container", "enter", str(self._plan), self._first, *argv),
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=DEVNULL,
        )
        try:
            return await shim.wait() == 0
        finally:
            if shim.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    shim.send_signal(KILL)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._shim.send_signal(number)

    def _mounts(self, variables: Mapping[str, str]) -> list[Obj]:
        mounts: dict[str, Obj] = {}

        def add(source: Path | str, target: str, *, read_only: bool = False) -> None:
            target = os.path.normpath(os.path.join("/", target))
            private = Path(source).is_relative_to(self.around.folder)
            mounts[target] = {"source": str(source), "target": target, "private": private, "read_only": read_only}

        for name, target in image.PRIVATE.items():
            add(self.folder / name, target)
        for path in image.host_paths():
            add(path, path)
        for target, source in self.around.system_files.items():
            add(source, target)
        add(self._message, self.spec.get("terminationMessagePath", "/dev/termination-log"))
        for mount in self.spec.get("volumeMounts", []):
            part = Path(mount.get("subPath") or expand(mount.get("subPathExpr", ""), variables))
            if part.is_absolute() or ".." in part.parts:
                raise UserError(f'the subPath of volume "{mount["name"]}" leads out of it: {part}')
            source = self.around.volumes[mount["name"]] / part
            if not source.exists():
                source.mkdir(parents=True)
            add(source, mount["mountPath"], read_only=mount.get("readOnly", False))
        return [mounts[target] for target in sorted(mounts)]  # a folder before what is mounted inside it
