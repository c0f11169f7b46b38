"""Disturbs the programs of examples/checkpointing. It runs in the test node's network: real_ray.py starts it there."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import yaml
from tests.e2e.node.node import FOLDER
from tests.support import Obj, dig, until

from .ray_trial import CHECKOUT, PATIENCE_SECONDS, Trial, create, install_crds, kubectl, operator, warm_up

EXAMPLE = CHECKOUT / "examples/checkpointing"
DISTURBED_AFTER_STEP = 20


class Note(NamedTuple):
    at: float
    process: str
    step: int


class Run:
    """One job, with a folder of its own on the node in place of the example's claim."""

    def __init__(self, t: Trial, name: str, entrypoint: str, annotations: dict[str, str]) -> None:
        self.t, self.name = t, name
        self.shared = FOLDER / "lib/volumes" / name
        self.shared.mkdir()
        self.shared.chmod(0o777)
        text = (EXAMPLE / "job.yaml").read_text().replace("rayproject/ray:2.61.0", os.environ["E2E_RAY_IMAGE"])
        text = text.replace(
            "persistentVolumeClaim: {claimName: checkpoints}", f"hostPath: {{path: /var/lib/volumes/{name}}}"
        )
        _, job = yaml.safe_load_all(text)
        job["metadata"] = {"name": name, "annotations": annotations}
        job["spec"]["entrypoint"] = entrypoint
        job["spec"]["rayClusterSpec"] |= {"rayVersion": os.environ["E2E_RAY_VERSION"], "authOptions": {"mode": "token"}}
        create(job)
        self.cluster = t.await_job(name, "status.rayClusterName")[1]["status"]["rayClusterName"]

    def notes(self, file: str) -> list[Note]:
        path = self.shared / file
        lines = path.read_text().splitlines() if path.exists() else []
        return [Note(float(at), process, int(step)) for at, process, step in map(str.split, lines)]

    def pod(self, node_type: str) -> Obj:
        pods = self.t.pods.as_created(self.cluster)
        return next(pod for pod in pods if pod["metadata"]["labels"]["ray.io/node-type"] == node_type)

    def driver_pid(self) -> int:
        """The node's processes are the host's too."""
        found = subprocess.run(["pgrep", "--full", "^python /home/ray/program/"], stdout=subprocess.PIPE, check=True)
        return int(found.stdout)

    def set_suspend(self, suspend: bool) -> None:
        kubectl("patch", "rayjob", self.name, "--type=merge", f"--patch={json.dumps({'spec': {'suspend': suspend}})}")

    def evict(self, node_type: str) -> None:
        name = self.pod(node_type)["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        kubectl("create", f"--raw=/api/v1/namespaces/default/pods/{name}/eviction", "--filename=-", objects=(eviction,))

    def has_first_log(self, with_rayop: bool) -> bool:
        """By the operator's own command if it has one, and otherwise from any submitter's pod that is left."""
        by_kubectl = ["kubectl", "logs", f"--selector=job-name={self.name}", "--tail=-1"]
        by_rayop = ["rayop", "logs", self.name, "--attempt=1"]
        log = subprocess.run(by_rayop if with_rayop else by_kubectl, text=True, capture_output=True).stdout
        return f"{self.notes('steps')[0].process} begins" in log

    def remove(self) -> None:
        kubectl("delete", "pods", "--all", "--now", "--wait=false")  # first, so that it gets no notice
        kubectl("delete", "rayjob", self.name, "--wait=false")

        def is_gone() -> bool:
            kubectl("delete", "pods", "--all", "--now", "--wait=false")
            return not kubectl("get", "rayjobs,rayclusters,pods", "--output=name")

        until("the job is gone", is_gone, PATIENCE_SECONDS, every=1)


class Disturbed(NamedTuple):
    since: float
    """From when the wait for the next step counts."""
    figures: dict[str, float]


def suspension(run: Run) -> Disturbed:
    driver, began = os.pidfd_open(run.driver_pid()), time.time()
    run.set_suspend(True)
    select.select([driver], [], [], PATIENCE_SECONDS)
    exited = time.time()
    os.close(driver)
    pods = run.t.pods.as_created(run.cluster)
    figures = {"until the pods are gone s": run.t.pods.last_of(pods, lambda change, _: change == "DELETED") - began}
    deleted = run.t.pods.last_of(pods, lambda _, pod: dig(pod, "metadata.deletionTimestamp"))
    figures["driver's exit to deletion s"] = max(deleted - exited, 0)
    run.t.jobs.first(
        "it is suspended",
        lambda job: job["metadata"]["name"] == run.name and dig(job, "status.jobDeploymentStatus") == "Suspended",
    )
    run.set_suspend(False)
    return Disturbed(time.time(), figures)


def worker_evicted(run: Run) -> Disturbed:
    run.evict("worker")
    return Disturbed(time.time(), {})


def head_evicted(run: Run) -> Disturbed:
    run.evict("head")
    return Disturbed(time.time(), {})


def exception(run: Run) -> Disturbed:
    (run.shared / "fail").touch()
    return Disturbed(until("the program fails", lambda: run.notes("failures"), PATIENCE_SECONDS, every=0.2)[0].at, {})


def measure_one(t: Trial, program: str, disturb: Callable[[Run], Disturbed], with_rayop: bool) -> dict[str, float]:
    row = f"{program}-{disturb.__name__}".replace("_", "-")
    flag = " --follow-drains" if (program, disturb) == ("plain", worker_evicted) else ""
    annotations = {"rayop.io/retry": "in-place"} if disturb is exception else {}
    run = Run(t, row, f"python /home/ray/program/{program}.py /checkpoints{flag}", annotations)
    until("it has trained", lambda: len(run.notes("steps")) >= DISTURBED_AFTER_STEP, PATIENCE_SECONDS, every=0.2)
    first_process = run.notes("steps")[0].process
    disturbed = disturb(run)

    def resumed() -> Note | None:
        return next((note for note in run.notes("steps") if note.process != first_process), None)

    next_step = until(f"{row} goes on", resumed, 2 * PATIENCE_SECONDS, every=0.5)
    last_step = max(note.step for note in run.notes("steps") if note.process == first_process)
    job = json.loads(kubectl("get", "rayjob", row, "--output=json"))
    figures = {
        "steps done twice": last_step + 1 - next_step.step,
        "until the next step s": next_step.at - disturbed.since,
        "retries used": dig(job, "status.failed", 0),
        "first logs lost": int(not run.has_first_log(with_rayop)),
        **disturbed.figures,
    }
    run.remove()
    print(row, figures, file=sys.stderr)
    return {f"{row}: {name}": figure for name, figure in figures.items()}


def measure(command: str, folder: Path) -> dict[str, float]:
    install_crds()
    programs = shutil.copytree(EXAMPLE, folder / "programs", ignore=shutil.ignore_patterns("__pycache__"))
    (programs / "model.py").rename(programs / "example_model.py")
    shutil.copy(Path(__file__).with_name("lost_work_model.py"), programs / "model.py")
    kubectl("create", "configmap", "checkpointing", f"--from-file={programs}")
    figures: dict[str, float] = {}
    with operator(command, folder), contextlib.ExitStack() as stack:
        t = Trial(stack)
        warm_up()
        for program in ("plain", "train"):
            for disturb in (suspension, worker_evicted, head_evicted, exception):
                figures |= measure_one(t, program, disturb, with_rayop="rayop" in command)
    return figures


if __name__ == "__main__":
    operator_command, scratch = sys.argv[1], Path(sys.argv[2])
    (scratch / "figures.json").write_text(json.dumps(measure(operator_command, scratch)))
