"""Holds the cluster's namespaces, and ends everything in them when its standard input closes.

The input is a pipe from `rayop local`, so it closes however that ends, SIGKILL included. Killing a PID namespace's
first process kills the rest, and that process is itself killed if the keeper is.
"""

import os
import shutil
import signal
import sys
from collections.abc import Callable

from . import linux


def check() -> int:
    """Exits with 0 if this user can make the namespaces. Otherwise prints what the kernel refused."""
    return linux.reap_until(_start(lambda: 0))


def keep(folder: str, descriptors: str, *argv: str) -> int:
    """Runs `argv` in the namespaces, handing it the open `descriptors` ("3,4"). Removes `folder` at the end."""

    def hand_over() -> None:
        for descriptor in descriptors.split(","):
            os.close(int(descriptor))

    def init() -> int:
        if (child := os.fork()) == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.execv(argv[0], argv)
        hand_over()
        return linux.reap_until(child)

    first = _start(init)
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        hand_over()
        os.read(0, 1)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.kill(first, signal.SIGKILL)
        os.waitpid(first, 0)
        shutil.rmtree(folder, ignore_errors=True)
    return 0


def _start(init: Callable[[], int]) -> int:
    """Forks the first process of new user, PID, network and mount namespaces, which exits with `init()`."""
    user, group = os.geteuid(), os.getegid()
    try:
        linux.unshare(linux.USERS | linux.PIDS)
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
        if first := os.fork():
            return first
        linux.die_with_parent()
        linux.unshare(linux.NETWORK)
        linux.own_mounts()
        linux.mount_proc("/proc")
        os._exit(init())
    except OSError as error:
        print(error.strerror, error.filename or "", file=sys.stderr, flush=True)
        os._exit(1)
