"""Slow decisions leave the event loop time for everything else. The clock is the test's own."""

from types import SimpleNamespace

import pytest

from rayop.kube.kinds import Key
from rayop.operator.pacing import Pacer

QUICK, NEW, *SLOW = (Key("RayCluster", "ns", name) for name in ("quick", "new", "a", "b", "c"))


@pytest.fixture
def clock():
    clock = SimpleNamespace(now=100.0)
    clock.monotonic = lambda: clock.now
    return clock


def test_quick_decisions_never_wait(clock):
    pacer = Pacer(clock)
    pacer.record(QUICK, 0.005)
    assert pacer.claim_turn(QUICK) == pacer.claim_turn(NEW) == 0
    assert max(pacer.pause_left(QUICK), pacer.pause_left(NEW)) <= 0


def test_after_a_slow_decision_comes_the_network_then_quick_workloads_then_unknown_ones(clock):
    pacer = Pacer(clock)
    pacer.record(QUICK, 0.005)
    pacer.record(SLOW[0], 1)
    assert (pacer.pause_left(QUICK), pacer.pause_left(NEW)) == pytest.approx((0.1, 1))


def test_slow_workloads_keep_their_turns_and_share_half_of_the_time(clock):
    pacer = Pacer(clock)
    for key in SLOW:
        pacer.record(key, 1)
    assert [pacer.claim_turn(key) for key in SLOW] == [1, 3, 5]
    clock.now += 1
    assert [pacer.claim_turn(key) for key in SLOW] == [0, 2, 4]
    pacer.record(SLOW[2], 0.005)
    assert pacer.claim_turn(SLOW[2]) == 0


def test_a_workload_with_no_decision_yet_goes_before_one_known_to_be_slow():
    pacer = Pacer(SimpleNamespace(monotonic=lambda: 100.0))
    quick, new, slow = (Key("RayJob", "team", name) for name in ("quick", "new", "slow"))
    pacer.record(quick, 0.001)
    pacer.record(slow, 1)
    assert pacer.pause_left(quick) < pacer.pause_left(new) < pacer.pause_left(slow)
