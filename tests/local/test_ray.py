"""The operator with real Ray, on one `rayop local up`."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from local.driver import cluster_spec, container, descendants, pod, ray_job, service, until, up

pytestmark = pytest.mark.ray
COUNT_NODES = "python -c \"import ray; ray.init(logging_level=40); print('nodes', len(ray.nodes()))\""


@pytest.fixture(scope="module")
def running():
    with up() as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    yield running
    print(running.kubectl("get", "rayjobs,rayclusters,jobs,pods"), running.kubectl("get", "rayjobs", "-o", "yaml"))
    print((running.folder / "operator.log").read_text()[-6000:])
    running.kubectl("delete", "rayjobs,rayclusters", "--all", "--wait=false")


def head_of(cluster, name):
    return until("a head", lambda: cluster.list("pods", f"ray.io/cluster={name},ray.io/node-type=head"))[0]


def succeeds(cluster, job):
    cluster.apply(job)
    status = cluster.ended(job["metadata"]["name"])
    assert (status["jobDeploymentStatus"], status.get("jobStatus")) == ("Complete", "SUCCEEDED"), status
    return status


def test_a_job_runs_through_a_submitter_pod_that_copies_its_whole_log(cluster):
    program = "import time; [(print('line', n, flush=True), time.sleep(0.2 * (n < 20))) for n in range(500)]"
    succeeds(cluster, ray_job("by-pod", f'python -c "{program}"', submissionMode="K8sJobMode"))
    log = cluster.kubectl("logs", "job/by-pod").splitlines()
    assert [line for line in log if line.startswith("line ")] == [f"line {n}" for n in range(500)]
    assert "succeeded" in log[-1]


def test_a_job_runs_over_http_with_token_auth(cluster, tmp_path):
    (tmp_path / "main.py").write_text("""
import pathlib, urllib.error, urllib.request
try:
    code = urllib.request.urlopen("http://127.0.0.1:8265/api/jobs/").status
except urllib.error.HTTPError as error:
    code = error.code
pathlib.Path("/shared/without-token").write_text(str(code))
""")
    spec = cluster_spec(shared=tmp_path, authOptions={"mode": "token"})
    succeeds(cluster, ray_job("by-http", "python /shared/main.py", spec, submissionMode="HTTPMode"))
    assert (tmp_path / "without-token").read_text() == "401"


def test_a_sidecar_job_sees_all_its_workers_in_its_first_line(cluster, tmp_path):
    spec = cluster_spec(workers=2, shared=tmp_path)
    # The workers join well after the head's dashboard is up, so a submitter that does not wait for them is caught.
    late = (
        "until python -c \"import socket; socket.create_connection(('$FQ_RAY_IP', 8265))\"; do sleep 1; done; sleep 8"
    )
    spec["workerGroupSpecs"][0]["template"]["spec"]["initContainers"] = [container("late", late)]
    status = succeeds(cluster, ray_job("by-sidecar", COUNT_NODES, spec, submissionMode="SidecarMode"))
    head = head_of(cluster, status["rayClusterName"])["metadata"]["name"]
    assert "\nnodes 3\n" in cluster.kubectl("logs", head, "-c", "ray-job-submitter")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode", "HTTPMode"])
def test_shell_characters_in_the_id_metadata_and_runtime_env_arrive_as_text(cluster, tmp_path, mode):
    text = "a b 'c' \"d\" $HOME $(HOSTNAME) $$ $(echo e) `echo f` ; g && h | i \\ *"
    job_id = "id-$HOME-$(HOSTNAME)-`echo`;'a'&\"b\"-c d"
    (tmp_path / "main.py").write_text("""
import json, os, pathlib
metadata = json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["metadata"]
seen = [metadata["job_submission_id"], metadata["note"], os.environ["NOTE"]]
pathlib.Path("/shared/seen").write_text(json.dumps(seen))
""")
    # Ray itself expands $NAME in a runtime env's values, so that one has every character but those.
    variable = text.replace("$HOME ", "")
    job = ray_job(
        f"text-{mode.lower()}",
        "python /shared/main.py",
        cluster_spec(shared=tmp_path),
        submissionMode=mode,
        jobId=job_id,
        metadata={"note": text},
        runtimeEnvYAML=json.dumps({"env_vars": {"NOTE": variable}}),
    )
    succeeds(cluster, job)
    assert json.loads((tmp_path / "seen").read_text()) == [job_id, text, variable]


@pytest.mark.slow
def test_a_submitter_uploads_a_local_working_dir_with_token_auth(cluster, tmp_path):
    (tmp_path / "main.py").write_text("print('it was uploaded')")
    only_the_submitter_has_it = cluster_spec(shared=tmp_path)["headGroupSpec"]["template"]
    fields = {"runtimeEnvYAML": "working_dir: /shared", "submitterPodTemplate": only_the_submitter_has_it}
    succeeds(cluster, ray_job("upload", "python main.py", cluster_spec(authOptions={"mode": "token"}), **fields))
    assert "it was uploaded" in cluster.kubectl("logs", "job/upload").splitlines()


@pytest.mark.slow
def test_a_job_that_passes_its_deadline_keeps_its_log_even_if_its_submitter_must_be_stopped(cluster):
    def log_after_deadline(job, line):
        name = job["metadata"]["name"]
        cluster.apply(job)
        first = until("a submitter", lambda: cluster.list("pods", f"job-name={name}"))[0]["metadata"]["name"]
        cluster.status("pod", first, phase=["Running"])
        until("it has the line", lambda: line in cluster.kubectl("logs", first).splitlines())
        cluster.kubectl("patch", "rayjob", name, "--type=merge", "-p", '{"spec": {"activeDeadlineSeconds": 1}}')
        assert cluster.ended(name)["reason"] == "DeadlineExceeded"
        cluster.status("pod", first, phase=["Succeeded", "Failed"])
        until("its Job has ended", lambda: cluster.kubectl("get", "job", name, "-ojsonpath={.status.conditions}"))
        assert line in cluster.kubectl("logs", first).splitlines()

    chained = ray_job("chained", "echo $RAY_JOB_SUBMISSION_ID $RAYOP_ATTEMPT && sleep 600", jobId="mine")
    log_after_deadline(chained, "mine 1")

    stuck = ray_job("stuck", "", clusterSelector={"ray.io/cluster": cluster.ended("chained")["rayClusterName"]})
    submitter = {"containers": [container("mine", "echo kept; sleep 600")], "terminationGracePeriodSeconds": 2}
    stuck["spec"]["submitterPodTemplate"] = {"spec": submitter}
    log_after_deadline(stuck, "kept")


@pytest.mark.slow
def test_rays_autoscaler_scales_a_group_from_none_to_two_and_back(cluster, tmp_path):
    (tmp_path / "main.py").write_text("""
