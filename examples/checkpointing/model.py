"""Stands in for your model. A step takes a second, and a checkpoint five."""

import time
from pathlib import Path

STEPS = 600
STEPS_PER_CHECKPOINT = 60


class Model:
    def __init__(self, checkpoint: Path | None = None) -> None:
        self.step = int(checkpoint.read_text()) if checkpoint and checkpoint.exists() else 0

    def train(self) -> int:
        time.sleep(1)
        self.step += 1
        print(f"step {self.step} done", flush=True)
        return self.step

    def save(self, checkpoint: Path) -> None:
        """Under another name at first, so that a kill leaves the last checkpoint whole."""
        partial = checkpoint.with_suffix(".partial")
        time.sleep(5)
        partial.write_text(str(self.step))
        partial.replace(checkpoint)
        print(f"step {self.step} saved", flush=True)
