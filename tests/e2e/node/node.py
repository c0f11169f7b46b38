"""Makes the node's cgroups and namespaces, runs etc/init.sh in them, and takes them away again."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.waiting import until

from . import images, programs
from .images import CACHE
from .programs import PREFIX

ROOT_ID = 1_900_000_000
"""The host's id of the node's root. Were it 0, the kubelet could write the host's sysctls, and it tries to."""
CPU_SHARES = 8192
"""The node's weight against the host's other work. By default, all its processes together would count as one."""
FOLDER = CACHE / "node"
"""The last run's settings, certificates and logs."""
KUBECONFIG = FOLDER / "super-admin.conf"
CGROUPS = Path("/sys/fs/cgroup")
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

    The kubelet enforces containers' CPU limits only with `cpu_limits`."""

    def __init__(self, wanted, cpu_limits=False):
        self._cpu_limits = cpu_limits
        self._pause = images.pause()
        self._wanted = [self._pause, *wanted]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._prepare_folders()
            cgroups = [stack.enter_context(_child_cgroup(*each)) for each in _own_cgroups()]
            self._unshare = stack.enter_context(self._start(cgroups))
            until(f"the node is up (see {FOLDER}/log)", self._is_up, 600, every=0.5)
            self._stop = stack.pop_all().close
        return self

    def __exit__(self, *_):
        self._stop()

    def run(self, command, variables):
        """Run a command of the host's in the node's network, and return its exit code."""
        env = os.environ | {"KUBECONFIG": str(KUBECONFIG), "E2E_KUBECONFIG": str(KUBECONFIG), **variables}
        env["PATH"] = f"{env['PATH']}:{PREFIX}/bin"
        return subprocess.run(["nsenter", "--net", f"--target={self._unshare.pid}", *command], env=env).returncode

    def _prepare_folders(self):
        shutil.rmtree(FOLDER, ignore_errors=True)
        shutil.copytree(Path(__file__).parent / "etc", FOLDER / "etc")
        (CACHE / "containerd").mkdir(exist_ok=True)  # kept, so that an image is unpacked only once
        for path in (CACHE / "containerd", FOLDER, *FOLDER.rglob("*")):
            os.chown(path, ROOT_ID, ROOT_ID)
        images.remove_outdated(self._wanted)

    @contextlib.contextmanager
    def _start(self, cgroups):
        def join_cgroups():
            for cgroup in cgroups:
                (cgroup / "cgroup.procs").write_text("0")

        namespaces = [
            "--net",
            "--mount",
            "--pid",
            "--cgroup",
            "--uts",
            "--ipc",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        init = ["bash", "etc/init.sh", *(f"{image}={images.archive(image)}" for image in self._wanted)]
        env = {"PATH": f"{PREFIX}/bin:/usr/sbin:/usr/bin:/sbin:/bin", "PREFIX": PREFIX, "PAUSE": self._pause}
        env["CPU_LIMITS"] = str(self._cpu_limits).lower()
        # The node lasts until its standard input is closed, so it ends even if this process is killed.
        options = {"cwd": FOLDER, "env": env, "stdin": subprocess.PIPE, "start_new_session": True}
        with _user_namespace() as holder, (FOLDER / "init.log").open("w") as log:
            argv = ["nsenter", "--user", f"--target={holder}", "unshare", *namespaces, *init]
            with subprocess.Popen(argv, stdout=log, stderr=log, preexec_fn=join_cgroups, **options) as unshare:
                try:
                    yield unshare
                finally:
                    unshare.kill()

    def _is_up(self):
        if self._unshare.poll() is not None:
            raise SystemExit(f"The node did not start:\n{(FOLDER / 'init.log').read_text()[-2000:]}")
        return (FOLDER / "up").exists()


@contextlib.contextmanager
def _user_namespace():
    """The id of a process in a new one. `unshare` itself maps a range only from /etc/subuid, which is the host's."""
    argv = ["unshare", "--user", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(f"0 {ROOT_ID} 65536")
        yield holder.pid


def _own_cgroups():
    """This process's cgroup in each v1 hierarchy, with that hierarchy's controllers."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers:
            yield CGROUPS / controllers.removeprefix("name=") / path.lstrip("/"), controllers.split(",")


@contextlib.contextmanager
def _child_cgroup(parent, controllers):
    """A child, so that the caller's limits hold for the node too."""
    cgroup = parent / "rayop-e2e"
    _remove_cgroup(cgroup)  # that of a run which was killed
    cgroup.mkdir()
    try:
        if "cpuset" in controllers:
            for name in ("cpuset.cpus", "cpuset.mems"):
                (cgroup / name).write_text((parent / name).read_text())
        if "cpu" in controllers:
            (cgroup / "cpu.shares").write_text(str(CPU_SHARES))
        for path in (cgroup, *cgroup.iterdir()):
            os.chown(path, ROOT_ID, ROOT_ID)
        yield cgroup
    finally:
        _remove_cgroup(cgroup)


def _remove_cgroup(cgroup):
    def is_gone():
        with contextlib.suppress(OSError):  # busy, until its last process has exited
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)
        return not cgroup.exists()

    until(f"{cgroup} is empty", is_gone)
