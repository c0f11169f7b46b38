"""`rayop local run`: what it shows and how it exits, on the examples and on jobs that go wrong."""

import os
import re
from pathlib import Path

import pytest

from local.driver import REPOSITORY, cluster_spec, ray_job, run, up
from rayop.local import schedulers

pytestmark = pytest.mark.ray


def needs_scheduler(plugin):
    (path,) = (REPOSITORY / "plugins" / plugin).glob("*/local.yaml")
    if missing := schedulers.load(path).missing:
        pytest.skip(f"{', '.join(missing)} is not on PATH")


def path_without(program):
    return {"PATH": os.pathsep.join(folder for folder in os.get_exec_path() if not Path(folder, program).exists())}


def test_the_demo_runs_on_both_workers_and_admits_that_no_gang_is_enforced_without_the_scheduler():
    done = run("--config", "examples/demo/config.yaml", "examples/demo/job.yaml", env=path_without("vc-scheduler"))
    assert done.returncode == 0, done.stdout
    assert "gangs and quota are not enforced" in done.stdout
    assert re.search(r"PodGroup ray-demo-pg\n +minMember: 3\n +minResources: {cpu: 3500m, memory: 4296Mi}", done.stdout)
    assert len(set(re.findall(r"demo \| (\S+-worker-\S+) computed", done.stdout))) == 2
    assert f"add up to {1000 * 1001 * 2001 // 6}" in done.stdout
    assert done.stdout.endswith("RayJob demo succeeded\n")


@pytest.mark.slow
def test_a_failing_job_exits_with_1_and_its_output_stays_text(tmp_path):
    (tmp_path / "main.py").write_text(r'print("[bold]a\x1b[31mb\x1b]0;title\x07\rc", end=""); raise SystemExit(3)')
    job = ray_job("fails", "python /shared/main.py", cluster_spec(shared=tmp_path), submissionMode="HTTPMode")
    done = run("--logs", tmp_path / "logs", manifests=[job])
    assert done.returncode == 1, done.stdout
    assert r"fails | [bold]ab\x1b]0;title\x07\rc" in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stdout.endswith("RayJob fails did not succeed: AppFailed\n")
    assert "Ray runtime started" in next((tmp_path / "logs").glob("*_ray-head_0.log")).read_text()
    assert (tmp_path / "logs" / "operator.log").stat().st_size


@pytest.mark.slow
def test_an_invalid_job_exits_with_1_and_the_operators_reason():
    done = run(manifests=[ray_job("invalid", "true", ttlSecondsAfterFinished=5)])
    assert done.returncode == 1, done.stdout
    assert re.search(r"ValidationFailed: .*shutdownAfterJobFinishes", done.stdout)


@pytest.mark.slow
def test_a_job_that_cannot_start_says_why_and_times_out():
    spec = cluster_spec()
    spec["headGroupSpec"]["template"]["spec"]["volumes"] = [{"name": "data", "configMap": {"name": "absent"}}]
    done = run("--timeout=15", manifests=[ray_job("stuck", "true", spec)])
    assert done.returncode != 0
    assert 'cannot mount volume "data": configmaps "absent" not found' in done.stdout
    assert "stuck did not end within 15 s" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--capacity=cpu"], "is not NAME=AMOUNT"),
        (["--capacity=cpu=lots"], "lots"),
        (["--variant=other"], "have no variants"),
        (["--batch-scheduler=volcanoe"], "volcano"),
        (["--config=plugins/kueue/examples/config.yaml"], "needs kueue on PATH"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(arguments, complaint):
    done = run(*arguments, "examples/demo/job.yaml", env=path_without("kueue"))
    assert done.returncode != 0
    assert complaint in done.stdout
    assert "Starting" not in done.stdout
    assert "Traceback" not in done.stdout


def test_manifests_without_a_job_are_sent_to_up():
    done = run(manifests=[{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "empty"}}])
    assert done.returncode != 0
    assert "rayop local up" in done.stdout


@pytest.mark.slow
def test_the_second_job_in_a_small_queue_waits_for_the_first():
    needs_scheduler("volcano")
    done = run("--batch-scheduler=volcano", "examples/two-jobs-one-queue.yaml")
    assert done.returncode == 0, done.stdout
    early, late = dict.fromkeys(re.findall(r"RayJob (\w+): Running", done.stdout))
    assert re.search(rf"RayJob {late}: Initializing: .*quota", done.stdout)
    assert done.stdout.index(f"RayJob {early}: Complete") < done.stdout.index(f"PodGroup ray-{late}-pg: Running")
    assert done.stdout.count("| Ray has 3 nodes") == 2


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["volcano", "yunikorn", "scheduler_plugins", "kai"])
def test_a_placement_plugins_example_runs_on_its_real_scheduler(plugin):
    needs_scheduler(plugin)
    done = run(f"--config=plugins/{plugin}/examples/config.yaml", f"plugins/{plugin}/examples/job.yaml")
    assert done.returncode == 0, done.stdout
    assert "with the real" in done.stdout
    assert "| Ray has 3 nodes" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["built-in", "external"])
def test_under_kueue_that_manages_every_job_the_submitter_succeeds_with_its_first_pod(variant):
    needs_scheduler("kueue")
    examples = "plugins/kueue/examples"
    with up(f"--config={examples}/config.yaml", f"--variant={variant}", f"{examples}/job.yaml") as cluster:
        assert cluster.ended("on-kueue")["jobStatus"] == "SUCCEEDED"
        cluster.status("job", "on-kueue", succeeded=[1])
        assert len(cluster.list("pods", "batch.kubernetes.io/job-name=on-kueue")) == 1
        assert "Ray has 3 nodes" in cluster.kubectl("logs", "job/on-kueue")
        owners = {ref["kind"] for item in cluster.list("workloads") for ref in item["metadata"]["ownerReferences"]}
        assert owners == {"RayJob"}


@pytest.mark.slow
def test_the_example_service_is_followed_until_it_answers():
    done = run("--batch-scheduler=volcano", "examples/service.yaml")

    assert done.returncode == 0, done.stdout
    assert re.search(r"greeter \| Hello from greeter-\w{5}-workers-worker-", done.stdout)
    assert done.stdout.endswith("RayService greeter answers\n")
