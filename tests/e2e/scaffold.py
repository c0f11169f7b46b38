"""A plugin as `rayop new-plugin` writes it."""

import subprocess
import sys
from pathlib import Path


def build_plugin(name, parent):
    """Its folder, with a wheel in dist/. It labels pods with NAME/cost-centre."""
    folder = Path(parent, f"rayop-{name}")
    subprocess.check_output([sys.executable, "-m", "rayop", "new-plugin", name, "--role=edit"], cwd=parent)
    subprocess.check_output([sys.executable, "-m", "hatchling", "build", "--target=wheel"], cwd=folder)
    return folder
