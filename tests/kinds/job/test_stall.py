"""`rayop.io/stall-seconds`: an attempt whose log has not grown for that long fails, and is retried."""

import pytest

from rayop.testing import Harness, ray_job


class Watched:
    def __init__(self, limit="100", mode="HTTPMode", config=None, retry="new-cluster", **spec):
        self.k8s = k8s = Harness(config=config)
        self.log_requests = []
        self._respond, k8s._cluster.dashboards = k8s._cluster.dashboards, self._note
        job = ray_job(mode=mode, **spec)
        job["metadata"]["annotations"] = {"rayop.io/retry": retry}
        if limit:
            job["metadata"]["annotations"]["rayop.io/stall-seconds"] = limit
        k8s.add(job)

    def _note(self, address, method, path, body):
        if "/logs" in path:
            self.log_requests.append(path)
        return self._respond(address, method, path, body)

    @property
    def status(self):
        return self.k8s.one("RayJob")["status"]

    def say(self, text):
        logs = self.k8s._ray.session_of("default", self.status["rayClusterName"]).logs
        logs[self.status["jobId"]] = logs.get(self.status["jobId"], b"") + text
        self.k8s.settle()


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode", "SidecarMode"])
def test_a_quiet_job_fails_with_its_last_lines(mode):
    job = Watched(mode=mode)
    job.say(b"step 1\nall_reduce\n")
    job.k8s.advance(99)
    assert job.k8s.state() == "Running"
    job.k8s.advance(1)
    assert (job.k8s.state(), job.status["reason"], job.status["failed"]) == ("Failed", "Stalled", 1)
    assert job.status["message"].startswith("step 1\nall_reduce\nIts log has not grown for 1m40s")


@pytest.mark.parametrize(("retry", "keeps_cluster"), [("in-place", True), ("new-cluster", False)])
def test_it_is_retried_and_the_next_attempt_has_its_own_time(retry, keeps_cluster):
    job = Watched(retry=retry, backoffLimit=1)
    first = job.status
    job.say(b"")
    job.k8s.advance(100)
    assert (job.status["failed"], job.status["jobId"] != first["jobId"]) == (1, True)
    assert (job.status["rayClusterName"] == first["rayClusterName"]) == keeps_cluster
    assert '"cause":"stalled"' in job.k8s.one("RayJob")["metadata"]["annotations"]["rayop.io/attempt"]
    job.say(b"")
    job.k8s.advance(99)
    assert job.k8s.state() == "Running"


@pytest.mark.parametrize("output", [b"alive\n", b"".join(b"rank %d\n" % rank for rank in range(300)), b"."])
def test_a_job_that_prints_the_same_for_ever_runs_on_until_it_stops_printing(output):
    job = Watched()
    job.say(b"." + output * 2000)
    for _ in range(4):
        job.k8s.advance(90)
        job.say(output)
    assert job.k8s.state() == "Running"
    job.k8s.advance(100)
    assert job.status["reason"] == "Stalled"


def test_a_log_whose_lines_differ_is_never_read_whole():
    job = Watched()
    job.say(b"".join(b"step %d\n" % step for step in range(5000)))
    job.k8s.advance(100)
    assert job.status["reason"] == "Stalled"
    assert not [path for path in job.log_requests if "lines=-1" in path]


@pytest.mark.parametrize(("limit", "config"), [("", {}), ("never", {"stallSeconds": 60}), ("0", {"stallSeconds": 60})])
def test_a_job_that_has_not_asked_is_not_polled(limit, config):
    job = Watched(limit, config=config)
    job.say(b"one\n")
    job.k8s.advance(10_000)
    assert (job.k8s.state(), job.log_requests) == ("Running", [])


def test_the_config_gives_the_default():
    job = Watched("", config={"stallSeconds": 60})
    job.say(b"one\n")
    job.k8s.advance(60)
    assert job.status["reason"] == "Stalled"


def test_a_silent_dashboard_is_no_stall():
    job = Watched()
    job.say(b"one\n")
    job.k8s._ray.reachable = False
    job.k8s.advance(200)
    job.say(b"two\n")
    job.k8s._ray.reachable = True
    job.k8s.advance(1)
    assert job.k8s.state() == "Running"


def test_a_log_that_ray_cannot_find_is_no_stall():
    job = Watched()
    job.k8s.advance(1000)
    assert (job.k8s.state(), bool(job.log_requests)) == ("Running", True)


def test_a_new_operator_starts_the_time_again():
    job = Watched()
    job.say(b"one\n")
    job.k8s.advance(90)
    job.k8s.restart()
    job.k8s.advance(99)
    assert job.k8s.state() == "Running"
    job.k8s.advance(1)
    assert job.status["reason"] == "Stalled"


@pytest.mark.parametrize("limit", ["10m", "-1", "1.5"])
def test_a_limit_that_is_not_seconds_is_refused(limit):
    job = Watched(limit)
    assert job.k8s.state() == "ValidationFailed"
    assert "rayop.io/stall-seconds must be a whole number of seconds" in job.status["message"]
