"""The releases from which the tests upgrade, taken from the checkout's history."""

import io
import subprocess
import tarfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
RELEASES = ("b8b25b5", "031474f")
"""Oldest first."""


def is_in_history(release: str) -> bool:
    """It is not in a shallow clone, or in a copy of the files alone."""
    found = subprocess.run(["git", "cat-file", "-e", f"{release}^{{commit}}"], cwd=CHECKOUT, capture_output=True)
    return found.returncode == 0


def extract_release(folder: str | Path, release: str = RELEASES[-1]) -> Path:
    archive = subprocess.check_output(["git", "archive", release], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return Path(folder)
