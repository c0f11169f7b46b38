"""A gang across nodes, under the real vc-scheduler."""

import json
import os
import shutil
import subprocess
from string import Template

import pytest

from e2e.kube import wait
from e2e.several_nodes.placing import nodes_of, with_gpu
from e2e.workloads import cluster_spec, manifest, programs, template
from rayop.local import schedulers
from support.releases import CHECKOUT

pytestmark = pytest.mark.skipif(not shutil.which("vc-scheduler"), reason="vc-scheduler is not on PATH")
ACROSS_NODES = """
import socket, ray

@ray.remote(num_gpus=1)
class Rank:
    def send(self):
        return socket.gethostname(), bytes(10_000_000)

    def receive(self, message):
        return socket.gethostname() != message[0], len(message[1])

sender, receiver = Rank.remote(), Rank.remote()
assert ray.get(receiver.receive.remote(sender.send.remote())) == (True, 10_000_000)
"""


@pytest.fixture
def volcano(helm, install, tmp_path):
    """Its scheduler, set up as for `rayop local`, and an operator that uses it."""
    setup = schedulers.load(CHECKOUT / "plugins/volcano/rayop_volcano/local.yaml")
    helm.apply(*setup.crds())
    helm.kubectl("wait", "crd", "--all", "--for=condition=Established")
    helm.apply(*setup.objects)
    helm.kubectl("patch", "queue/default", "--subresource=status", "--type=merge", '-p={"status": {"state": "Open"}}')
    install(batchScheduler={"name": "volcano"})

    values = {"kubeconfig": os.environ["E2E_KUBECONFIG"], "folder": tmp_path, **setup.variants["default"]}
    for name, content in setup.files.items():
        (tmp_path / name).write_text(Template(json.dumps(content)).substitute(values))
    (program,) = setup.programs
    argv = [program.name, *(Template(argument).substitute(values) for argument in program.args)]
    env = os.environ | {name: Template(text).substitute(values) for name, text in program.env.items()}
    with (tmp_path / "log").open("w") as log, subprocess.Popen(argv, env=env, stdout=log, stderr=log) as scheduler:
        yield
        scheduler.kill()


def test_a_gang_waits_whole_for_its_second_gpu_and_then_runs_across_nodes(volcano, nodes, ns):
    cluster = cluster_spec(2)
    cluster["workerGroupSpecs"][0] |= {"maxReplicas": 2, "template": with_gpu(template())}
    spec = {"entrypoint": "python /programs/job.py", "rayClusterSpec": cluster}
    ns.kubectl("taint", "node", "gpu-2", "reserved:NoSchedule")
    ns.apply(programs(job=ACROSS_NODES), manifest("RayJob", "job", spec=spec))
    wait(
        "the job says what it waits for", lambda: "workers does not fit" in str(ns.get("rayjob/job", "status.message"))
    )
    assert (nodes_of(ns, "head"), nodes_of(ns, "worker")) == ([""], ["", ""])

    ns.kubectl("taint", "node", "gpu-2", "reserved-")
    status = ns.reaches("rayjob/job", "status.jobDeploymentStatus", "Complete", "Failed")["status"]
    assert status["jobStatus"] == "SUCCEEDED", status
    assert nodes_of(ns, "worker") == ["gpu-1", "gpu-2"]
    assert {pod["spec"]["schedulerName"] for pod in ns.list("pods")} == {"volcano"}
