"""Two operators with different Leases, whose namespaces overlap: only one acts on a workload."""

import asyncio
import shutil
import time

import pytest

from rayop.api.leases import SHARED_LEASES
from rayop.kube.clock import timestamp
from rayop.kube.errors import ApiError
from rayop.operator.standby.claim import Claim
from rayop.operator.standby.kuberay import KubeRay
from rayop.operator.standby.leaders import Leaders
from support import dig, until

START = 1_800_000_000


class Clock:
    now = START


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "time", lambda: clock.now)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    return clock


class OneLease:
    """An API server that has room for one."""

    def __init__(self):
        self.lease, self.error, self.version = None, None, 0

    async def get(self, kind, namespace, name):
        return self.lease

    async def call(self, method, path, body):
        if self.error:
            raise self.error
        if method == "PUT" and self.lease is None:
            raise ApiError(404, "not found")
        if dig(body, "metadata.resourceVersion") != dig(self.lease, "metadata.resourceVersion"):
            raise ApiError(409, "conflict")
        self.version += 1
        self.lease = body | {"metadata": {"resourceVersion": self.version}}
        return self.lease


def holders(clock, after, *claims):
    """Let time pass, and then each try in turn."""
    clock.now += after
    for claim in claims:
        asyncio.run(claim.take_or_renew())
    return [claim.held for claim in claims]


def test_a_claim_passes_to_another_only_after_its_holder_has_stopped_acting(clock):
    server = OneLease()
    first, second = Claim(server, "a", "one/x"), Claim(server, "a", "two/x")
    for _ in range(5):
        assert holders(clock, 10, first, second) == [True, False]
    assert "Lease one/x" in second.obstacle
    assert (holders(clock, 29, second), first.held) == ([False], False)
    assert holders(clock, 1, second, first, first) == [True, False, False]


def test_the_next_leader_of_an_installation_has_its_claims_at_once(clock):
    server = OneLease()
    assert holders(clock, 0, Claim(server, "a", "one/x"), Claim(server, "a", "one/x", 6)) == [True, True]


def test_a_later_installation_leaves_a_new_namespace_to_the_earlier(clock):
    server = OneLease()
    later, earlier = Claim(server, "a", "two/x", 6), Claim(server, "a", "one/x")
    assert holders(clock, 1, later, earlier) == [False, True]


def test_deleting_a_claim_lets_no_second_operator_in(clock):
    server = OneLease()
    first, second = Claim(server, "a", "one/x"), Claim(server, "a", "two/x")
    holders(clock, 0, first, second)
    server.lease = None
    for _ in range(6):
        assert holders(clock, 10, second, first) == [False, True]


@pytest.mark.parametrize(("status", "held"), [(403, True), (500, False)])
def test_an_operator_that_may_not_claim_goes_on_and_one_that_gets_no_answer_does_not(clock, status, held):
    server = OneLease()
    server.error = ApiError(status, "no")
    assert holders(clock, 0, Claim(server, "a", "one/x")) == [held]


def renew(leaders, at, home="kuberay", began=START - 100, holder="kuberay-1"):
    spec = {"holderIdentity": holder, "acquireTime": timestamp(began), "renewTime": timestamp(at)}
    meta = {"namespace": home, "name": "ray-operator-leader", "creationTimestamp": timestamp(began)}
    leaders.on_update(SHARED_LEASES, {"metadata": meta, "spec": spec})


def write(kuberay, at, manager="kuberay-operator"):
    kuberay.observe({"metadata": {"namespace": "a", "managedFields": [{"manager": manager, "time": timestamp(at)}]}})


@pytest.mark.parametrize("we_serve_all", [True, False])
def test_kuberay_keeps_the_namespaces_that_it_writes_in_until_its_lease_is_silent(clock, we_serve_all):
    kuberay = KubeRay(leaders := Leaders(), we_serve_all)
    renew(leaders, START)
    write(kuberay, START - 50)
    write(kuberay, START - 10, "rayop")
    clock.now += 29
    assert "Lease kuberay/ray-operator-leader" in kuberay.why_it_serves("a")
    assert not kuberay.why_it_serves("b")
    clock.now += 1
    assert not kuberay.why_it_serves("a") and not kuberay.may_want_new_workloads("a")


