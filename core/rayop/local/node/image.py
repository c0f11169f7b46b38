"""What a container has in place of its image: the host's programs, this Python and the Ray installed in it."""

import functools
import importlib.util
import os
import resource
import site
import sys
import sysconfig
from pathlib import Path

from rayop.local import binaries

HOME = "/home/ray"
"""As in Ray's images, it is also the working directory."""

PRIVATE = {"tmp": "/tmp", "home": HOME}
"""The folders that start empty in each container, by their name in the node's folder."""

IDLE = ("sleep", "2147483647")
"""Runs where a container leaves its command to the image, as a scheduler's placeholder does."""


@functools.cache
def environment() -> dict[str, str]:
    programs = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), *os.get_exec_path()]
    variables = {
        "PATH": os.pathsep.join(dict.fromkeys(os.path.abspath(folder) for folder in programs)),
        "HOME": HOME,
        "LANG": "C.UTF-8",
        "PYTHONUSERBASE": site.getuserbase(),
        # From 2.61 Ray will not start without a token, whichever older Ray the manifest was written for.
        "RAY_AUTH_MODE": "disabled",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray sizes its store by the memory that it sees, which is the whole machine's.
        "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(256 << 20),
        "RAY_START_ULIMIT_OPEN_FILES": str(min(65536, resource.getrlimit(resource.RLIMIT_NOFILE)[1])),
    }
    variables |= {name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}
    if _ray_cannot_keep_bytecode():
        variables["PYTHONPYCACHEPREFIX"] = str(binaries.folder().parents[1] / "bytecode")
    return variables


@functools.cache
def host_paths() -> list[str]:
    """The entries of the PRIVATE folders that containers must still see, as when Python is installed under /tmp."""
    variables = environment()
    needed = [sys.prefix, sys.base_prefix, *sys.path, *variables["PATH"].split(os.pathsep)]
    needed += [variables.get("PYTHONPYCACHEPREFIX", "/"), *map(os.path.realpath, needed)]
    entries = {
        Path(private, Path(path).relative_to(private).parts[0])
        for path in needed
        for private in PRIVATE.values()
        if Path(private) in Path(path).parents
    }
    return sorted(str(entry) for entry in entries if entry.exists())


def _ray_cannot_keep_bytecode() -> bool:
    """Then each of Ray's processes would compile it anew, which doubles the time that a cluster takes to start."""
    ray = importlib.util.find_spec("ray")
    if not (ray and ray.origin and ray.cached):
        return False
    return not os.path.exists(ray.cached) and not os.access(os.path.dirname(ray.origin), os.W_OK)
