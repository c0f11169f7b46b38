"""One control plane with its stand-ins and, on request, real schedulers."""

import asyncio
import contextlib
import importlib.util
import itertools
import os
import shutil
import socket
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pytest
import yaml
from aiohttp import web

from rayop.deploy.crds import crds as our_crds
from rayop.local import schedulers
from rayop.local.plane import CONTROLLERS, Plane

from .api import Api, Obj, session
from .dashboard import Dashboard
from .dns import Dns
from .kubelet import Kubelet
from .loop import Loop
from .mirror import Mirror
from .namespace import Namespace
from .operator import Operator
from .proxy import Proxy
from .sandbox import Sandbox, Unavailable

__all__ = ["OTHER_RAY_CRDS", "PLUGINS", "Cluster", "Unavailable", "ray_crds", "setup_of"]

PLUGINS = ("volcano", "yunikorn", "scheduler-plugins", "kueue", "kai")
OTHER_RAY_CRDS = os.environ.get("RIG_RAY_CRDS")
needs_our_crds = pytest.mark.skipif(bool(OTHER_RAY_CRDS), reason="$RIG_RAY_CRDS replaces our CRDs")
"""A folder of CRDs to use in place of ours. KubeRay's drop the status fields that only rayop has."""
STOCK = "default-scheduler"
_ALWAYS_MIRRORED = ("Job", "Event", "Secret", "ConfigMap", "ServiceAccount", "Role", "RoleBinding")


def ray_crds() -> list[Obj]:
    """Ours, or those in the folder that $RIG_RAY_CRDS names, such as KubeRay's."""
    if OTHER_RAY_CRDS:
        return [yaml.load(path.read_text(), yaml.CSafeLoader) for path in sorted(Path(OTHER_RAY_CRDS).glob("*.yaml"))]
    return our_crds()


def setup_of(plugin: str) -> schedulers.Setup:
    """`volcano`, or with a variant, `kueue:external`."""
    name, _, variant = plugin.partition(":")
    package = importlib.util.find_spec(f"rayop_{name.replace('-', '_')}")
    if not (package and package.origin):
        raise Unavailable(f"rayop-{name} is not installed")
    return schedulers.load(Path(package.origin).with_name("local.yaml"), variant or None)


