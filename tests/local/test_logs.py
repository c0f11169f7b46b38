"""`rayop logs`, the kept tail and stalls, with real Ray and its token auth."""

import json
import select
import subprocess

import pytest

from local.driver import RAYOP, cluster_spec, ray_job, until, up

pytestmark = [pytest.mark.ray, pytest.mark.slow]
SAVES_ON_SIGNAL = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (print("saved", flush=True), sys.exit()))
print("token", os.environ["RAY_AUTH_TOKEN"], "\\x1b]0;title\\x07", flush=True)
for step in range(10_000):
    print("step", step, flush=True)
    time.sleep(0.2)
"""
REPEATS_THEN_HANGS = """
import pathlib, time
if not (ran := pathlib.Path("/shared/ran")).exists():
    ran.touch()
    print("same\\n" * 6000, end="", flush=True)
    for _ in range(12):
        time.sleep(1)
        print("same", flush=True)
    print("last words", flush=True)
    time.sleep(600)
print("second run")
"""


@pytest.fixture(scope="module")
def cluster():
    with up() as running:
        yield running


@pytest.fixture
def submit(cluster, tmp_path):
    def apply(name, program, mode, annotations=None, **spec):
        (tmp_path / "main.py").write_text(program)
        ray = cluster_spec(shared=tmp_path, authOptions={"mode": "token"}, workerGroupSpecs=[])
        job = ray_job(name, "python /shared/main.py", ray, submissionMode=mode, shutdownAfterJobFinishes=True, **spec)
        job["metadata"]["annotations"] = annotations or {}
        cluster.apply(job)

    yield apply
    print(cluster.kubectl("get", "rayjobs", "-o", "yaml"), cluster.kubectl("get", "events,secrets,pods"))


def start(cluster, *arguments):
    argv = [*RAYOP, *arguments, f"--kubeconfig={cluster.kubeconfig}"]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def output_of(process):
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 0, output
    return output


def rayop(cluster, *arguments):
    return output_of(start(cluster, *arguments))


def test_a_log_is_read_while_its_job_runs_and_after_its_head_has_drained(cluster, submit):
    submit("drained", SAVES_ON_SIGNAL, "HTTPMode")
    follower = start(cluster, "logs", "drained", "--follow")
    cluster.status("rayjob", "drained", jobStatus=["RUNNING"])
    until("a last line", lambda: "Its log ends: step" in rayop(cluster, "explain", "drained"), 20)
    assert "token <hidden> \\x1b]0;title\\x07\nstep 0\n" in rayop(cluster, "logs", "drained")
    assert select.select([follower.stdout], [], [], 20)[0], "--follow prints nothing while the job runs"

    cluster.kubectl("patch", "rayjob", "drained", "--type=merge", "-p", json.dumps({"spec": {"suspend": True}}))
    assert "is draining, until" in rayop(cluster, "explain", "drained")
    cluster.status("rayjob", "drained", jobDeploymentStatus=["Suspended"])
    kept = rayop(cluster, "logs", "drained")
    steps = [line for line in kept.splitlines() if line.startswith("step")]
    assert "token <hidden>" in kept and kept.endswith(f"step {len(steps) - 1}\nsaved\n")
    assert output_of(follower) == kept


def test_a_hung_job_is_retried_in_place_and_both_logs_outlive_its_cluster(cluster, submit):
    annotations = {"rayop.io/stall-seconds": "6", "rayop.io/retry": "in-place"}
    submit("hung", REPEATS_THEN_HANGS, "K8sJobMode", annotations, backoffLimit=1)
    status = cluster.ended("hung")
    assert (status["jobStatus"], status["failed"]) == ("SUCCEEDED", 1)
    until("its cluster to go", lambda: not cluster.get("raycluster", status["rayClusterName"]))

    first = rayop(cluster, "logs", "hung", "--attempt=1")
    assert "same\n" * 6012 + "last words\n" in first
    assert "second run\n" in rayop(cluster, "logs", "hung")
    assert "cause stalled" in (explained := rayop(cluster, "explain", "hung")) and "last words" in explained
    assert first.splitlines().count("last words") == 1


def test_a_sidecars_traceback_outlives_its_cluster(cluster, submit):
    submit("raises", "print('first')\nprint('x\\n' * 50, flush=True)\n1 / 0", "SidecarMode")
    status = cluster.ended("raises")
    until("its cluster to go", lambda: not cluster.get("raycluster", status["rayClusterName"]))
    log = rayop(cluster, "logs", "raises")
    assert "first\n" in log and log.endswith("ZeroDivisionError: division by zero\n")
