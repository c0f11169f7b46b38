"""The last release, from which the tests upgrade."""

import io
import subprocess
import tarfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
RELEASE = "031474f"


def extract_release(folder):
    """Write its files, from the checkout's history."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return Path(folder)
