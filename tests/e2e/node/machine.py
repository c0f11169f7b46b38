"""Makes a node's cgroups and namespaces, runs its first process in them, and takes them away again."""

import contextlib
import os
import subprocess
from pathlib import Path

from tests.support.waiting import until

ROOT_ID = 1_900_000_000
"""The host's id of the node's root. Were it 0, the kubelet could write the host's sysctls, and it tries to."""
CPU_SHARES = 8192
"""The node's weight against the host's other work. By default, all its processes together would count as one."""
CGROUPS = Path("/sys/fs/cgroup")
NAMESPACES = ("--net", "--mount", "--pid", "--cgroup", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc")


@contextlib.contextmanager
def machine(name, command, folder, env):
    """Yields a process that is in the machine's network. The command runs in `folder`, and writes init.log there."""
    with contextlib.ExitStack() as stack:
        cgroups = [stack.enter_context(_child_cgroup(name, *each)) for each in _own_cgroups()]

        def join_cgroups():
            for cgroup in cgroups:
                (cgroup / "cgroup.procs").write_text("0")

        # It lasts until its standard input is closed, so it ends even if this process is killed.
        options = {"cwd": folder, "env": env, "stdin": subprocess.PIPE, "start_new_session": True}
        log = stack.enter_context((folder / "init.log").open("w"))
        argv = ["nsenter", "--user", f"--target={stack.enter_context(_user_namespace())}", "unshare", *NAMESPACES]
        with subprocess.Popen([*argv, *command], stdout=log, stderr=log, preexec_fn=join_cgroups, **options) as unshare:
            try:
                yield unshare
            finally:
                unshare.kill()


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
def _child_cgroup(name, parent, controllers):
    """A child, so that the caller's limits hold for the node too."""
    cgroup = parent / f"rayop-e2e-{name}"
    _remove_cgroup(cgroup)  # that of a run which was killed
    cgroup.mkdir()
    try:
        if "cpuset" in controllers:
            for file in ("cpuset.cpus", "cpuset.mems"):
                (cgroup / file).write_text((parent / file).read_text())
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
