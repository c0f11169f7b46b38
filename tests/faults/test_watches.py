"""Watches that go silent, break or expire, and an API server or a CRD that goes away."""

import pytest

from faults.life import POD_GROUP, VOLCANO, ran_once, says, serving, small_job, unharmed
from rayop.kube.informer import SILENCE_SECONDS
from support import group, until
from support.plane.cluster import ray_crds, setup_of

pytestmark = pytest.mark.plane(operator=False)


def lose_the_worker(ns):
    (worker,) = ns.running("worker")
    ns.delete("Pod", worker["metadata"]["name"], gracePeriodSeconds=0)
    return lambda: [pod for pod in ns.running("worker") if pod["metadata"]["uid"] != worker["metadata"]["uid"]]


def test_a_deletion_is_noticed_however_the_watch_that_missed_it_ends(cluster, proxy, ns):
    operator = cluster.operator(VOLCANO, proxy=proxy)
    ns.ray_cluster(groups=[group(replicas=1)])
    for ending in ("cut in mid-line", "410 in the stream", "410 as a status"):
        ns.ready(pods=2)
        lists = len(proxy.seen(verb="list", resource="pods"))
        missed = proxy.drop_events(lambda event, _: event == "DELETED", times=1, resource="pods")
        replaced = lose_the_worker(ns)
        until("the deletion is missed", lambda missed=missed: missed.hits)
        if ending == "410 as a status":
            proxy.answer(410, verb="watch", resource="pods", times=2)
        end = proxy.expire_watches if ending == "410 in the stream" else proxy.cut_watches
        assert end(resource="pods")
        until(f"the worker is replaced after a watch's end: {ending}", replaced)
        assert (len(proxy.seen(verb="list", resource="pods")) > lists) == ("410" in ending)
    assert len(ns.pods("worker", ever=True)) == 4
    unharmed(operator)


def test_a_watch_that_keeps_ending_misses_nothing(cluster, proxy, ns):
    cluster.operator(VOLCANO, proxy=proxy)
    ns.ray_cluster(groups=[group(replicas=1)])
    ns.ready(pods=2)
    for _ in range(3):
        until("pods are watched", lambda: proxy.cut_watches(resource="pods"))
        until("the worker is replaced", lose_the_worker(ns))
    assert len(ns.pods("worker", ever=True)) == 4


def suspend_before_its_pods_are_seen_to_start(ns, proxy, run_ends):
    missed = proxy.drop_events(lambda *_: True, resource="pods")
    ns.create(small_job(entrypoint="serve", mode="SidecarMode"))
    (run,) = until("the sidecar submits the job", lambda: ns.ray.runs)
    if run_ends:
        ns.finish(run)
    assert ns.status("j")["jobDeploymentStatus"] == "Initializing"
    ns.edit("RayJob", "j", suspend=True)
    until("the job has moved on", lambda: ns.status("j")["jobDeploymentStatus"] not in ("Initializing", "Running"))
    missed.times = 0
    proxy.expire_watches(resource="pods")
    return run


def test_a_sidecars_job_gets_its_notice_though_the_pod_watch_is_behind(cluster, proxy, ns):
    cluster.operator(VOLCANO, proxy=proxy)
    run = suspend_before_its_pods_are_seen_to_start(ns, proxy, run_ends=False)
    ns.reaches("Suspended")
    assert run.status == "STOPPED"


def test_a_sidecars_result_stands_though_the_pod_watch_is_behind(cluster, proxy, ns):
    cluster.operator(VOLCANO, proxy=proxy)
    suspend_before_its_pods_are_seen_to_start(ns, proxy, run_ends=True)
    assert ns.status("j")["jobDeploymentStatus"] == "Complete"


def test_a_kind_that_may_not_be_listed_holds_only_the_job_that_needs_it(cluster, proxy, spaces):
    refusal = proxy.answer(403, resource="jobs", times=None)
    operator, held, plain = cluster.operator(VOLCANO, proxy=proxy), spaces(), spaces()
    held.create(small_job(mode="K8sJobMode"))
    plain.create(small_job())
    says(held, "may not list jobs.batch")
    plain.reaches("Complete")
    assert operator.ready and not held.pods(ever=True)
    refusal.times = 0
    held.reaches("Complete")
    unharmed(operator)


