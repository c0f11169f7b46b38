"""An operator under test: `rayop run`, or any command that takes KubeRay's flags."""

import contextlib
import itertools
import os
import shlex
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import aiohttp

from rayop.local.plane import Plane

from ..waiting import until
from .account import credentials
from .proxy import Proxy

if TYPE_CHECKING:
    from .cluster import Cluster

_numbers = itertools.count(1)


class Operator:
    """With no `command` it is `rayop run` (or $RIG_OPERATOR), with the RBAC that `rayop manifests` prints.

    Any other command is an administrator, as is one with `admin`. `token` or `kubeconfig` replaces the credentials.
    Leader election is off unless `elect` is set.
    """

    def __init__(
        self,
        cluster: "Cluster",
        *flags: str,
        command: str | None = None,
        env: Mapping[str, str] | None = None,
        proxy: Proxy | None = None,
        token: str | None = None,
        kubeconfig: Path | None = None,
        elect: bool = False,
        admin: bool = False,
    ) -> None:
        number = next(_numbers)
        self.name, self.pid, self._cluster = f"operator-{number}", 0, cluster
        # Below the range from which the kernel picks ports.
        self.metrics_address, self.health_address = (f"127.0.0.1:{20000 + 2 * number + n}" for n in (0, 1))
        command = command or os.environ.get("RIG_OPERATOR")
        if kubeconfig is None:
            token = token or (
                cluster.tokens["operator"] if command or admin else credentials(cluster, flags, env or {})
            )
            kubeconfig = cluster.sandbox.call(
                Plane.write_kubeconfig, self.name, token, server=proxy.url if proxy else None
            )
        self.env = {"KUBECONFIG": str(kubeconfig), **(env or {})}
        self.argv = [
            *shlex.split(command or "rayop run"),
            f"--enable-leader-election={str(elect).lower()}",
            f"--metrics-addr={self.metrics_address}",
            f"--health-probe-bind-address={self.health_address}",
            *flags,
        ]

    def start(self, wait: bool = True) -> "Operator":
        """Start it, also after a kill. Unless told otherwise, return once /readyz answers."""
        self.kill()
        self.pid = self._cluster.sandbox.call(_spawn, self.name, self.argv, self.env)
        if wait:
            until(f"{self.name} is ready (see {self._cluster.folder})", self._ready_or_dead, 120, every=0.1)
        return self

    def _ready_or_dead(self) -> bool:
        assert self.exit_code is None, f"{self.name} ended with code {self.exit_code}:\n{self.log()[-3000:]}"
        return self.ready

    @property
    def ready(self) -> bool:
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            return self.probe("/readyz")[0] == 200
        return False

    @property
    def exit_code(self) -> int | None:
        """None while it runs."""
        return self._cluster.sandbox.call(_poll, self.name)

    def probe(self, path: str) -> tuple[int, str]:
        return self._cluster.fetch(f"http://{self.health_address}{path}")

    def metrics(self) -> str:
        return self._cluster.fetch(f"http://{self.metrics_address}/metrics")[1]

    def log(self) -> str:
        return (self._cluster.folder / f"{self.name}.log").read_text(errors="replace")

    def kill(self) -> None:
        """SIGKILL. It may be a proxy's callback."""
        self._signal(signal.SIGKILL)

    def terminate(self, seconds: float = 30) -> int | None:
        """SIGTERM. Returns the exit code."""
        self._signal(signal.SIGTERM)
        until(f"{self.name} exits", lambda: self.exit_code is not None, seconds)
        return self.exit_code

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self.pid:
            self._cluster.sandbox.call(_signal, self.name, number)

    def cpu_seconds(self) -> float:
        """Of the process and those that it started, as are the megabytes."""
        return cpu_seconds_of(self.pid)

    def megabytes(self, peak: bool = False) -> float:
        key = "VmHWM:" if peak else "VmRSS:"
        lines = [line for p in _family(self.pid) for line in (p / "status").read_text().splitlines()]
        return sum(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def cpu_seconds_of(pid: int) -> float:
    stats = [(p / "stat").read_text().rpartition(")")[2].split() for p in _family(pid)]
    return sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")


def _family(pid: int) -> list[Path]:
    process = Path("/proc", str(pid))
    children = [int(child) for listed in process.glob("task/*/children") for child in listed.read_text().split()]
    return [process, *(found for child in children for found in _family(child))]


def _spawn(plane: Plane, name: str, argv: list[str], env: dict[str, str]) -> int:
    if name in plane.processes:
        plane.processes[name].wait()  # for its ports
    return plane.spawn(name, *argv, env=env).pid


def _poll(plane: Plane, name: str) -> int | None:
    return plane.processes[name].poll()


def _signal(plane: Plane, name: str, number: int) -> None:
    if plane.processes[name].poll() is None:
        os.killpg(plane.processes[name].pid, number)
