"""Retries, idle suspension and the commands, with real Ray on one `rayop local up`."""

import json
import re
import subprocess
import time
import urllib.request

import pytest

from local.driver import RAYOP, cluster_spec, ray_job, until, up

pytestmark = [pytest.mark.ray, pytest.mark.slow]
IDLE_SECONDS = 8


@pytest.fixture(scope="module")
def cluster():
    with up("--batch-scheduler=volcano") as running:
        yield running


def rayop(cluster, *arguments):
    done = subprocess.run([*RAYOP, *arguments, f"--kubeconfig={cluster.kubeconfig}"], capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return done.stdout


def test_doctor_finds_nothing_wrong_and_the_metrics_are_where_it_says(cluster):
    findings = json.loads(rayop(cluster, "doctor", "-o", "json"))["items"]
    assert {finding["level"] for finding in findings} <= {"ok", "note"}
    assert "enables volcano" in findings[0]["text"]
    url = re.search(r"metrics are at (http://127\.0\.0\.1:\d+/metrics)", cluster.output)[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert "\nrayop_leader 1.0\n" in direct.open(url).read().decode()


def test_a_killed_job_resumes_from_its_checkpoint_and_explain_shows_both_attempts(cluster, tmp_path):
    (tmp_path / "main.py").write_text("""
import os, pathlib, signal
attempt, checkpoint = int(os.environ["RAYOP_ATTEMPT"]), pathlib.Path("/shared/steps")
done = checkpoint.read_text().split() if attempt > 1 else []
for step in range(len(done), 5):
    if (attempt, step) == (1, 3):
        print("killed at step 3", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    done.append(f"{step}@{attempt}")
    checkpoint.write_text(" ".join(done))
""")
    spec = cluster_spec(shared=tmp_path)
    cluster.apply(ray_job("train", "python /shared/main.py", spec, backoffLimit=1, shutdownAfterJobFinishes=True))
    rayop(cluster, "explain", "train", "--watch", "--exit-status")
    assert (tmp_path / "steps").read_text() == "0@1 1@1 2@1 3@2 4@2"
    until("its cluster is gone", lambda: not cluster.list("rayclusters", "ray.io/originated-from-cr-name=train"))
    text = rayop(cluster, "explain", "train")
    times = r"\(queued \S+, started \S+, ended \S+\)"
    assert re.search(rf"Attempt 1: AppFailed {times}, cause program_failed\n(  .*\n)*  killed at step 3", text)
    assert "Attempt 2: Succeeded" in text
    assert "Attempt 1 failed (AppFailed)" in (cluster.folder / "operator.log").read_text()


def test_a_cluster_with_a_detached_actor_is_suspended_only_once_the_actor_ends(cluster, tmp_path):
    (tmp_path / "main.py").write_text("""
import os, time, ray
ray.init(namespace="mine")
@ray.remote(num_cpus=0)
class Keeper:
    def start(self):
        pass
    def wait(self):
        while not os.path.exists("/shared/end"):
            time.sleep(0.2)
        ray.actor.exit_actor()
keeper = Keeper.options(name="keeper", lifetime="detached").remote()
ray.get(keeper.start.remote())
keeper.wait.remote()
time.sleep(2)
""")
    spec = cluster_spec(shared=tmp_path, authOptions={"mode": "token"})
    job = ray_job("keeper", "python /shared/main.py", spec, submissionMode="HTTPMode")
    job["metadata"]["annotations"] = {"rayop.io/suspend-after-idle-seconds": str(IDLE_SECONDS)}
    cluster.apply(job)
    status = cluster.ended("keeper")
    name = status["rayClusterName"]
    assert status["jobStatus"] == "SUCCEEDED", status

    time.sleep(2.5 * IDLE_SECONDS)
    left = cluster.get("raycluster", name)
    assert not left["spec"].get("suspend")
    assert [each["reason"] for each in left["status"]["conditions"] if each["type"] == "Idle"] == ["Busy"]

    (tmp_path / "end").touch()
    ended = time.monotonic()
    until("it is suspended", lambda: cluster.get("raycluster", name)["spec"].get("suspend"), 60)
    assert time.monotonic() - ended >= IDLE_SECONDS
    cluster.status("raycluster", name, state=["suspended"])
    assert "To resume it: kubectl patch raycluster" in cluster.kubectl("events", "--for=rayjob/keeper")
    until("its gang is released", lambda: not cluster.list("podgroups.scheduling.volcano.sh"))


def test_top_asks_ray_how_long_a_cluster_that_nobody_watches_has_been_idle(cluster):
    spec = cluster_spec(authOptions={"mode": "token"})
    cluster.apply({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "forgotten"}, "spec": spec})
    cluster.status("raycluster", "forgotten", state=["ready"])

    def idle_seconds():
        rows = json.loads(rayop(cluster, "top", "-o", "json"))["workloads"]
        return next(row["idle_seconds"] for row in rows if row["name"] == "forgotten")

    assert until("top knows", idle_seconds, 30) < 300
