"""Runs one container, or one more command inside it.

`run` is three processes: a shim that the node can signal and wait for; the first process of the container's PID
namespace, which reaps and passes SIGTERM on, as `docker run --init` does; and the container's command.
"""

import contextlib
import json
import os
import signal
import sys
from typing import Any, NoReturn

from . import linux
from .root import Root

KILL = signal.SIGUSR1
"""Asks the shim to kill the container. Unlike SIGKILL, it lets the shim exit only once every process has gone."""

_SIGNALS = {signal.SIGTERM, KILL}


def run(plan_file: str, report_descriptor: str) -> int:
    """Writes to the report one line with the first process's id, then why the command did not start, if so."""
    plan, report = _read(plan_file), int(report_descriptor)
    os.set_inheritable(report, False)
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    for namespace in plan["namespaces"]:
        linux.join(namespace)
        os.close(namespace)
    linux.unshare(linux.PIDS)
    if (first := os.fork()) == 0:
        _init(plan, report)
    os.close(report)
    return _supervise(first)


def enter(plan_file: str, first_process: str, *argv: str) -> int:
    """Runs `argv` in a running container, with its files and environment."""
    plan = _read(plan_file)
    root = os.open(f"/proc/{first_process}/root", os.O_RDONLY)
    kinds = ("net", "uts", "ipc", "pid", "mnt")
    for namespace in [os.open(f"/proc/{first_process}/ns/{kind}", os.O_RDONLY) for kind in kinds]:
        linux.join(namespace)
    os.fchdir(root)
    os.chroot(".")
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    if (child := os.fork()) == 0:
        _become(list(argv), plan, sys.stderr.fileno())
    return _supervise(child)


def _read(plan_file: str) -> Any:
    with open(plan_file) as file:
        return json.load(file)


def _init(plan: dict[str, Any], report: int) -> NoReturn:
    linux.die_with_parent()
    # /proc is still the node's, so this is the id by which the node knows this process.
    os.write(report, os.readlink("/proc/self").encode() + b"\n")
    try:
        linux.own_mounts()
        sources = [os.open(mount["source"], os.O_PATH) for mount in plan["mounts"]]
        root = Root(plan["root"])
        for source, mount in zip(sources, plan["mounts"], strict=True):
            root.mount(source, mount["target"], private=mount["private"], read_only=mount["read_only"])
            os.close(source)
        root.make(plan["cwd"], folder=True)
    except OSError as error:
        os.write(report, f"could not make the container's files: {error}".encode())
        os._exit(128)
    if (child := os.fork()) == 0:
        _become(plan["argv"], plan, report)
    os.close(report)
    os._exit(_supervise(child))


def _become(argv: list[str], plan: dict[str, Any], report: int) -> NoReturn:
    try:
        os.setsid()
        os.chdir(plan["cwd"])
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)  # an ignored signal would stay ignored across exec
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.execvpe(argv[0], argv, plan["env"])
    except (OSError, ValueError) as error:
        os.write(report, f"could not run {argv[0]!r}: {getattr(error, 'strerror', error)}".encode())
        os._exit(128)


def _supervise(child: int) -> int:
    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL if number == KILL else number)

    for number in _SIGNALS:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    return linux.reap_until(child)
