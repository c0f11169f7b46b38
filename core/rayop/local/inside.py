"""The main program inside the namespaces: brings up the control plane, schedulers and operator, then is the node.

It tells the launcher, in lines of JSON, first that it is ready and later, if ever, what broke.
"""

import asyncio
import functools
import json
import socket
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path

from rayop.errors import UserError
from rayop.local import binaries, network, schedulers
from rayop.local.api import Api
from rayop.local.launcher import Launch
from rayop.local.node import logs
from rayop.local.node.kubelet import Kubelet
from rayop.local.node.services import Services
from rayop.local.plane import API_PORT, Plane
from rayop.local.sandbox import linux

_METRICS_PORT = 8080
_HEALTH, _METRICS = "127.0.0.1:8082", f"127.0.0.1:{_METRICS_PORT}"


def main(
    folder: Path, listener: socket.socket, metrics_listener: socket.socket, tell: Callable[[object], None]
) -> None:
    """The listeners are in the host's network, and lead to the API server and to the operator's metrics."""
    launch = Launch(**json.loads((folder / "launch.json").read_text()))
    url = f"https://127.0.0.1:{listener.getsockname()[1]}"
    try:
        _isolate(folder)
        with Plane(folder, binaries.folder(), address=network.GATEWAY) as plane:
            _start_programs(plane, launch)
            kubeconfig = plane.write_kubeconfig("host", plane.token, server=url)
            ready = {"url": url, "ca": str(plane.ca), "token": plane.token, "kubeconfig": str(kubeconfig)}
            relays = {API_PORT: listener, _METRICS_PORT: metrics_listener}
            asyncio.run(_serve(plane, launch, relays, lambda: tell({"ready": ready})))
    except* UserError as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        tell({"error": str(first)})


def _isolate(folder: Path) -> None:
    (folder / "hosts").write_text("127.0.0.1 localhost\n")
    # nscd and systemd-resolved answer over sockets in the file system, which would carry look-ups to the host.
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    network.make_bridge()
    linux.bind(str(folder / "hosts"), "/etc/hosts")
    if Path("/etc/nsswitch.conf").exists():
        linux.bind(str(folder / "nsswitch.conf"), "/etc/nsswitch.conf")
    if Path("/var/run/nscd").is_dir():
        linux.mount("tmpfs", "/var/run/nscd", "tmpfs")


def _start_programs(plane: Plane, launch: Launch) -> None:
    setups = [schedulers.load(Path(path), variant) for path, variant in launch.setups]
    plane.apply_crds([*launch.crds, *(crd for setup in setups for crd in setup.crds())])
    plane.start_scheduler(["default-scheduler", *launch.stand_ins])
    flags = ["--enable-leader-election=false", f"--metrics-addr={_METRICS}", f"--health-probe-bind-address={_HEALTH}"]
    plane.spawn("operator", *launch.operator, *flags, env={"KUBECONFIG": str(_operator_credentials(plane, launch))})
    plane.start_controllers()
    for setup in setups:
        schedulers.start(plane, setup)
    plane.wait("the operator", lambda: urllib.request.urlopen(f"http://{_HEALTH}/readyz", timeout=5), "operator")


def _operator_credentials(plane: Plane, launch: Launch) -> Path:
    """It has only the rights that it has on a real cluster, so a plugin that declares too few fails here too."""
    plane.kubectl("create", "--validate=false", "-f", "-", stdin="\n".join(map(json.dumps, launch.rights)))
    (account,) = (item["metadata"] for item in launch.rights if item["kind"] == "ServiceAccount")
    path = f"/api/v1/namespaces/{account['namespace']}/serviceaccounts/{account['name']}/token"
    reply = plane.request("POST", path, {"spec": {"expirationSeconds": 365 * 24 * 3600}})
    return plane.write_kubeconfig("operator", reply["status"]["token"])


async def _serve(plane: Plane, launch: Launch, relays: dict[int, socket.socket], ready: Callable[[], None]) -> None:
    async with Api(plane.url, plane.ca, plane.tokens["kubelet"]) as api, asyncio.TaskGroup() as tasks:
        services = Services(api, launch.domain)
        kubelet = Kubelet(api, services, plane.folder / "pods", launch.capacity, launch.keep_pod_files)
        await kubelet.register()
        await logs.serve(kubelet.pods, plane.serving_cert, plane.serving_key)
        for port, listener in relays.items():
            await asyncio.start_server(functools.partial(network.relay, host="127.0.0.1", port=port), sock=listener)
        with services.hosts_file(plane.folder / "hosts", "default"):
            tasks.create_task(services.run())
            tasks.create_task(kubelet.run())
            ready()
            while all(process.poll() is None for process in plane.processes.values()):
                await asyncio.sleep(0.5)
            plane.wait("a program's end", lambda: False, *plane.processes)  # raises with the end of its log


if __name__ == "__main__":
    with open(int(sys.argv[4]), "w") as report:
        api, metrics = (socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[2:4])
        main(Path(sys.argv[1]), api, metrics, lambda news: print(json.dumps(news), file=report, flush=True))
