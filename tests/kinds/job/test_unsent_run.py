"""A sidecar or a user can start a job while the operator is away or behind. It is then stopped like any other."""

import pytest

from rayop.offline import merge
from rayop.testing import Harness, ray_job, standins

STOPS = {"suspension": {"suspend": True}, "deadline": {"activeDeadlineSeconds": 1}}


def started_unseen(mode):
    k8s = Harness()
    k8s.starts_pods = mode == "InteractiveMode"
    k8s.add(ray_job(mode=mode))
    k8s.advance(10)
    k8s.starts_pods = True
    standins.start_pods(k8s._server)
    k8s._submitters.run()
    meta = k8s.one("RayCluster")["metadata"]
    session = k8s._ray.session_of(meta["namespace"], meta["name"])
    if mode == "InteractiveMode":
        k8s._ray.submit(session, "mine")
        edit_unseen(k8s, jobId="mine")
    (run,) = session.jobs.values()
    assert run["status"] == "RUNNING"
    return k8s, session, run


def edit_unseen(k8s, **spec):
    k8s._server.put(merge(k8s.one("RayJob"), {"spec": spec}))


@pytest.mark.parametrize("mode", ["SidecarMode", "InteractiveMode"])
@pytest.mark.parametrize("stop", STOPS.values(), ids=STOPS)
def test_its_driver_gets_the_signal(stop, mode):
    k8s, _, run = started_unseen(mode)
    edit_unseen(k8s, **stop)
    k8s.restart()
    k8s.advance(30)
    assert run["status"] == "STOPPED"
    assert k8s.state() == ("Suspended" if "suspend" in stop else "Failed")


@pytest.mark.parametrize("mode", ["SidecarMode", "InteractiveMode"])
@pytest.mark.parametrize("stop", STOPS.values(), ids=STOPS)
def test_a_result_from_before_the_stop_stands(stop, mode):
    k8s, session, run = started_unseen(mode)
    k8s._ray.finish(session, run["submission_id"], "SUCCEEDED")
    k8s._submitters.run()
    edit_unseen(k8s, **stop)
    k8s.restart()
    k8s.advance(30)
    assert (k8s.state(), k8s.one("RayJob")["status"]["jobStatus"]) == ("Complete", "SUCCEEDED")


@pytest.mark.parametrize("mode", ["SidecarMode", "InteractiveMode"])
def test_it_has_not_missed_its_deadline_to_start(mode):
    k8s, _, run = started_unseen(mode)
    edit_unseen(k8s, preRunningDeadlineSeconds=5)
    k8s.restart()
    k8s.advance(30)
    assert (k8s.state(), run["status"]) == ("Running", "RUNNING")


@pytest.mark.parametrize("stop", STOPS.values(), ids=STOPS)
def test_a_sidecar_whose_head_has_not_started_does_not_hold_up_the_stop(stop):
    k8s = Harness()
    k8s.starts_pods = False
    k8s.add(ray_job(mode="SidecarMode"))
    k8s.advance(10)
    edit_unseen(k8s, **stop)
    k8s.restart()
    assert k8s.state() == ("Suspended" if "suspend" in stop else "Failed")
    assert not k8s._ray.runs
