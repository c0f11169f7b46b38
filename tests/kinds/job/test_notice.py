"""A planned stop: the workers drain, the driver gets its signal halfway, and the head goes last."""

import pytest

from rayop.kube.kinds import deleting
from rayop.testing import Harness, group, ray_cluster, ray_job, template
from rayop.testing.standins.kubelet import env

LONG = [group(template=template(terminationGracePeriodSeconds=600))]
STOPS = {
    "suspension": lambda k8s: k8s.patch(k8s.one("RayJob"), {"spec": {"suspend": True}}),
    "deadline": lambda k8s: k8s.patch(k8s.one("RayJob"), {"spec": {"activeDeadlineSeconds": 1}}),
    "deletion": lambda k8s: k8s.delete(k8s.one("RayJob")),
}


class SlowToStop:
    """Ray as it really is: a job that is told to stop runs on until its driver has exited."""

    def __init__(self, mode="HTTPMode", **spec):
        self.k8s = k8s = Harness()
        self.signalled_at = None
        self._respond, k8s._cluster.dashboards = k8s._cluster.dashboards, self.respond
        k8s.add(ray_job(mode=mode, **spec))
        k8s.advance(100)
        k8s.removes_pods = False
        self.began = k8s.now

    def respond(self, address, method, path, body):
        if not path.endswith("/stop"):
            return self._respond(address, method, path, body)
        self.signalled_at = self.signalled_at or self.k8s.now
        return 200, b"{}"

    def wait(self, seconds):
        for _ in range(seconds):
            self.k8s.advance(1)

    def going(self):
        return sorted(
            {pod["metadata"]["labels"].get("ray.io/node-type") for pod in self.k8s.pods() if deleting(pod)} - {None}
        )


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode", "SidecarMode"])
@pytest.mark.parametrize("stop", STOPS.values(), ids=STOPS)
def test_the_workers_drain_then_the_driver_is_signalled_and_the_head_goes_last(stop, mode):
    job = SlowToStop(mode)
    stop(job.k8s)
    assert (job.going(), job.signalled_at) == (["worker"], None)
    job.wait(20)
    assert (job.going(), job.signalled_at - job.began) == (["worker"], 14)
    job.k8s.finish("STOPPED")
    assert job.going() == ["head", "worker"]


def test_a_long_grace_period_is_a_long_notice_even_across_a_restart():
    job = SlowToStop(groups=LONG)
    STOPS["deletion"](job.k8s)
    job.k8s.advance(200)
    job.k8s.restart()
    job.k8s.advance(98)
    assert job.signalled_at is None
    job.k8s.advance(1)
    assert job.signalled_at - job.began == 299
    job.k8s.advance(250)
    assert (job.going(), len(job.k8s.all("RayJob"))) == (["worker"], 1)


def test_a_driver_that_ignores_the_signal_has_no_more_than_the_grace_period():
    job = SlowToStop()
    STOPS["suspension"](job.k8s)
    job.wait(29)
    assert job.going() == ["worker"]
    job.wait(1)
    assert job.going() == ["head", "worker"]


def test_the_signal_comes_at_once_when_the_workers_have_gone():
    job = SlowToStop()
    job.k8s.removes_pods = True
    STOPS["suspension"](job.k8s)
    assert (job.signalled_at, len(job.k8s.pods())) == (job.began, 1)


def test_with_no_worker_it_is_the_head_that_drains():
    job = SlowToStop(groups=[])
    STOPS["suspension"](job.k8s)
    assert (job.going(), job.signalled_at) == (["head"], None)
    job.wait(14)
    assert job.signalled_at - job.began == 14


def test_a_drained_head_gives_the_whole_program_notice_within_its_own_grace_period():
    job = SlowToStop(groups=LONG)
    (head,) = job.k8s.pods("headgroup")
    said = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    job.k8s.patch(head, {"status": {"conditions": [*head["status"]["conditions"], said]}})
    job.k8s.delete(head)
    job.wait(15)
    assert (job.going(), job.signalled_at - job.began) == (["head", "worker"], 14)


