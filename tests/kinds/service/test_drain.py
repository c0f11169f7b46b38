"""What becomes of the requests that a replaced cluster still has."""

import json
import shlex
import sys
import time
import types

import pytest

from rayop.kube.kinds import deleting
from rayop.operator.polling.pollers.serve_drain import SCRIPT
from simulation.shop import NEW, OLD, Shop, apps, config, elastic, incremental

TIMEOUT = "graceful_shutdown_timeout_s"


def with_till(**options):
    body = json.loads(apps(replicas=4))
    body["applications"][0]["deployments"] = [{"name": "Till", **options}]
    return json.dumps(body)


def replaced(**fields):
    """A shop whose old cluster has a request that does not end, and that cluster's Serve."""
    shop = Shop(**fields).opens()
    old = shop.active
    shop.serve.busy.add(OLD)
    shop.edit(rayClusterConfig=config(NEW))
    shop.until(lambda: shop.active != old)
    return shop, shop.serve.on(old)


def is_whole(shop, serve):
    return len(serve.hosts) == 2 and len(shop.pods(OLD)) == 3 and not any(map(deleting, shop.pods(OLD)))


def test_no_replica_is_stopped_until_the_requests_have_finished():
    shop, serve = replaced(rayClusterDeletionDelaySeconds=50)

    shop.run(25)
    shop.op.restart()  # the delay does not begin again
    shop.run(23)
    assert not serve.jobs
    shop.run(10)
    assert serve.jobs
    shop.op.restart()
    shop.run(200)
    assert is_whole(shop, serve) and len(serve.jobs) == 1 and "DrainingRayCluster" in shop.reasons()

    shop.serve.busy.clear()
    shop.until(lambda: not shop.pods(OLD), seconds=12)
    assert serve.capacity == 0


@pytest.mark.parametrize("trouble", [{}, {"reachable": False}, {"job_status": "FAILED"}], ids=str)
def test_requests_that_are_not_seen_to_end_get_an_hour_and_the_cut_is_reported(trouble):
    shop, serve = replaced()
    vars(shop.serve).update(trouble)

    shop.run(60)
    shop.op.runtime.advance(3500)
    shop.run(5)
    assert is_whole(shop, serve) and ("CannotDrain" in shop.reasons()) == bool(trouble)

    shop.until(lambda: not shop.pods(OLD), seconds=60)
    assert "DrainTimedOut" in shop.reasons()


def test_a_timeout_of_the_users_that_is_over_an_hour_holds_through_a_restart_and_a_silence():
    shop, serve = replaced(serveConfigV2=with_till(**{TIMEOUT: 7200}).replace('"replicas": 4', '"replicas": 2'))

    shop.run(60)
    shop.op.runtime.advance(7000)
    shop.op.restart()
    shop.run(5)
    shop.serve.reachable = False
    shop.run(5)
    assert is_whole(shop, serve) and "DrainTimedOut" not in shop.reasons()

    shop.until(lambda: not shop.pods(OLD), seconds=240)
    assert "DrainTimedOut" in shop.reasons()


def test_a_serve_that_names_no_replica_is_stopped_with_its_own_timeout_and_that_is_reported():
    shop, serve = replaced()

    def respond(*request):
        status, raw = shop.serve.respond(*request)
        return status, raw.replace(b"actor_name", b"other")

    shop.op.dashboards = respond
    shop.op.restart()
    shop.run(20)

    assert len(serve.stopping) == 2 and not serve.jobs and "CannotDrain" in shop.reasons()


def test_recreate_does_not_lengthen_its_downtime_for_a_dashboard_that_is_gone():
    shop = Shop(upgradeStrategy={"type": "Recreate"}).opens()
    shop.serve.reachable = False

    shop.edit(rayClusterConfig=config(NEW))

    shop.until(lambda: not shop.pods(OLD), seconds=15 + 15)


@pytest.mark.parametrize("seconds", [None, 5, 20])
def test_the_job_is_told_of_a_timeout_that_the_user_set(seconds):
    own = {TIMEOUT: seconds} if seconds else {}
    shop, serve = replaced(serveConfigV2=with_till(**own).replace('"replicas": 4', '"replicas": 2'))

    shop.until(lambda: serve.jobs)

    (job,) = serve.jobs.values()
    assert json.loads(shlex.split(job["entrypoint"])[-1]) == {"shop": {"Till": seconds} if seconds else {}}


@pytest.mark.parametrize(("own", "expected"), [({}, 3600), ({TIMEOUT: 5}, 5)])
def test_the_replicas_that_a_step_takes_away_get_an_hour_or_their_own_timeout(own, expected):
    shop = Shop(upgradeStrategy=incremental(), rayClusterConfig=elastic(), serveConfigV2=with_till(**own)).opens()
    serve = shop.serve.on(shop.active)

    shop.edit(rayClusterConfig=elastic(NEW))
    shop.until(lambda: 25 in shop.weights().values())
    assert (serve.capacity, serve.timeout) == (100, expected)

    shop.settles(NEW)
    assert shop.serve.on(shop.active).timeout == own.get(TIMEOUT, 20)


def seconds_waited(monkeypatch, requests_at, own_timeouts=None, state="RUNNING", status="HEALTHY"):
    """Run the job's script on one replica, which has `requests_at(now)` requests."""
    clock = types.SimpleNamespace(now=0)

    def details():
        replica = {"actor_name": "replica", "state": state if clock.now < 50 else "RUNNING"}
        application = {"deployments": {"Till": {"status": status, "replicas": [replica]}}}
        return {"applications": {"shop": application}, "proxies": {"node": {"actor_name": "one that takes no call"}}}

    actor = types.SimpleNamespace(
        get_serve_instance_details=types.SimpleNamespace(remote=details),
        get_num_ongoing_requests=types.SimpleNamespace(remote=lambda: requests_at(clock.now)),
    )
    ray = types.SimpleNamespace(init=lambda **_: None, get=lambda value, **_: value, get_actor=lambda _: actor)
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(sys, "argv", ["-c", json.dumps(own_timeouts or {})])
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    monkeypatch.setattr(time, "sleep", lambda seconds: setattr(clock, "now", clock.now + seconds))
    exec(SCRIPT, {})
    monkeypatch.undo()
    return clock.now


def test_the_script_waits_through_the_gap_before_a_queued_request(monkeypatch):
    assert 300 < seconds_waited(monkeypatch, lambda now: now < 150 or 151 < now < 300) < 308


def test_the_script_waits_only_as_long_as_a_deployments_own_timeout(monkeypatch):
    assert 30 < seconds_waited(monkeypatch, lambda now: now < 300, {"shop": {"Till": 30}}) < 38


@pytest.mark.parametrize(("status", "waits"), [("UPSCALING", True), ("UNHEALTHY", False)])
def test_the_script_waits_for_a_start_from_zero_but_not_for_a_broken_deployment(monkeypatch, status, waits):
    assert (seconds_waited(monkeypatch, lambda now: 0, state="STARTING", status=status) > 50) == waits
