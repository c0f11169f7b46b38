"""Takes the place of the example's model.py in `lost-work`. It notes each step, and fails once when it is told to."""

import os
import socket
import time
from pathlib import Path

import example_model  # type: ignore[import-not-found]

STEPS, STEPS_PER_CHECKPOINT = example_model.STEPS, example_model.STEPS_PER_CHECKPOINT
SHARED = Path("/checkpoints")


def process() -> str:
    return f"{socket.gethostname()}/{os.getpid()}"


def note(file: str, text: object) -> None:
    with (SHARED / file).open("a") as notes:
        print(time.time(), process(), text, file=notes)


class Model(example_model.Model):  # type: ignore[misc]
    def train(self) -> int:
        if (SHARED / "fail").exists():
            (SHARED / "fail").unlink()
            note("failures", self.step)
            raise ArithmeticError("The loss is not a number")
        if self.step == 0:
            print(process(), "begins", flush=True)
        step: int = super().train()
        note("steps", step)
        return step
