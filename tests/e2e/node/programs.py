"""Fetches the node's programs from conda-forge into the cache, once."""

import asyncio
import multiprocessing
import shutil

from rayop.local.binaries import KUBERNETES

from .images import CACHE

PREFIX = CACHE / f"kubernetes-{KUBERNETES}"
PACKAGES = {
    **{f"kubernetes-{part}": f"{KUBERNETES}.*" for part in ("server", "node", "client")},
    "etcd": "3.*",
    "cni-plugins": "1.*",
    "coredns": "1.*",
    "kubernetes-helm": "4.*",
}


def ensure():
    if (PREFIX / "complete").exists():
        return
    print(f"Fetching {', '.join(PACKAGES)}", flush=True)
    # In a process of its own, because rattler's threads can crash an interpreter that is shutting down.
    fetcher = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(_install()))
    fetcher.start()
    fetcher.join()
    if fetcher.exitcode:
        raise SystemExit("The node's programs could not be fetched from conda-forge.")
    shutil.rmtree(CACHE / "conda")
    (PREFIX / "complete").touch()


async def _install():
    from rattler import Gateway, VirtualPackage, install, solve

    specs = [f"{name} {version}" for name, version in PACKAGES.items()]
    gateway = Gateway(cache_dir=CACHE / "conda/index")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    wanted = [record for record in records if record.name.normalized in PACKAGES]
    await install(wanted, target_prefix=PREFIX, cache_dir=CACHE / "conda/packages", show_progress=False)