def test_a_silent_watch_is_found_out_by_our_own_writes_and_no_pod_is_made_twice(cluster, proxy, ns):
    cluster.operator(VOLCANO, proxy=proxy)
    until("pods are watched", lambda: len(proxy.seen(verb="watch", resource="pods", status=200)) == 2)
    assert proxy.silence_watches(resource="pods")
    ns.create(small_job())
    ns.reaches("Complete", seconds=SILENCE_SECONDS - 10)
    ran_once(ns)


@pytest.mark.slow
def test_a_silent_watch_is_found_out_with_no_write_to_show_it(cluster, proxy, ns):
    operator = cluster.operator(VOLCANO, proxy=proxy)
    until("jobs are watched", lambda: proxy.silence_watches(resource="rayjobs"))
    proxy.silence_watches()
    ns.create(small_job())
    ns.reaches("Complete", seconds=SILENCE_SECONDS + 60)
    ran_once(ns)
    unharmed(operator)


def test_an_object_of_over_a_megabyte_is_watched_and_listed(cluster, proxy, ns):
    operator = cluster.operator(VOLCANO, proxy=proxy)
    run = serving(ns, metadata={"notes": "x" * 1_100_000})
    lists = len(proxy.seen(verb="list", resource="rayjobs"))
    assert proxy.expire_watches(resource="rayjobs")
    until("it is listed again", lambda: len(proxy.seen(verb="list", resource="rayjobs", status=200)) > lists)
    ns.finish(run)
    ns.reaches("Complete")
    assert len(run.request["metadata"]["notes"]) == 1_100_000
    ran_once(ns)
    unharmed(operator)


def test_a_verdict_given_while_the_api_server_is_away_stands(cluster, proxy, ns):
    operator = cluster.operator(VOLCANO, proxy=proxy)
    run = serving(ns)
    with proxy.away():
        calls = cluster.loop.call(lambda: run.finish("SUCCEEDED") or len(ns.ray.calls))
        until("the operator hears the verdict", lambda: len(ns.ray.calls) > calls)
        until("the operator fails to store it", lambda: "write failed" in operator.log())
        ns.forget(run)
    ns.reaches("Complete")
    ran_once(ns)
    unharmed(operator)


@pytest.mark.slow
@pytest.mark.plane(private=True, crds=["volcano"])
def test_the_api_server_may_be_away_for_a_minute(cluster, spaces):
    operator, ends, stays, later = cluster.operator(VOLCANO), spaces(), spaces(), spaces()
    run = serving(stays)
    ends.create(small_job(entrypoint="sleep 15"))
    ends.in_ray()

    cluster.restart_apiserver(down=60)

    later.create(small_job())
    assert stays.read("RayJob", "j")["status"]["jobDeploymentStatus"] == "Running"
    stays.finish(run)
    for ns in (ends, stays, later):
        ns.reaches("Complete", seconds=120)
        ran_once(ns)
    unharmed(operator)


@pytest.mark.slow
@pytest.mark.plane(private=True, crds=["volcano"])
def test_a_crd_may_be_removed_and_put_back(cluster, spaces):
    operator = cluster.operator(VOLCANO, "--also-enabled=default")
    held, plain, later = spaces(), spaces(), spaces()
    cluster.kubectl("delete", "crd", "podgroups.scheduling.volcano.sh")
    held.create(small_job())
    plain.create(small_job(labels={"ray.io/scheduler-name": "default"}))
    says(held, "volcano", "podgroups.scheduling.volcano.sh", "not installed")
    plain.reaches("Complete")
    assert not held.pods(ever=True)
    cluster.apply_crds(setup_of("volcano").crds())
    held.reaches("Complete")
    until("its gang is gone", lambda: held.ever(POD_GROUP) and not held.list(POD_GROUP), 120)

    cluster.kubectl("delete", "crd", "rayjobs.ray.io")
    until("it says what it lacks", lambda: "rayjobs.ray.io" in operator.probe("/readyz")[1])
    cluster.apply_crds(ray_crds())
    later.create(small_job())
    later.reaches("Complete")
    assert operator.ready
    unharmed(operator)