class Cluster:
    """`crds` names the plugins whose CRDs are in, and `real` those whose schedulers run (also `default-scheduler`).

    `lean` is for benchmarks: it keeps no history, follows only the kinds it needs, and makes no Endpoints.
    """

    def __init__(
        self,
        folder: Path,
        *,
        real: Sequence[str] = (),
        crds: Sequence[str] = PLUGINS,
        audit: bool = False,
        lean: bool = False,
    ) -> None:
        self.folder, self.kubeconfig = folder, folder / "admin.kubeconfig"
        self.operators: list[Operator] = []
        self.proxies: list[Proxy] = []
        self._real = {name.partition(":")[0]: setup_of(name) for name in real if name != STOCK}
        if missing := [program for setup in self._real.values() for program in setup.missing]:
            raise Unavailable(f"not on PATH: {', '.join(missing)}")
        self._setups = {name: setup_of(name) for name in crds} | self._real
        self._stock, self._audit, self._lean = STOCK in real, audit, lean
        self._mirrors: dict[str, Mirror] = {}
        self._numbers = itertools.count(1)

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        crds = [*ray_crds(), *(crd for setup in self._setups.values() for crd in setup.crds())]
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder / "etcd", ignore_errors=True)
            self.sandbox = Sandbox(self.folder, self._audit)
            stack.callback(self.sandbox.close)
            self.tokens = self.sandbox.call(_tokens)
            self.sandbox.call(Plane.apply_crds, crds)
            self.sandbox.call(Plane.start_controllers, [c for c in CONTROLLERS if not (self._lean and _is_extra(c))])
            if self._stock:
                self.sandbox.call(Plane.start_scheduler)
            for name, setup in self._setups.items():
                self.sandbox.call(schedulers.start, setup, programs=name in self._real)
            self.loop, self._servers = Loop(), contextlib.AsyncExitStack()
            stack.callback(self.loop.close)
            stack.callback(lambda: self.loop.run(self._servers.aclose()))
            self.loop.run(self._start_stand_ins(crds))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self.stop_operators()

    async def _start_stand_ins(self, crds: list[Obj]) -> None:
        self._trust = ssl.create_default_context(cafile=self.folder / "certificates/ca.crt")
        self.api = Api(self.sandbox, self._trust, self.tokens["kubelet"])
        self._servers.push_async_callback(self.api.http.close)
        self._servers.push_async_callback(self.loop.cancel)
        pods, services, jobs = [await self._mirror(kind) for kind in ("Pod", "Service", "RayJob")]
        self.dashboard = Dashboard(services, remember=not self._lean)
        self.kubelet = Kubelet(self.loop, self.api, pods, jobs, self.dashboard)
        self.kubelet.schedulers = {setup.scheduler_name for setup in self._real.values() if setup.scheduler_name}
        self.kubelet.schedulers |= {STOCK} if self._stock else set()
        server = web.Server(self.dashboard.handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        self._servers.push_async_callback(runner.cleanup)
        for port in (8265, 8000):  # the dashboard's and the Serve proxy's, in the sandbox only
            await web.SockSite(runner, self.sandbox.listen("0.0.0.0", port), backlog=4096).start()
        names = self.sandbox.listen("127.0.0.1", 53, socket.SOCK_DGRAM)
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Dns, sock=names)
        self._servers.callback(transport.close)
        if not self._lean:
            namespaced = [crd["spec"] for crd in crds if crd["spec"]["scope"] == "Namespaced"]
            custom = [f"{spec['names']['kind']}.{spec['group']}" for spec in namespaced]
            await asyncio.gather(*map(self._mirror, [*_ALWAYS_MIRRORED, *custom]))

    def mirror(self, kind: str) -> Mirror:
        """A kind that is not yet followed is followed from now on."""
        known = self._mirrors.get(kind)
        return known if known and known.filled.is_set() else self.loop.run(self._mirror(kind))

    async def _mirror(self, name: str) -> Mirror:
        kind = await self.api.kind(name)
        mirror = next((m for m in self._mirrors.values() if m.kind == kind), None)
        if mirror is None:
            mirror = Mirror(self.api, kind, remember=not self._lean)
            self.loop.spawn(mirror.follow())
        self._mirrors[name] = mirror
        await mirror.filled.wait()
        return mirror

    def namespace(self, name: str | None = None) -> Namespace:
        return Namespace(self, name or f"test-{next(self._numbers)}")

    def operator(self, *flags: str, wait: bool = True, **options: Any) -> Operator:
        """Start one more operator. `options` are those of `Operator`."""
        self.operators.append(Operator(self, *flags, **options))
        return self.operators[-1].start(wait)

    def proxy(self) -> Proxy:
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(self.folder / "certificates/tls.crt", self.folder / "certificates/tls.key")
        self.proxies.append(Proxy(self.loop, self.sandbox, self._trust, serving))
        return self.proxies[-1]

    def stop_operators(self, keep: Operator | None = None) -> None:
        """Kill the operators and close the proxies."""
        for operator in self.operators:
            if operator is not keep:
                operator.kill()
        self.operators = [keep] if keep else []
        while self.proxies:
            self.proxies.pop().close()

    def request(self, method: str, path: str, body: object = None) -> Obj:
        return self.loop.run(self.api.call(method, path, body))

    def fetch(self, url: str, method: str = "GET", seconds: float = 10, **options: Any) -> tuple[int, str]:
        """An HTTP request to an IP address inside the cluster's network. `options` are aiohttp's."""

        async def fetch() -> tuple[int, str]:
            client = session(self.sandbox, self._trust)
            async with asyncio.timeout(seconds), client, client.request(method, url, **options) as reply:
                return reply.status, await reply.text()

        return self.loop.run(fetch())

    def run(
        self, *argv: object, stdin: str = "", env: Mapping[str, str] | None = None, seconds: float = 120
    ) -> "subprocess.CompletedProcess[str]":
        """Run a command, such as `rayop`, `helm` or `kubectl`, inside the cluster's network as its administrator."""
        return self.sandbox.call(_run, [str(word) for word in argv], stdin, dict(env or {}), seconds)

    def kubectl(self, *args: object, stdin: str | None = None) -> str:
        return self.sandbox.call(Plane.kubectl, *args, stdin=stdin)

    def apply_crds(self, crds: list[Obj]) -> None:
        self.sandbox.call(Plane.apply_crds, crds)

    def restart_apiserver(self, down: float = 0) -> None:
        self.sandbox.call(Plane.restart_apiserver, down)


def _is_extra(controller: str) -> bool:
    return controller.startswith("endpoint")


def _tokens(plane: Plane) -> dict[str, str]:
    return plane.tokens


def _run(
    plane: Plane, argv: list[str], stdin: str, env: dict[str, str], seconds: float
) -> "subprocess.CompletedProcess[str]":
    ours = {"KUBECONFIG": str(plane.kubeconfig()), "PATH": f"{plane.bin}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(
        argv, input=stdin, env=os.environ | ours | env, timeout=seconds, text=True, capture_output=True
    )
