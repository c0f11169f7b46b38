"""The soak's jobs: what is done to each while it runs, and what must be true of it in the end."""

import random
import time
from dataclasses import dataclass, field
from typing import ClassVar

from tests.support import Namespace, dig, ray_job
from tests.support.plane.dashboard import Run

from rayop.kube.kinds import Obj

UNTIL_FINISHED = "serve"
"""An entrypoint that the stand-in for Ray runs until it is told to end."""


@dataclass
class Job:
    """It runs once, and succeeds."""

    name: str
    mode: str
    seconds: float
    deadline: float
    runs: list[Run] = field(default_factory=list)
    events: dict[str, Obj] = field(default_factory=dict)
    """What the observer was told, by id, in the order of first arrival."""

    results: ClassVar[tuple[str, ...]] = ("SUCCEEDED",)
    """Ray's, for each run."""
    causes: ClassVar[tuple[str, ...]] = ("succeeded",)
    """What the observer must be told of each attempt's end."""
    clusters = 1
    failures = 0

    def manifest(self) -> Obj:
        return ray_job(self.name, f"sleep {self.seconds:.1f}", mode=self.mode)

    def disturb(self, ns: Namespace) -> None:
        """Called again and again while it lives."""

    def told(self, event_type: str) -> tuple[str, ...]:
        """The causes in the events of that type."""
        events = (event for event in self.events.values() if event["type"] == f"io.rayop.{event_type}")
        return tuple(event["data"]["cause"] for event in events)

    def problems(self, status: Obj) -> list[str]:
        result = self.results[-1]
        found_and_due = {
            "state": (status.get("jobDeploymentStatus"), "Complete" if result == "SUCCEEDED" else "Failed"),
            "result": (status.get("jobStatus"), result),
            "failures": (status.get("failed", 0), self.failures),
            "runs in Ray": (tuple(run.status for run in self.runs), self.results),
            "clusters": (len({run.cluster for run in self.runs}), self.clusters),
            "AttemptEnded events": (self.told("AttemptEnded"), self.causes),
            "Finished events": (self.told("Finished"), self.causes[-1:]),
        }
        return [
            f"{self.name} ({type(self).__name__}, {self.mode}): {what}: {found}, not {due}. {status.get('message', '')}"
            for what, (found, due) in found_and_due.items()
            if found != due
        ]


class FailingJob(Job):
    results, causes, failures = ("FAILED",), ("program_failed",), 1

    def manifest(self) -> Obj:
        return ray_job(self.name, f"sleep {self.seconds:.1f}; exit 1", mode=self.mode)


class JobRetriedInPlace(Job):
    results, causes, failures = ("FAILED", "SUCCEEDED"), ("program_failed", "succeeded"), 1

    def manifest(self) -> Obj:
        in_place = {"rayop.io/retry": "in-place"}
        return ray_job(self.name, UNTIL_FINISHED, mode=self.mode, backoffLimit=1, annotations=in_place)

    def disturb(self, ns: Namespace) -> None:
        for run, result in zip(self.runs, self.results, strict=False):
            if time.time() > run.started + self.seconds:
                ns.finish(run, result)


class SuspendedJob(Job):
    """Its first run ends as STOPPED only if it was given notice before its head went."""

    results, causes, clusters = ("STOPPED", "SUCCEEDED"), ("suspended", "succeeded"), 2

    def manifest(self) -> Obj:
        return ray_job(self.name, UNTIL_FINISHED, mode=self.mode)

    def disturb(self, ns: Namespace) -> None:
        stored = ns.get("RayJob", self.name)
        if len(self.runs) > 1:
            ns.finish(self.runs[1])
        elif self.runs and dig(stored, "spec.suspend") is None and time.time() > self.runs[0].started + self.seconds:
            ns.edit("RayJob", self.name, suspend=True)
        elif dig(stored, "status.jobDeploymentStatus") == "Suspended":
            ns.edit("RayJob", self.name, suspend=False)


def draw_job(name: str, rng: random.Random, deadline: float) -> Job:
    (sort,) = rng.choices((Job, FailingJob, JobRetriedInPlace, SuspendedJob), weights=(7, 1, 1, 1))
    return sort(name, rng.choice(("K8sJobMode", "HTTPMode", "SidecarMode")), rng.uniform(0, 2), deadline)
