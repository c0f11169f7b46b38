"""A Ray Train program. It saves when Train says that one of its workers drains.

A TorchTrainer, or any other, takes the same function and the same settings."""

import argparse
import tempfile
from pathlib import Path

import ray.train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from model import STEPS, STEPS_PER_CHECKPOINT, Model


def load() -> Model:
    if not (checkpoint := ray.train.get_checkpoint()):
        return Model()
    with checkpoint.as_directory() as folder:
        return Model(Path(folder, "model"))


def save(model: Model) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        ray.train.report({"step": model.step}, checkpoint=ray.train.Checkpoint.from_directory(folder))
    ray.train.get_all_reported_checkpoints()  # returns once the checkpoint is committed


def train() -> None:
    model = load()
    while model.step < STEPS:
        model.train()
        if ray.train.get_preemption_info():
            save(model)
            raise InterruptedError("A worker drains")  # to return would tell Train that the training is done
        if model.step % STEPS_PER_CHECKPOINT == 0:
            save(model)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="for the checkpoints, on storage that outlasts the pods")
# Each attempt gives the same name, and so Train resumes the run.
run = ray.train.RunConfig(name="train", storage_path=parser.parse_args().folder)
DataParallelTrainer(train, scaling_config=ray.train.ScalingConfig(num_workers=1), run_config=run).fit()
