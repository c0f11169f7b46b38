"""The system calls that Python 3.11 lacks, and the duties of a PID namespace's first process."""

import ctypes
import os
import signal

MOUNTS, HOSTNAME, IPC, USERS, PIDS, NETWORK = 0x20000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
READ_ONLY, REMOUNT, BIND, RECURSIVE, UNBINDABLE, PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x20000, 0x40000
_NO_SUID_DEV_EXEC = 0x2 | 0x4 | 0x8
_PR_SET_PDEATHSIG, _MNT_DETACH = 1, 2

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, subject: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name} {subject}: {os.strerror(number)}")


def unshare(kinds: int) -> None:
    _call("unshare", "of namespaces", kinds)


def join(namespace: int) -> None:
    _call("setns", "into a namespace", namespace, 0)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    _call("mount", f"on {target}", *paths, kind.encode(), ctypes.c_ulong(flags), options.encode() or None)


def unmount(target: str) -> None:
    _call("umount2", f"of {target}", os.fsencode(target), _MNT_DETACH)


def bind(source: str, target: str) -> None:
    mount(source, target, flags=BIND | RECURSIVE)


def make_read_only(target: str) -> None:
    # In a user namespace a remount may not drop these flags.
    locked = os.statvfs(target).f_flag & _NO_SUID_DEV_EXEC
    mount("", target, flags=REMOUNT | BIND | READ_ONLY | locked)


def mount_proc(target: str) -> None:
    mount("proc", target, "proc", _NO_SUID_DEV_EXEC)


def own_mounts() -> None:
    """Moves to a mount namespace whose changes reach no other."""
    unshare(MOUNTS)
    mount("", "/", flags=PRIVATE | RECURSIVE)


def die_with_parent() -> None:
    _call("prctl", "PR_SET_PDEATHSIG", _PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)


def reap_until(child: int) -> int:
    """Reaps orphans until `child` ends, and gives its exit code as a shell would."""
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