def evict_a_worker(job, has_the_driver):
    workers = job.k8s.pods("workers")
    for number, pod in enumerate(workers):
        job.k8s.patch(pod, {"status": {"podIP": f"10.0.0.{number}"}})
    (session,) = job.k8s._ray.sessions.values()
    (record,) = session.jobs.values()
    record["driver_agent_http_address"] = f"http://10.0.0.{0 if has_the_driver else 1}:52365"
    job.k8s.advance(30)
    job.began = job.k8s.now
    evicted = job.k8s.one("Pod", workers[0]["metadata"]["name"])
    said = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    job.k8s.patch(evicted, {"status": {"conditions": [*evicted["status"]["conditions"], said]}})
    job.k8s.delete(evicted)
    job.wait(20)


@pytest.mark.parametrize("mode", ["HTTPMode", "K8sJobMode", "SidecarMode"])
def test_a_driver_whose_own_worker_is_drained_gets_notice_and_runs_again(mode):
    job = SlowToStop(mode)
    evict_a_worker(job, has_the_driver=True)
    assert (job.going(), job.signalled_at - job.began) == (["worker"], 14)
    job.k8s.removes_pods = True
    job.k8s.finish("STOPPED")
    assert (job.k8s.state(), job.k8s.one("RayJob")["status"]["failed"]) == ("Running", 0)
    assert sum(job.k8s._ray.runs.values()) == 2


def test_a_driver_goes_on_when_another_worker_is_drained():
    job = SlowToStop()
    evict_a_worker(job, has_the_driver=False)
    assert (job.k8s.state(), job.signalled_at) == ("Running", None)


def test_a_program_that_saves_and_exits_0_under_notice_has_not_succeeded():
    job = SlowToStop()
    STOPS["suspension"](job.k8s)
    job.k8s.finish("SUCCEEDED")
    job.k8s.removes_pods = True
    job.k8s.patch(job.k8s.one("RayJob"), {"spec": {"suspend": False}})
    status = job.k8s.one("RayJob")["status"]
    assert (status["jobDeploymentStatus"], status["succeeded"], status["failed"]) == ("Running", 0, 0)


def test_a_kept_cluster_gets_its_workers_back_after_the_notice():
    k8s = Harness()
    k8s.add(ray_job(mode="HTTPMode", shutdownAfterJobFinishes=False, activeDeadlineSeconds=60))
    (head,), workers = k8s.pods("headgroup"), k8s.pods("workers")
    k8s.advance(61)
    assert (k8s.state(), k8s.one("RayJob")["status"]["jobStatus"]) == ("Failed", "STOPPED")
    assert [pod["metadata"]["uid"] for pod in k8s.pods("headgroup")] == [head["metadata"]["uid"]]
    assert len([pod for pod in k8s.pods("workers") if pod not in workers]) == 2


def test_ray_is_told_the_grace_period():
    k8s = Harness()
    own = template()
    own["spec"]["containers"][0]["env"] = [{"name": "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", "value": "5"}]
    k8s.add(ray_cluster(groups=[*LONG, group("own", 1, template=own)]))
    rays = [k8s.pods(name)[0]["spec"]["containers"][0] for name in ("headgroup", "workers", "own")]
    assert [float(env(ray)["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"]) for ray in rays] == [27, 540, 5]
    assert env(rays[0])["RAY_JOB_STOP_WAIT_TIME_S"] == "600"


def test_a_suspended_clusters_head_outlasts_its_workers():
    k8s = Harness()
    k8s.add(ray_cluster(groups=LONG))
    k8s.removes_pods = False
    k8s.patch(k8s.one("RayCluster"), {"spec": {"suspend": True}})
    k8s.advance(569)
    assert not deleting(k8s.pods("headgroup")[0])
    k8s.advance(1)
    assert deleting(k8s.pods("headgroup")[0])
