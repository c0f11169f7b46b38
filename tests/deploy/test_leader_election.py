"""Two operators and one Lease: whatever befalls the leader, one writes at a time and every job runs once."""

import shutil
from collections import Counter

import pytest

from rayop.config.settings import Config
from rayop.operator.main import lease_name
from support import dig, never, ray_job, until

plane = pytest.mark.plane(operator=False)
JOBS = [f"j{number}" for number in range(8)]
LEASE_SECONDS = 15


def candidate(cluster, ns, *flags, **options):
    return cluster.operator("--leader-election-namespace", ns.name, *flags, elect=True, **options)


def leads(operator):
    return "\nrayop_leader 1.0" in operator.metrics()


def pair(cluster, ns, proxy, *flags):
    leader = candidate(cluster, ns, *flags, proxy=proxy)
    until("the first leads", lambda: leads(leader), every=0.2)
    standby = candidate(cluster, ns, *flags)
    until("the second waits", lambda: "holds it" in standby.log())
    assert not leads(standby)
    return leader, standby


def burst(ns):
    ns.create_all(ray_job(name, mode=("HTTPMode", "K8sJobMode")[n % 2]) for n, name in enumerate(JOBS))


def assert_each_ran_once(ns):
    ids = [ns.reaches("Complete", name, 120)["jobId"] for name in JOBS]
    assert Counter(run.id for run in ns.ray.runs) == Counter(ids)
    assert len(ns.ever("RayCluster")) == len(JOBS)
    assert len(ns.pods(ever=True)) == 3 * len(JOBS)


def test_the_leases_name_is_kuberays_or_follows_the_set_of_namespaces_or_the_flag():
    def name(**settings):
        return lease_name(Config.model_validate(settings))

    assert name() == "ray-operator-leader"
    assert name(watchNamespace="a,b") == name(watchNamespace="b,a,a")
    assert len({name(), name(watchNamespace="a"), name(watchNamespace="a,b"), name(watchNamespace="ab")}) == 4
    assert name(leaderElectionId="mine") == name(leaderElectionId="mine", watchNamespace="a") == "mine"


def lease_held_by(holder):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 1}
    return {"kind": "Lease", "metadata": {"name": "ray-operator-leader"}, "spec": spec}


@plane
@pytest.mark.parametrize(("holder", "lists"), [(None, 1), ("", 1), ("another", 2)])
def test_a_new_leader_lists_a_second_time_only_if_the_lease_was_held_when_it_began(cluster, ns, proxy, holder, lists):
    if holder is not None:
        ns.create(lease_held_by(holder))
    operator = candidate(cluster, ns, proxy=proxy)
    until("it leads", lambda: leads(operator), every=0.2)
    assert len(proxy.seen(verb="list", resource="rayjobs")) == lists


@plane
def test_it_lists_a_second_time_if_another_led_and_left_during_the_first(cluster, ns, proxy):
    refusal = proxy.answer(500, times=None, verb="list", resource="rayjobs")
    operator = candidate(cluster, ns, proxy=proxy, wait=False)
    until("it has begun to list", lambda: refusal.hits)
    ns.create(lease_held_by(""))
    proxy.clear()
    until("it leads", lambda: leads(operator), every=0.2)
    assert len(proxy.seen(verb="list", resource="rayjobs", status=200)) == 2


@plane
def test_sigterm_gives_the_lease_up_so_the_standby_need_not_wait_it_out(cluster, ns, proxy):
    cluster.mirror("Lease")
    leader, standby = pair(cluster, ns, proxy, "--leader-election-id=mine")
    burst(ns)
    until("the burst is under way", ns.pods)
    assert leader.terminate() == 0
    assert_each_ran_once(ns)
    holders = list(dict.fromkeys(dig(lease, "spec.holderIdentity") for _, lease in ns.history("Lease", "mine")))
    assert [bool(holder) for holder in holders] == [True, False, True]
    assert leads(standby)


@plane
def test_the_standby_finishes_the_burst_of_a_leader_that_was_killed(cluster, ns, proxy):
    leader, standby = pair(cluster, ns, proxy)
    rule = proxy.after_write(10, leader.kill, resource="pods")
    burst(ns)
    assert_each_ran_once(ns)
    assert rule.spent and leader.exit_code == -9 and leads(standby)


@plane
@pytest.mark.slow
def test_a_leader_frozen_with_a_write_in_hand_wakes_to_send_nothing_and_exit(cluster, ns, proxy):
    """The write waits out a Retry-After that ends during the freeze, so it is sent on waking unless it is fenced.

    The leader is frozen while it awaits a renewal's reply, so it cannot learn of its loss before that write wakes."""
    leader, standby = pair(cluster, ns, proxy)
    proxy.answer(429, retry_after=LEASE_SECONDS - 3, times=None, verb="create", resource="pods")
    ns.job()
    until("it waits to send a pod again", lambda: 'code="429"' in leader.metrics(), every=0.2)
    freeze = proxy.after_write(1, leader.freeze, resource="leases", name="ray-operator-leader")
    until("the standby leads", lambda: leads(standby), every=0.2)
    proxy.clear()
    before = len(proxy.writes())

    leader.thaw()

    assert until("it exits", lambda: leader.exit_code) == 1
    assert not proxy.writes()[before:]
    fenced = [line for line in leader.log().splitlines() if "this operator does not hold the lease" in line]
    assert freeze.spent and any("Pod" in line for line in fenced) and "lost the lease" in leader.log()
    ns.reaches("Complete")
    assert (len(ns.ray.runs), len(ns.ever("RayCluster")), len(ns.pods(ever=True))) == (1, 1, 3)


@plane
@pytest.mark.slow
def test_a_leader_that_cannot_renew_stops_writing_before_its_lease_runs_out(cluster, ns, proxy):
    leader, standby = pair(cluster, ns, proxy)
    ns.ray_cluster("first", groups=[])
    until("the namespace is claimed", ns.pods)
    rule = proxy.delay(60, times=None, resource="leases")
    names = (f"c{number}" for number in range(1000))
    until("it exits", lambda: ns.ray_cluster(next(names), groups=[]) and leader.exit_code, every=0.5)
    renewed = proxy.writes(resource="leases", status=(200, 201))[-1].at
    last = proxy.writes(resource="pods")[-1].at
    assert rule.hits and leader.exit_code == 1
    assert renewed < last <= proxy.writes()[-1].at < renewed + LEASE_SECONDS
    ns.job()
    ns.reaches("Complete")
    assert leads(standby)


@pytest.mark.plane(operator=False, private=True)
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("kuberay-operator"), reason="kuberay-operator is not on PATH")
def test_it_waits_for_a_kuberay_beside_it_and_kuberay_waits_for_it(cluster, ns, proxy):
    # KubeRay does not start without it.
    kuberay = candidate(cluster, ns, command="kuberay-operator")
    until("KubeRay leads", lambda: ns.get("Lease", "ray-operator-leader"))
    ours = candidate(cluster, ns, proxy=proxy)
    ns.ray_cluster()
    ns.ready()
    never("rayop writes", proxy.writes, LEASE_SECONDS + 2)
    kuberay.terminate()
    until("rayop leads", lambda: leads(ours), every=0.2)
    kuberay.start()
    holder = ns.read("Lease", "ray-operator-leader")["spec"]["holderIdentity"]
    never(
        "KubeRay takes the lease",
        lambda: ns.get("Lease", "ray-operator-leader")["spec"]["holderIdentity"] != holder,
        LEASE_SECONDS + 2,
    )
    assert holder.startswith("rayop_") and len(ns.pods(ever=True)) == 3