import ray
from ray.util.placement_group import placement_group
ray.init()
ray.get(placement_group([{"CPU": 1}, {"CPU": 1}], strategy="STRICT_SPREAD").ready())
open("/shared/nodes", "w").write(str(sum(node["Alive"] for node in ray.nodes())))
""")
    spec = cluster_spec(shared=tmp_path, enableInTreeAutoscaling=True, autoscalerOptions={"idleTimeoutSeconds": 20})
    spec["headGroupSpec"]["rayStartParams"] = {"num-cpus": "0"}
    name = succeeds(cluster, ray_job("elastic", "python /shared/main.py", spec, submissionMode="HTTPMode"))[
        "rayClusterName"
    ]
    assert (tmp_path / "nodes").read_text() == "3"
    until("the workers to go", lambda: not cluster.list("pods", f"ray.io/cluster={name},ray.io/node-type=worker"))
    assert cluster.get("raycluster", name)["spec"]["workerGroupSpecs"][0]["replicas"] == 0


@pytest.mark.slow
def test_a_job_whose_head_is_killed_and_comes_back_fails_once_and_does_not_run_again(cluster, tmp_path):
    (tmp_path / "main.sh").write_text("echo ran >>/shared/runs; [ $(wc -l </shared/runs) != 1 ] || exec sleep 86398")
    cluster.apply(ray_job("once", "sh /shared/main.sh", cluster_spec(shared=tmp_path)))
    name = cluster.status("rayjob", "once", jobStatus=["RUNNING"])["rayClusterName"]
    until("the first run", (tmp_path / "runs").exists)
    (head,) = (
        pid
        for pid, command in descendants(cluster.process.pid).items()
        if "bin/ray start --head" in command
        and f"RAY_CLUSTER_NAME={name}\0" in Path(f"/proc/{pid}/environ").read_text()
    )
    os.kill(head, signal.SIGKILL)

    def back():
        (status,) = head_of(cluster, name)["status"]["containerStatuses"]
        return status["restartCount"] == 1 and status["ready"]

    until("the head to come back", back)
    assert cluster.ended("once")["jobDeploymentStatus"] == "Failed"
    # Only when no submitter is left to try is it certain that none runs the job again.
    until(
        "the submitter's Job to end", lambda: not (job := cluster.get("job", "once")) or job["status"].get("conditions")
    )
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert cluster.get("rayjob", "once")["status"]["failed"] == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not on PATH")
def test_a_fault_tolerant_clusters_keys_leave_redis_when_it_is_deleted(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")

    def keys():
        argv = ["redis-cli", "-s", folder / "socket", "--no-auth-warning", "-a", "secret", "keys", "*"]
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.split()

    redis = container(
        "redis",
        "exec redis-server --requirepass secret --unixsocket /shared/socket --save ''",
        readinessProbe={"tcpSocket": {"port": 6379}},
        volumeMounts=[{"name": "shared", "mountPath": "/shared"}],
    )
    spec = cluster_spec(gcsFaultToleranceOptions={"redisAddress": "redis:6379", "redisPassword": {"value": "secret"}})
    cluster.apply(
        pod("redis", redis, labels={"app": "redis"}, volumes=[{"name": "shared", "hostPath": {"path": str(folder)}}]),
        service("redis", {"app": "redis"}, 6379, 6379),
        {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "tolerant"}, "spec": spec},
    )
    cluster.status("raycluster", "tolerant", state=["ready"])
    uid = cluster.get("raycluster", "tolerant")["metadata"]["uid"]
    assert any(uid in key for key in keys())
    cluster.kubectl("delete", "raycluster", "tolerant", "--timeout=200s")
    assert keys() == []
