"""Suspending a cluster in which Ray runs nothing."""

import pytest

import rayop_kueue
from rayop.kube.clock import timestamp
from rayop.kube.kinds import condition, dig, owner_reference
from rayop.testing import Harness, manifest, ray_cluster, ray_job
from rayop_kueue.api import WORKLOAD

LIMIT = "rayop.io/suspend-after-idle-seconds"
ACTOR = {"state": "ALIVE", "ray_namespace": "mine"}


def running(limit="600", config=None, **fields):
    harness = Harness(config=config)
    harness.add(ray_cluster(annotations={LIMIT: limit} if limit else None, **fields))
    return harness


def ray(harness):
    return harness._ray.session_of("default", harness.one("RayCluster")["metadata"]["name"])


def suspended_after(harness, seconds):
    harness.advance(seconds)
    return dig(harness.one("RayCluster"), "spec.suspend", False)


def test_it_is_suspended_at_the_limit_and_an_event_says_how_to_resume():
    harness = running()
    assert condition(harness.one("RayCluster"), "Idle")["lastTransitionTime"] == timestamp(harness.now)
    assert (suspended_after(harness, 599), suspended_after(harness, 1)) == (False, True)
    assert (harness.state("cluster"), harness.pods()) == ("suspended", [])
    (event,) = harness.events("SuspendedIdleCluster")
    assert "for 10m" in event
    assert event.endswith(
        """kubectl patch raycluster -n default cluster --type merge -p '{"spec":{"suspend":false}}'"""
    )


def test_a_resumed_cluster_gets_the_whole_time_again():
    harness = running()
    assert suspended_after(harness, 600)
    harness.patch(harness.one("RayCluster"), {"spec": {"suspend": False}})
    assert (suspended_after(harness, 599), suspended_after(harness, 1)) == (False, True)


@pytest.mark.parametrize(
    ("limit", "default", "suspends"),
    [("", 0, False), ("", 60, True), ("0", 60, False), ("never", 60, False), ("1h", 60, False)],
)
def test_it_is_asked_for_by_the_annotation_or_else_the_config(limit, default, suspends):
    harness = running(limit, {"suspendAfterIdleSeconds": default})
    assert suspended_after(harness, 10_000) is suspends
    assert len(harness.events("InvalidIdleLimit")) == (limit == "1h")


@pytest.mark.parametrize(
    ("resource", "row"),
    [
        ("actors", ACTOR),
        ("actors", {**ACTOR, "state": "RESTARTING"}),
        ("tasks", {"state": "RUNNING", "type": "NORMAL_TASK"}),
        ("jobs", {"status": "PENDING"}),
    ],
)
def test_the_clock_starts_only_when_the_last_work_ends(resource, row):
    harness = running()
    setattr(ray(harness), resource, {"id": row} if resource == "jobs" else [row])
    assert not suspended_after(harness, 10_000)
    assert condition(harness.one("RayCluster"), "Idle", "False")["reason"] == "Busy"
    getattr(ray(harness), resource).clear()
    harness.settle()
    assert (suspended_after(harness, 599), suspended_after(harness, 1)) == (False, True)


def test_dead_actors_and_those_that_ray_data_leaves_behind_are_no_work():
    harness = running()
    ray(harness).actors = [{**ACTOR, "state": "DEAD"}, {**ACTOR, "ray_namespace": "_dataset_stats_actor"}]
    assert suspended_after(harness, 600)


def test_a_job_that_came_and_went_between_two_polls_restarts_the_clock():
    harness = running()
    harness.advance(590)
    ray(harness).jobs["brief"] = {"status": "SUCCEEDED"}
    assert (suspended_after(harness, 10), suspended_after(harness, 600)) == (False, True)


def test_a_dashboard_that_does_not_answer_leads_to_nothing():
    harness = running()
    harness._ray.reachable = False
    assert not suspended_after(harness, 10_000)
    assert condition(harness.one("RayCluster"), "Idle", "Unknown")["reason"] == "DashboardUnreachable"


@pytest.mark.parametrize("reply", [b"{}", b"<html>", b'{"data":{"result":{"result":null,"total":0}}}'])
def test_a_reply_that_is_no_listing_does_not_pass_for_an_empty_one(reply):
    harness = Harness()
    harness._cluster.dashboards = lambda *request: (200, reply)
    harness.add(ray_cluster(annotations={LIMIT: "1"}))
    assert not suspended_after(harness, 100)


@pytest.mark.parametrize("job_ran_meanwhile", [False, True])
def test_the_operators_restart_keeps_the_clock_unless_a_program_ran(job_ran_meanwhile):
    harness = running()
    harness.advance(500)
    harness._cluster.restart()
    if job_ran_meanwhile:
        ray(harness).jobs["brief"] = {"status": "SUCCEEDED", "end_time": harness.now * 1000}
    assert suspended_after(harness, 100) is not job_ran_meanwhile


def test_a_services_cluster_is_left_alone():
    harness = running(labels={"ray.io/originated-from-crd": "RayService"}, config={"suspendAfterIdleSeconds": 5})
    assert not suspended_after(harness, 10_000)


def test_a_cluster_that_a_rayjob_is_about_to_use_is_left_alone():
    harness = running()
    harness.add(ray_job(mode="InteractiveMode", clusterSelector={"ray.io/cluster": "cluster"}))
    assert not suspended_after(harness, 10_000)


def test_a_jobs_cluster_is_suspended_only_once_the_job_has_finished_and_can_be_resumed():
    harness = Harness()
    harness.add(ray_job(mode="HTTPMode", shutdownAfterJobFinishes=False, annotations={LIMIT: "600"}))
    assert not suspended_after(harness, 10_000)
    harness.finish()
    assert (suspended_after(harness, 599), suspended_after(harness, 1)) == (False, True)
    assert (harness.state(), harness.pods(), len(harness.events("SuspendedIdleCluster"))) == ("Complete", [], 1)
    harness.patch(harness.one("RayCluster"), {"spec": {"suspend": False}})
    assert len(harness.pods()) == 3


def test_a_cluster_that_kueue_would_resume_at_once_gets_a_warning_instead():
    harness = Harness(rayop_kueue)
    harness.add(ray_cluster(annotations={LIMIT: "600"}))
    theirs = manifest(WORKLOAD, "theirs", spec={}, status={"conditions": [{"type": "Admitted", "status": "True"}]})
    theirs["metadata"]["ownerReferences"] = [owner_reference(harness.one("RayCluster"))]
    harness.add(theirs)
    assert not suspended_after(harness, 600)
    assert ["kueue owns its spec.suspend" in event for event in harness.events("IdleNotSuspended")] == [True]
