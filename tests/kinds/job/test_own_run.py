"""A RayJob reports the run that it submitted, and never another of the same id."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rayop.kinds.job.submitter.program import PROGRAM
from rayop.kube.kinds import condition
from rayop.testing import Harness, ray_cluster, ray_job
from support.offline import ray_template

MODES = ["HTTPMode", "K8sJobMode"]


def nightly(name, mode, **fields):
    selector = {"ray.io/cluster": "shared"}
    return ray_job(name, mode=mode, jobId="nightly", clusterSelector=selector, rayClusterSpec=None, **fields)


def in_ray(harness):
    (session,) = harness._ray.sessions.values()
    return session.jobs["nightly"]


@pytest.mark.parametrize("second", MODES)
@pytest.mark.parametrize("first", MODES)
def test_of_two_jobs_with_one_id_one_runs_and_the_other_fails_without_stopping_it(first, second):
    harness = Harness()
    harness.add(nightly("a", first), nightly("b", second))
    harness.add(ray_cluster("shared"))

    ran, refused = sorted("ab", key=harness.state, reverse=True)
    status = harness.one("RayJob", refused)["status"]
    assert (harness.state(ran), harness.state(refused), status["reason"]) == ("Running", "Failed", "SubmissionFailed")
    assert "'nightly'" in status["message"] and "jobStatus" not in status

    harness.advance(60)
    harness.delete(harness.one("RayJob", refused))
    assert in_ray(harness)["status"] == "RUNNING"
    harness.finish(job=ran)
    assert harness.state(ran) == "Complete"


def test_a_job_that_someone_submits_by_hand_while_the_submitter_starts_is_not_taken_for_its_own():
    harness = Harness()
    harness.add(ray_cluster("shared"))
    harness.starts_pods = False
    harness.add(nightly("job", "K8sJobMode"))
    harness._ray.submit(harness._ray.session_of("default", "shared"), "nightly")
    harness.advance(5)
    assert (harness.one("RayJob")["status"]["reason"], in_ray(harness)["status"]) == ("SubmissionFailed", "RUNNING")


@pytest.mark.parametrize("was_seen", [True, False])
@pytest.mark.parametrize("mode", [*MODES, "SidecarMode"])
def test_a_job_that_an_earlier_release_submitted_with_no_mark_goes_on(mode, was_seen):
    harness = Harness()
    harness.add(ray_job(mode=mode, jobId="nightly"))
    mark = in_ray(harness)["metadata"].pop("rayop.io/run")
    stored = [obj for kind in ("RayJob", "RayCluster", "Job", "Pod") for obj in harness.all(kind)]
    job, *children = json.loads(json.dumps(stored).replace(mark, ""))
    if not was_seen:
        del job["status"]["jobStatus"]

    harness.restart(job, *children)

    assert (harness.state(), harness.one("RayJob")["status"]["jobStatus"]) == ("Running", "RUNNING")
    harness.finish()
    assert (harness.state(), harness.one("RayJob")["status"]["succeeded"]) == ("Complete", 1)


def test_a_command_of_the_users_own_needs_no_mark():
    harness = Harness()
    harness.add(ray_cluster("shared"), nightly("job", "K8sJobMode", submitterPodTemplate=ray_template(command=["x"])))
    harness.finish()
    assert (harness.state(), in_ray(harness)["metadata"]) == ("Complete", {})


@pytest.mark.parametrize(("metadata", "code"), [({"rayop.io/run": "ours"}, 3), ({"rayop.io/run": "x"}, 1), (None, 1)])
def test_a_submitter_follows_only_its_own_job(metadata, code):
    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"health": "success", "status": "RUNNING", "metadata": metadata}).encode())

    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        arguments = ["ready", f"http://127.0.0.1:{server.server_port}", "nightly", "ours", "", "0"]
        done = subprocess.run([sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True)
        server.shutdown()
    assert (done.returncode, "another job" in done.stderr) == (code, code == 1)


def test_a_stopped_job_has_the_state_complete_but_the_condition_failed():
    harness = Harness()
    harness.add(ray_job() | {"status": {"conditions": []}})  # as rayop's CRD defaults it
    harness.finish("STOPPED")
    job = harness.one("RayJob")
    assert (harness.state(), condition(job, "Complete"), condition(job, "Failed")["reason"]) == (
        "Complete",
        {},
        "Stopped",
    )
