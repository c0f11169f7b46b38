"""A Ray container's shell as its first process, with a stand-in `ray`."""

import contextlib
import subprocess
import sys

import pytest

from rayop.testing import Harness, group, ray_cluster, ray_job, template

pytestmark = pytest.mark.timeout(60)

RAY = """
import os, signal, subprocess, sys, time
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
signal.signal(signal.SIGTERM, lambda *_: os.mkdir(os.environ["BUSY"]) if os.getenv("BUSY") else sys.exit(7))
orphan = int(subprocess.check_output("true & echo $!", shell=True))
while os.path.exists(f"/proc/{orphan}"):
    time.sleep(0.01)
print("reaped", flush=True)
time.sleep(50)
"""
AS_FIRST_PROCESS = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(36, 1)
signal.signal(signal.SIGINT, signal.SIG_DFL)  # the tests may run in the background
os.execv(sys.argv[1], sys.argv[1:])
"""
"""A subreaper gets the orphans, as a container's first process does."""


@contextlib.contextmanager
def stopped(folder, workload, pod_set, python="exit 1", **env):
    """`python` is the script that stands in for the wait for Ray's jobs. No real Ray is on the PATH."""
    for name, text in {
        "ray": f"#!{sys.executable}{RAY}",
        "python": f"#!/bin/sh\n{python}",
        "sleep": "#!/bin/sh",
    }.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    k8s = Harness()
    k8s.add(workload)
    ray = k8s.pods(pod_set)[0]["spec"]["containers"][0]
    argv = [sys.executable, "-c", AS_FIRST_PROCESS, *ray["command"], *ray["args"]]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env={"PATH": str(folder), **env}) as shell:
        try:
            assert shell.stdout.readline() == "reaped\n"
        finally:
            shell.terminate()
        yield shell


@pytest.mark.parametrize("container", [{}, {"command": ["bash", "-c"], "args": ["set -e; true"]}])
def test_it_reaps_orphans_passes_on_sigterm_and_ends_as_ray_does(tmp_path, container):
    pod = template()
    pod["spec"]["containers"][0] |= container
    with stopped(tmp_path, ray_cluster(groups=[group("w", template=pod)]), "w") as shell:
        assert shell.wait() == 7


def test_a_jobs_head_drains_only_until_no_job_runs(tmp_path):
    until_it_drains = 'until [ -d "$BUSY" ]; do /bin/sleep 0.01; done; echo $RAY_ADDRESS'
    with stopped(tmp_path, ray_job(), "headgroup", python=until_it_drains, BUSY=str(tmp_path / "drains")) as shell:
        assert shell.stdout.read() == "http://127.0.0.1:8265\n"
    assert shell.returncode == 137


@pytest.mark.parametrize(("python", "code"), [("exit 0", 137), ("exit 1", 7)])
def test_with_the_driver_on_a_worker_an_idle_head_stays_for_the_job_if_it_can_ask_ray(tmp_path, python, code):
    with stopped(tmp_path, ray_job(entrypointNumCpus=1), "headgroup", python=python) as shell:
        assert shell.wait() == code
