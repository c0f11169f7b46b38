"""Fetches etcd and the Kubernetes programs from conda-forge into the user's cache, once."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from rayop.errors import UserError

KUBERNETES = "1.34"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
_PACKAGES = {"kubernetes-server": f"{KUBERNETES}.*", "kubernetes-client": f"{KUBERNETES}.*", "etcd": "3.*"}


def folder() -> Path:
    """Where the programs are, or will be."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache.absolute() / "rayop" / f"kubernetes-{KUBERNETES}" / "bin"


def present() -> bool:
    return all((folder() / name).is_file() for name in PROGRAMS)


def ensure() -> Path:
    """Return the folder that holds PROGRAMS, fetching them if need be. Call it before leaving the host's network."""
    target = folder()
    if present():
        return target
    try:
        target.mkdir(parents=True, exist_ok=True)
        lock = (target.parent / "lock").open("w")
    except OSError as error:
        raise UserError(
            f"cannot write to {target}: {error.strerror}. Set XDG_CACHE_HOME to a folder of yours."
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not present():
            _fetch(target)
    return target


def _fetch(target: Path) -> None:
    print(f"Fetching Kubernetes {KUBERNETES} and etcd into {target} (once, about 110 MB)", file=sys.stderr, flush=True)
    staging = target.parent / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        # rattler starts threads, and a process that has one can no longer unshare a user namespace.
        done = subprocess.run([sys.executable, "-m", __name__, str(staging)], capture_output=True, text=True)
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or [f"exit code {done.returncode}"])[-1]
            raise UserError(
                f"could not fetch Kubernetes from conda-forge: {cause}\n"
                f"This needs the network and `pip install 'rayop[local]'`. Or put {', '.join(PROGRAMS)} in {target}."
            )
        # The programs are static, so they run from anywhere. Each move is atomic, so `present` never sees half a file.
        for name in PROGRAMS:
            (staging / "prefix" / "bin" / name).resolve().replace(target / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


async def _install(staging: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"],
        [f"{name} {version}" for name, version in _PACKAGES.items()],
        gateway=Gateway(cache_dir=staging / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    wanted = [record for record in records if record.name.normalized in _PACKAGES]
    await install(wanted, target_prefix=staging / "prefix", cache_dir=staging / "packages", show_progress=False)


if __name__ == "__main__":
    import asyncio

    asyncio.run(_install(Path(sys.argv[1])))
    os._exit(0)  # rattler's threads may still call into the interpreter while it shuts down
