"""The loads with real Ray under a real kubelet. Each run gets a fresh node, the one that `make e2e` uses."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from tests.e2e.node import images
from tests.e2e.node.node import Node, reserved

from .loads import Figures


def ray(command: str, times: float) -> Figures:
    """Real Ray: the demo job in two modes, the same pods with no operator, and a scale-up. It needs root."""
    return _on_a_node("ray_trial", command, cpu_limits=False)


def throttled(command: str, times: float) -> Figures:
    """As ray, with the containers' CPU limits enforced."""
    return _on_a_node("ray_trial", command, cpu_limits=True)


def lost_work(command: str, times: float) -> Figures:
    """Real Ray: a plain program and Ray Train, each suspended, evicted twice and failed. It needs root."""
    return _on_a_node("lost_work", command, cpu_limits=False)


def _on_a_node(trial: str, command: str, cpu_limits: bool) -> Figures:
    folder = Path(tempfile.mkdtemp(prefix="rayop-bench-"))
    with reserved():
        image = images.ray()
        variables = {
            "E2E_RAY_IMAGE": image,
            "E2E_RAY_VERSION": images.RAY_VERSION,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        with Node([image], cpu_limits) as node:
            code = node.run([sys.executable, "-m", f"benchmarks.{trial}", command, str(folder)], variables)
    if code:
        raise RuntimeError(f"The trial failed. The operator's log is in {folder}")
    figures: Figures = json.loads((folder / "figures.json").read_text())
    shutil.rmtree(folder)
    return figures


NODE_LOADS = {"ray": ray, "throttled": throttled, "lost-work": lost_work}
