"""The first node, which has the control plane, and further nodes that join it."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.waiting import until

from . import images, programs
from .images import CACHE
from .machine import CGROUPS, ROOT_ID, machine
from .programs import PREFIX

FOLDER = CACHE / "node"
"""The last run's settings, certificates and logs."""
KUBECONFIG = FOLDER / "super-admin.conf"
SHORT_WAIT_SECONDS = 15
"""For tests: how long a node may be silent before it is taken for dead."""
DEBIAN_PACKAGES = {
    **{name: name for name in ("containerd", "runc", "buildah", "mmdebstrap", "conntrack", "git")},
    "iptables-legacy": "iptables",
    "ip": "iproute2",
}


@contextlib.contextmanager
def reserved():
    """Hold this while you build images or run a node. There is one cache, and so one node at a time."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        programs.ensure()
        yield


def why_impossible():
    if os.geteuid() != 0:
        return "it needs root"
    if missing := [package for program, package in DEBIAN_PACKAGES.items() if not shutil.which(program)]:
        return f"it needs Debian's packages {' '.join(missing)}"
    if not (CGROUPS / "cpuset/cpuset.cpus").exists():
        return "it needs cgroup v1"
    return ""


class Node:
    """A context manager. `wanted` names images of `images.py`, which are loaded into the node.

    The kubelet enforces containers' CPU limits only with `cpu_limits`. The default of `dead_after` is Kubernetes'."""

    def __init__(self, wanted, cpu_limits=False, dead_after=50):
        self._wanted = [images.pause(), *wanted]
        self._settings = _settings(0, cpu_limits, dead_after)

    def __enter__(self):
        images.remove_outdated(self._wanted)
        with contextlib.ExitStack() as stack:
            self._process = stack.enter_context(_boot("node", FOLDER, "init.sh", self._wanted, self._settings))
            _await_file(self._process, FOLDER / "up")
            self._stop = stack.pop_all().close
        return self

    def __exit__(self, *_):
        self._stop()

    def run(self, command, variables):
        """Run a command of the host's in the node's network, and return its exit code."""
        env = os.environ | {"KUBECONFIG": str(KUBECONFIG), "E2E_KUBECONFIG": str(KUBECONFIG), **variables}
        env |= {"PATH": f"{env['PATH']}:{PREFIX}/bin", "E2E_NODE_PID": str(self._process.pid)}
        return subprocess.run(["nsenter", "--net", f"--target={self._process.pid}", *command], env=env).returncode


class GpuNode:
    """A context manager, for a command that `Node.run` runs: a further node, with one made-up GPU.

    `number` is 1 to 9. It may not be ready until `await_ready`, so that several can start at once."""

    def __init__(self, number, wanted):
        self.name = f"gpu-{number}"
        self._number, self._wanted, self._folder = number, [images.pause(), *wanted], FOLDER / self.name

    def __enter__(self):
        settings = _settings(self._number, cpu_limits=False, dead_after=SHORT_WAIT_SECONDS)
        with contextlib.ExitStack() as stack:
            self._process = stack.enter_context(_boot(self.name, self._folder, "join.sh", self._wanted, settings))
            _await_file(self._process, self._folder / "unplugged")
            _ip(f"link add {self.name} up type veth peer name uplink netns {self._process.pid}")
            stack.callback(_ip, f"link delete {self.name}", check=False)  # a node that has failed took it along
            subnet = f"10.88.{self._number}"
            _ip(f"route add {subnet}.0/24 via {subnet}.1 dev {self.name} onlink src 10.88.0.1")
            self._stop = stack.pop_all().close
        return self

    def __exit__(self, *_):
        self.kill()

    def await_ready(self):
        _await_file(self._process, self._folder / "up")

    def kill(self):
        """As by a power cut: the link goes first, so that no peer hears of it. The Node object stays."""
        self._stop()


def _settings(number, cpu_limits, dead_after):
    return {
        "NUMBER": str(number),
        "CPU_LIMITS": str(cpu_limits).lower(),
        "DEAD_AFTER_SECONDS": str(dead_after),
        "LEASE_SECONDS": str(dead_after * 4 // 5),
    }


def _boot(name, folder, script, wanted, settings):
    # It is kept, so that an image is unpacked only once.
    store = CACHE / ("containerd" if folder == FOLDER else f"containerd-{name}")
    store.mkdir(exist_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(Path(__file__).parent / "etc", folder / "etc")
    for path in (store, folder, *folder.rglob("*")):
        os.chown(path, ROOT_ID, ROOT_ID)
    env = {
        "PATH": f"{PREFIX}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "NAME": name,
        "FIRST": FOLDER,
        "PREFIX": PREFIX,
        "STORE": store,
        "ARCHIVES": CACHE / "images",
        "PAUSE": images.pause(),
    }
    command = ["bash", f"etc/{script}", *(f"{image}={images.archive(image)}" for image in wanted)]
    return machine(name, command, folder, env | settings)


def _await_file(process, path):
    """One by which a node's first process says how far it is."""

    def exists():
        if process.poll() is not None:
            raise SystemExit(f"The node did not start:\n{(path.parent / 'init.log').read_text()[-2000:]}")
        return path.exists()

    until(f"the node is {path.name} (see {path.parent}/log)", exists, 600, every=0.2)


def _ip(arguments, check=True):
    """In the first node's network."""
    subprocess.run(
        ["nsenter", "--net", f"--target={os.environ['E2E_NODE_PID']}", "ip", *arguments.split()], check=check
    )
