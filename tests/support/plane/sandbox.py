"""A child process that holds a control plane in user, network and mount namespaces with no route out.

The caller stays on the host's network. It runs functions in the child, and borrows sockets from it: a socket belongs
for good to the network that it was made in. The child ends all its programs when the caller goes, however it goes.
"""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from rayop.local import binaries
from rayop.local.plane import Plane

P = ParamSpec("P")
T = TypeVar("T")

_NEWNS, _NEWUSER, _NEWNET, _MS_BIND = 0x20000, 0x10000000, 0x40000000, 0x1000
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1


class Unavailable(Exception):
    """This machine cannot run what was asked for. The text says why."""


class Sandbox:
    def __init__(self, folder: Path, audit: bool) -> None:
        if sys.platform != "linux":
            raise Unavailable("the control plane needs Linux")
        binaries.ensure()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env.get('PATH', '')}"
        code = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; serve(*sys.argv[1:])"
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-c", code, str(theirs.fileno()), str(folder), "audit" if audit else ""],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=env,
                start_new_session=True,  # a signal meant for the caller must leave it alive to clean up
            )
        greeting = self._control.recv(4096).decode()
        if greeting != "ready":
            self.close()
            raise Unavailable(greeting) if greeting else RuntimeError(f"the control plane did not start: see {folder}")

    def call(self, function: Callable[Concatenate[Plane, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `function(plane, ...)` in the child. It must be importable, and what goes in and out must pickle."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        with Connection(ours.detach()) as line:
            line.send((function, args, kwargs))
            how, result = line.recv()
            if how == "raised":
                raise result
            return cast(T, socket.socket(fileno=recv_handle(line)) if how == "socket" else result)

    def listen(self, host: str, port: int = 0, kind: int = socket.SOCK_STREAM) -> socket.socket:
        return self.call(_bound, host, port, kind)

    def socket(self, kind: int = socket.SOCK_STREAM) -> socket.socket:
        return self.call(_socket, kind)

    def close(self) -> None:
        self._control.close()
        self._child.wait()


def _socket(_: Plane, kind: int) -> socket.socket:
    # asyncio turns Nagle's delay off only where the protocol is spelt out.
    made = socket.socket(socket.AF_INET, kind, socket.IPPROTO_TCP if kind == socket.SOCK_STREAM else 0)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return made


def _bound(plane: Plane, host: str, port: int, kind: int) -> socket.socket:
    made = _socket(plane, kind)
    made.bind((host, port))
    return made


def serve(descriptor: str, folder: str, audit: str) -> None:
    control = socket.socket(fileno=int(descriptor))
    control.set_inheritable(False)
    try:
        _isolate(Path(folder))
    except OSError as error:
        control.send(f"this machine refuses user, network or mount namespaces: {error}".encode())
        return
    with Plane(Path(folder), binaries.folder(), audit=bool(audit)) as plane, contextlib.suppress(OSError):
        control.send(b"ready")
        while lines := socket.recv_fds(control, 1, 1)[1]:
            threading.Thread(target=_answer, args=(plane, Connection(lines[0])), daemon=True).start()


def _answer(plane: Plane, line: "Connection[Any, Any]") -> None:
    with line:
        try:
            function, args, kwargs = line.recv()
            result = function(plane, *args, **kwargs)
        except Exception as error:
            line.send(("raised", error))
            return
        if isinstance(result, socket.socket):
            with result:
                line.send(("socket", None))
                send_handle(line, result.fileno(), os.getppid())
        else:
            line.send(("returned", result))


def _isolate(folder: Path) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    maps = {"setgroups": "deny", "uid_map": f"0 {os.getuid()} 1", "gid_map": f"0 {os.getgid()} 1"}
    check(libc.unshare(_NEWUSER | _NEWNET | _NEWNS))
    for name, text in maps.items():
        Path("/proc/self", name).write_text(text)
    # Without the second, systemd's resolver would be asked over its Unix socket, and it does have a route out.
    for name, text in (("resolv.conf", "nameserver 127.0.0.1\n"), ("nsswitch.conf", "hosts: files dns\n")):
        if Path("/etc", name).exists():
            (folder / name).write_text(text)
            check(libc.mount(bytes(folder / name), f"/etc/{name}".encode(), None, ctypes.c_ulong(_MS_BIND), None))
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        # On loopback this makes all of 10.0.0.0/8 local, and so every pod's address.
        address = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton("10.0.0.1"))
        fcntl.ioctl(handle, _SIOCSIFADDR, address)
