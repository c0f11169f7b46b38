"""A container's file system: the host's folders under a root of its own, in which any mount path can be made.

Making a mount path never writes to the host. A host folder that lacks the path is first covered with a tmpfs that
shows the same entries.
"""

import os

from . import linux


class Root:
    """Changes this process's root on creation. Sources must be opened before that, and are named by descriptor."""

    def __init__(self, empty_folder: str) -> None:
        linux.mount("tmpfs", empty_folder, "tmpfs", options="mode=755")
        linux.mount("", empty_folder, flags=linux.UNBINDABLE)
        _mirror("/", empty_folder, leave_out=("proc", "tmp"))
        os.mkdir(f"{empty_folder}/proc")
        linux.mount_proc(f"{empty_folder}/proc")
        os.chroot(empty_folder)
        os.chdir("/")
        # The device of each file system that is this container's alone, and the private folders on shared ones.
        self._devices = {os.stat("/").st_dev}
        self._private: dict[str, bool] = {}

    def mount(self, source: int, target: str, *, private: bool, read_only: bool) -> None:
        origin = f"/proc/self/fd/{source}"
        target = self.make(target, folder=os.path.isdir(origin))
        linux.bind(origin, target)
        self._private[target] = private and not read_only
        if read_only:
            linux.make_read_only(target)

    def make(self, path: str, *, folder: bool) -> str:
        """Makes sure that `path` exists, and returns it without symbolic links."""
        path = ancestor = os.path.realpath(path)
        while not os.path.lexists(ancestor):
            ancestor = os.path.dirname(ancestor)
        if ancestor == path:
            return path
        if not self._is_ours(ancestor):
            self._cover(ancestor)
        os.makedirs(path if folder else os.path.dirname(path), exist_ok=True)
        if not folder:
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o644))
        return path

    def _is_ours(self, folder: str) -> bool:
        above = [mount for mount in self._private if os.path.commonpath([mount, folder]) == mount]
        return os.stat(folder).st_dev in self._devices or (bool(above) and self._private[max(above, key=len)])

    def _cover(self, folder: str) -> None:
        below = os.open(folder, os.O_RDONLY)
        linux.mount("tmpfs", folder, "tmpfs", options="mode=755")
        self._devices.add(os.stat(folder).st_dev)
        _mirror(f"/proc/self/fd/{below}", folder)
        os.close(below)


def _mirror(source: str, target: str, leave_out: tuple[str, ...] = ()) -> None:
    for name in os.listdir(source):
        if name in leave_out:
            continue
        origin, copy = os.path.join(source, name), os.path.join(target, name)
        try:
            if os.path.islink(origin):
                os.symlink(os.readlink(origin), copy)
                continue
            if os.path.isdir(origin):
                os.mkdir(copy)
            else:
                os.close(os.open(copy, os.O_CREAT | os.O_WRONLY, 0o644))
            linux.bind(origin, copy)
        except (FileNotFoundError, PermissionError):
            continue  # gone since the listing, or closed to this user anyway
