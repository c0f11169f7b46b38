"""A plain Ray program. Its model is in an actor on a worker, and it saves when the driver gets SIGTERM."""

import argparse
import signal
import threading
from pathlib import Path
from typing import Any

import ray

from model import STEPS, STEPS_PER_CHECKPOINT, Model

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the checkpoint, on storage that outlasts the pods")
parser.add_argument("--follow-drains", action="store_true", help="also save and move when only the worker is evicted")
args = parser.parse_args()
checkpoint = args.folder / "plain.checkpoint"
stopping = threading.Event()


class Trainer(Model):
    def node(self) -> str:
        return ray.get_runtime_context().get_node_id()


def is_draining(node: str) -> bool:
    """Ray has no public call for this."""
    return node in ray._private.state.state.get_draining_nodes()


def train_on_one_worker() -> int:
    """Until the training is done or the worker must be left. Returns the step that it saved."""
    trainer: Any = ray.remote(Trainer).options(num_cpus=1).remote(checkpoint)
    placed = trainer.node.remote()
    while not ray.wait([placed], timeout=0.2)[0]:
        if stopping.is_set():
            raise SystemExit
    node = ray.get(placed)
    while True:
        step: int = ray.get(trainer.train.remote())
        must_leave = step >= STEPS or stopping.is_set() or (args.follow_drains and is_draining(node))
        if must_leave or step % STEPS_PER_CHECKPOINT == 0:
            ray.get(trainer.save.remote(checkpoint))
        if must_leave:
            return step


ray.init()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())  # after ray.init, which sets a handler of its own
while train_on_one_worker() < STEPS and not stopping.is_set():
    print("The worker drains. Moving to its successor")
