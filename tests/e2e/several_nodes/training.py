"""The job of examples/checkpointing, with its programs as they are."""

import os
import re

import yaml

from e2e.kube import PATIENCE_SECONDS
from e2e.several_nodes.placing import nodes_of, prefer
from e2e.workloads import RESTRICTED, manifest, template
from support import until
from support.releases import CHECKOUT

EXAMPLE = CHECKOUT / "examples/checkpointing"


class Training:
    """It has no retry to use. Its submitter prefers its head's node. Change `spec` if need be, and then `start` it."""

    def __init__(self, ns, name, program, head, worker):
        self.ns, self.name = ns, name
        text = (EXAMPLE / "job.yaml").read_text().replace("rayproject/ray:2.61.0", os.environ["E2E_RAY_IMAGE"])
        self._claim, job = yaml.safe_load_all(text)
        self.spec = job["spec"] | {
            "entrypoint": f"python /home/ray/program/{program} /checkpoints",
            "backoffLimit": 0,
            "submitterPodTemplate": prefer(template(), head),
        }
        cluster = self.spec["rayClusterSpec"]
        cluster["rayVersion"] = os.environ["E2E_RAY_VERSION"]
        self.head, (self.workers,) = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
        for group, node in ((self.head, head), (self.workers, worker)):
            group["template"] = prefer(group["template"], node)
            group["template"]["spec"]["containers"][0]["securityContext"] = RESTRICTED

    def start(self):
        files = {path.name: path.read_text() for path in EXAMPLE.glob("*.py")}
        programs = manifest("ConfigMap", "checkpointing", "v1", data=files)
        self.ns.apply(programs, self._claim, manifest("RayJob", self.name, spec=self.spec))

    def status(self):
        return self.ns.get(f"rayjob/{self.name}", "status")

    def nodes(self):
        """That of its head, and that of its worker."""
        own = f"ray.io/cluster={self.status()['rayClusterName']}"
        return (*nodes_of(self.ns, "head", own), *nodes_of(self.ns, "worker", own))

    def steps(self, attempt):
        log = self.ns.rayop("logs", self.name, f"--attempt={attempt}").stdout
        return list(dict.fromkeys(map(int, re.findall(r"step (\d+) done", log))))  # Ray Train prints each line twice

    def await_steps(self, attempt):
        def steps():
            status = self.status() or {}
            assert status.get("jobDeploymentStatus") != "Failed", status["message"]
            return status.get("jobStatus") == "RUNNING" and self.steps(attempt)

        return until(f"attempt {attempt} of {self.name} trains", steps, PATIENCE_SECONDS, every=2)
