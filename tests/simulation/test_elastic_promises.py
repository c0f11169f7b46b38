"""Quota, whole replicas and the user's spec survive any order of growth, shrinking, preemption and faults."""

import dataclasses
import os

import pytest
from hypothesis import Phase

from rayop.cache import pod as cached_pod
from rayop.kinds.cluster.pods import fall_back, gates, preemption
from rayop.offline import Fault
from simulation.elastic_machine import ElasticMachine, gated
from simulation.search import search

EXAMPLES, SEED = int(os.environ.get("SIMULATION_EXAMPLES", 100)) // 4, int(os.environ.get("SIMULATION_SEED", 1))


@pytest.mark.timeout(0)
def test_the_promises_hold_while_a_gang_grows_shrinks_and_is_preempted():
    print(f"seed {SEED}")
    search(ElasticMachine, 20, EXAMPLES, SEED, [Phase.generate, Phase.shrink])


def test_a_replica_that_is_half_through_when_its_quota_is_taken_back_is_gated_again_whole():
    state = ElasticMachine()
    state.create(mode="K8sJobMode", hosts=2)
    state.ray_scales(replicas=2)
    state.quota_changes(replicas=2)
    state.a_write_goes_wrong(at=0, fault=Fault.REPLY_LOST)
    assert sorted(map(gated, state.workers())) == [False, False, False, True]
    running = [pod for pod in state.workers() if pod["spec"].get("nodeName")]

    state.quota_changes(replicas=1)
    state.settle()

    assert sorted(map(gated, state.workers())) == [False, False, True, True]
    assert [pod for pod in state.workers() if not gated(pod)] == running


def never_restore(group, before, after):
    return {"maxReplicas": after.cap} if after and after.cap is not None else {}


def make_ungated(cluster, target, allowed):
    return dataclasses.replace(allowed, count=target.wanted)


@pytest.mark.parametrize(
    ("module", "name", "fault", "found"),
    [
        (gates, "pods_to_make", make_ungated, "more workers run than quota"),
        (cached_pod, "DISRUPTION", "Overlooked", "counted as a failure"),
        (preemption, "_requeue_at", lambda cluster, gang: None, "sits on its nodes"),
        (fall_back, "_spec_change", never_restore, "maxReplicas is lost"),
    ],
)
def test_it_finds_a_planted_fault(monkeypatch, module, name, fault, found):
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(AssertionError, match=found):
        search(ElasticMachine, 20, 100, 1, [Phase.generate])
