"""The init container that puts plugins beside the stock image. Its arguments are pip requirements.

It fails unless every active plugin then loads, so that a rolling upgrade stops before it ends the running operator."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from rayop.config.secret_settings import with_secrets
from rayop.config.settings import load_config
from rayop.deploy.manifests import CONFIG_FOLDER, CONFIG_KEY
from rayop.deploy.plugin_pod import FOLDER, SITE, WHEELS, check_secrets
from rayop.errors import UserError
from rayop.plugin.registry import activate


def install(requirements: Sequence[str], folder: Path) -> None:
    """Put the requirements, the images' wheels and those of their dependencies that this Python lacks in SITE."""
    scratch = folder / "scratch"
    for leftover in (scratch, folder / SITE):  # the volume outlives a container that failed
        shutil.rmtree(leftover, ignore_errors=True)
    scratch.mkdir()
    # The operator was tested with the versions that it has, so a plugin that needs others is refused.
    pins = scratch / "pins.txt"
    pins.write_text("".join(f"{each.name}=={each.version}\n" for each in distributions()))
    pip = [sys.executable, "-m", "pip", "install", f"--prefix={scratch}", f"--constraint={pins}"]
    pip += ["--no-cache-dir", "--no-input", "--no-warn-script-location", "--disable-pip-version-check"]
    if not requirements:
        pip.append("--no-index")
    done = subprocess.run([*pip, "--", *requirements, *_wheels(folder)], env=os.environ | {"TMPDIR": str(scratch)})
    if done.returncode:
        raise UserError("pip could not install the plugins: its reason is above")
    packages = Path(sysconfig.get_path("purelib", vars={"base": scratch}))
    packages.mkdir(parents=True, exist_ok=True)  # pip makes none if the image had everything
    packages.rename(folder / SITE)
    shutil.rmtree(scratch)


def _wheels(folder: Path) -> list[Path]:
    """One of each name, since two images may bring the same dependency."""
    found: dict[str, Path] = {}
    for copy in sorted(folder.glob("image-*")):
        if not (wheels := {wheel.name: wheel for wheel in copy.glob("*.whl")}):
            raise UserError(f"the image of the init container plugin-{copy.name} has no wheel in {WHEELS}")
        found |= wheels
    return list(found.values())


def check(config_file: Path, folder: Path) -> None:
    """Load the plugins as the operator will."""
    sys.path.insert(0, str(folder / SITE))
    config = load_config(config_file, environ=os.environ)
    plugins = activate(with_secrets(config))
    for error in plugins.broken.values():
        raise UserError(str(error))
    check_secrets(config)
    print("These plugins load:", ", ".join(plugins.loaded) or "none is active")


if __name__ == "__main__":
    try:
        install(sys.argv[1:], FOLDER)
        check(Path(CONFIG_FOLDER, CONFIG_KEY), FOLDER)
    except UserError as error:
        sys.exit(f"error: {error}")