@pytest.mark.parametrize("answers", [True, False])
def test_a_new_workload_shows_whether_kuberay_watches_a_namespace(clock, answers):
    kuberay = KubeRay(leaders := Leaders(), True)
    renew(leaders, START)
    kuberay.begin_trial("a")
    clock.now += 5
    assert kuberay.may_want_new_workloads("a")
    if answers:
        write(kuberay, clock.now)
    clock.now += 1
    assert bool(kuberay.why_it_serves("a")) == kuberay.may_want_new_workloads("a") == answers
    renew(leaders, clock.now, holder="kuberay-2")
    assert kuberay.may_want_new_workloads("a")


@pytest.mark.parametrize("we_serve_all", [True, False])
def test_a_namespace_that_a_restarted_kuberay_has_given_up_is_taken_over(clock, we_serve_all):
    kuberay = KubeRay(leaders := Leaders(), we_serve_all)
    renew(leaders, START)
    write(kuberay, START - 500)
    assert bool(kuberay.why_it_serves("a")) == we_serve_all
    kuberay.begin_trial("a")
    clock.now += 6
    assert not kuberay.why_it_serves("a")


def test_a_lease_that_a_tenant_makes_takes_no_namespace_that_rayop_has_taken_over(clock):
    kuberay = KubeRay(leaders := Leaders(), True)
    write(kuberay, START - 500)
    write(kuberay, START - 400, "rayop")
    renew(leaders, START, "tenant", began=START)
    assert not kuberay.why_it_serves("a")


def test_a_lease_that_looks_old_by_our_clock_counts_while_it_changes(clock):
    leaders = Leaders()
    for _ in range(5):
        renew(leaders, clock.now - 600)
        clock.now += 2
        assert leaders.kuberays[0].runs


def test_with_no_right_to_see_its_lease_kuberay_is_known_by_its_writes(clock):
    kuberay = KubeRay(leaders := Leaders(), False)
    leaders.on_refused(SHARED_LEASES, "", ApiError(403, "no"))
    write(kuberay, START - 50)
    kuberay.listening = True
    assert not kuberay.why_it_serves("a") and kuberay.may_want_new_workloads("a")
    write(kuberay, START)
    clock.now += 59
    assert kuberay.why_it_serves("a")
    clock.now += 1
    assert not kuberay.why_it_serves("a") and kuberay.may_want_new_workloads("a")


@pytest.mark.plane(operator=False, private=True)
@pytest.mark.slow
@pytest.mark.parametrize("first", [None, "kuberay-operator"], ids=["rayop", "KubeRay"])
def test_the_later_operator_stands_by_in_the_shared_namespace_alone_and_then_takes_it_over(cluster, ns, proxy, first):
    if first and not shutil.which(first):
        pytest.skip(f"{first} is not on PATH")
    other = cluster.namespace()
    flags = (f"--watch-namespace={ns.name}", f"--leader-election-namespace={ns.name}")
    earlier = cluster.operator(*flags, command=first, elect=True)
    until("the first leads", lambda: ns.list("Lease"))
    later = cluster.operator(f"--leader-election-namespace={other.name}", proxy=proxy, elect=True)
    ns.job("j", "serve")
    other.job()
    run = ns.in_ray()
    other.reaches("Complete")
    status, text = later.probe("/readyz")
    assert status == 200 and f"standing by in {ns.name}: " in text and other.name not in text
    assert "standing by" in later.log()
    claim = {"leases"} if first else set()  # it keeps other rayops out, and means nothing to KubeRay
    assert {write.resource for write in proxy.writes(namespace=ns.name)} == claim

    earlier.kill()
    ns.finish(run)
    ns.reaches("Complete", "j", 90)
    assert (len(ns.ray.runs), len(ns.pods(ever=True)), later.probe("/readyz")[1]) == (1, 3, "ok\n")
