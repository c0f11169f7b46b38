"""One container of a pod over time: its runs, restarts, probes and stop, and the status that a kubelet gives it."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable

from rayop.errors import UserError
from rayop.kube.kinds import Obj
from rayop.local.node import probes
from rayop.local.node.process import Process, Surroundings

_FIRST_PROBES_SECONDS = 0.5
"""Until a container is first ready it is probed this often, with no initial delay."""
_FIRST_BACKOFF_SECONDS = 2
_MAX_BACKOFF_SECONDS = 60
_BACKOFF_RESET_SECONDS = 600
"""A container that ran for this long is restarted at once."""


class Container:
    def __init__(self, spec: Obj, pod: Obj, changed: Callable[[], None], *, init: bool) -> None:
        self.spec, self.name, self.init, self._changed = spec, spec["name"], init, changed
        self.sidecar = init and spec.get("restartPolicy") == "Always"
        self._policy = spec.get("restartPolicy") or pod.get("restartPolicy", "Always")
        if init and not self.sidecar and self._policy == "Always":
            self._policy = "OnFailure"
        self._grace = pod.get("terminationGracePeriodSeconds", 30)
        self.state: Obj = {
            "waiting": {"reason": "PodInitializing" if pod.get("initContainers") else "ContainerCreating"}
        }
        self.last_state: Obj = {}
        self.runs: list[Process] = []
        self.ready = False
        self.started = False
        self.ended = False
        """It will not run again."""
        self.lets_next_start = asyncio.Event()
        """An init container has ended for good, or a sidecar has started."""
        self._stopping = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def succeeded(self) -> bool:
        return self.ended and self.state.get("terminated", {}).get("exitCode") == 0

    def status(self) -> Obj:
        return {
            "name": self.name,
            "image": self.spec.get("image", ""),
            "imageID": "",
            "state": self.state,
            "lastState": self.last_state,
            "ready": self.succeeded if self.init and not self.sidecar else self.ready,
            "started": self.started,
            "restartCount": max(len(self.runs) - 1, 0),
        } | ({"containerID": self.runs[-1].id} if self.runs else {})

    def begin(self, around: Surroundings, tasks: asyncio.TaskGroup) -> asyncio.Task[None]:
        self._task = tasks.create_task(self._keep_running(around))
        return self._task

    async def stop(self, deadline: Callable[[], float]) -> None:
        """Ends it for good: SIGTERM, then SIGKILL at `deadline()`, which a second deletion can bring forward."""
        self._stopping.set()
        if self._task:
            if self.runs and self.runs[-1].running:
                await self._end(self.runs[-1], deadline)
            await self._task

    async def _keep_running(self, around: Surroundings) -> None:
        backoff = 0.0
        while not self._stopping.is_set():
            process = Process(self.spec, around, len(self.runs))
            try:
                await process.start()
            except (UserError, OSError) as error:
                await self._wait("CreateContainerConfigError", str(error), 1)
                continue
            began = time.monotonic()
            code = await self._run_to_exit(process)
            if self._stopping.is_set() or self._policy == "Never" or (self._policy == "OnFailure" and code == 0):
                break
            if time.monotonic() - began > _BACKOFF_RESET_SECONDS:
                backoff = 0
            self.last_state = self.state
            if backoff:
                await self._wait("CrashLoopBackOff", f"back-off {backoff:.0f}s restarting failed container", backoff)
            backoff = min(backoff * 2, _MAX_BACKOFF_SECONDS) if backoff else _FIRST_BACKOFF_SECONDS
        if "waiting" in self.state and self.last_state:
            self.state = self.last_state
        self.ended = True
        self.lets_next_start.set()
        self._changed()

    async def _wait(self, reason: str, message: str, seconds: float) -> None:
        self.state = {"waiting": {"reason": reason, "message": message}}
        self._changed()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

    async def _run_to_exit(self, process: Process) -> int:
        self.runs.append(process)
        if self._stopping.is_set():  # it was stopped while it started
            process.kill()
        async with asyncio.TaskGroup() as tasks:
            probing = None if process.start_error else tasks.create_task(self._probe(process))
            terminated = await process.wait()
            if probing:
                probing.cancel()
        self.state, self.ready, self.started = {"terminated": terminated}, False, False
        return int(terminated["exitCode"])

    async def _probe(self, process: Process) -> None:
        self.state = {"running": {"startedAt": process.started_at}}
        self._changed()
        if await self._pass_startup(process):
            self.started = True
            if self.sidecar:
                self.lets_next_start.set()
            self._changed()
            async with asyncio.TaskGroup() as tasks:
                readiness = tasks.create_task(self._follow_readiness(process))
                await self._wait_for_liveness_failure(process)
                readiness.cancel()
        deadline = time.monotonic() + self._grace
        await self._end(process, lambda: deadline)

    async def _pass_startup(self, process: Process) -> bool:
        hook = self.spec.get("lifecycle", {}).get("postStart")
        if hook and not await probes.succeeds(hook, process, 24 * 3600):
            return False
        if probe := self.spec.get("startupProbe"):
            allowed = probe.get("initialDelaySeconds", 0) + probe["failureThreshold"] * probe["periodSeconds"]
            deadline = time.monotonic() + allowed
            while not await probes.succeeds(probe, process, probe["timeoutSeconds"]):
                if time.monotonic() > deadline:
                    return False
                await asyncio.sleep(_FIRST_PROBES_SECONDS)
        return True

    async def _follow_readiness(self, process: Process) -> None:
        probe = self.spec.get("readinessProbe")
        if not probe:
            self.ready = True
            self._changed()
            return
        disagreements, period = 0, _FIRST_PROBES_SECONDS
        while True:
            passed = await probes.succeeds(probe, process, probe["timeoutSeconds"])
            disagreements = disagreements + 1 if passed != self.ready else 0
            if disagreements >= probe["successThreshold" if passed else "failureThreshold"]:
                self.ready, disagreements, period = passed, 0, probe["periodSeconds"]
                self._changed()
            await asyncio.sleep(period)

    async def _wait_for_liveness_failure(self, process: Process) -> None:
        probe = self.spec.get("livenessProbe")
        if not probe:
            await asyncio.Event().wait()
            return
        await asyncio.sleep(probe.get("initialDelaySeconds", 0))
        failures = 0
        while True:
            failures = 0 if await probes.succeeds(probe, process, probe["timeoutSeconds"]) else failures + 1
            if failures >= probe["failureThreshold"]:
                return
            await asyncio.sleep(probe["periodSeconds"])

    async def _end(self, process: Process, deadline: Callable[[], float]) -> None:
        if hook := self.spec.get("lifecycle", {}).get("preStop"):
            await probes.succeeds(hook, process, deadline() - time.monotonic())
        process.terminate()
        while process.running and time.monotonic() < deadline():
            await asyncio.sleep(0.1)
        process.kill()
